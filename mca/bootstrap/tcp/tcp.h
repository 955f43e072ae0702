/* What the files of bootstrap/tcp share. */
#ifndef FARO_BOOTSTRAP_TCP_H
#define FARO_BOOTSTRAP_TCP_H

#include "bytes.h"
#include "hub.h"

#include <faro/bootstrap_plugin.h>

/* The ranks form a tree with rank 0 at its root. */
enum { FARO_TCP_FANOUT = 8 };

static inline int faro_tcp_parent_of(int rank)
{
    return (rank - 1) / FARO_TCP_FANOUT;
}

/* server.c: the slots of the same names. */

faro_status_t faro_tcp_ticket_create(faro_plugin_t *plugin, const char *host, int size,
                                     void **ticket, const char **text);
void faro_tcp_ticket_destroy(void *ticket);

/* One rank's place in the tree. The caller of `init` has it to itself until the job starts. From
 * then on it is the tree's thread's, but for `shared`. */
typedef struct faro_tcp_node {
    faro_bootstrap_t *bootstrap;
    faro_tcp_ticket_t ticket;
    int rank;
    faro_tcp_hub_t hub;
    /* A connection is NULL until it is made, and once it is lost. */
    faro_tcp_connection_t *parent;
    faro_tcp_connection_t *children[FARO_TCP_FANOUT];
    int num_children;
    pthread_t thread;

    /* The fence under way: the children that have arrived, as bits, and the subtree's entries. */
    unsigned arrived;
    bool has_arrived_itself;
    bool awaits_release;
    faro_tcp_bytes_t entries;

    pthread_mutex_t lock;
    struct {
        /* The entries are this rank's while a fence is requested, and all ranks' once it is done.
         */
        enum { FARO_TCP_FENCE_NONE, FARO_TCP_FENCE_REQUESTED, FARO_TCP_FENCE_DONE } fence;
        faro_tcp_bytes_t entries;
        bool is_stopping;
        faro_failure_t failure; /* after which the rank has left the tree */
    } shared;
} faro_tcp_node_t;

/* join.c */

/* Waits until the whole tree is connected. Clean up the hub after a failure too. */
faro_status_t faro_tcp_join(faro_tcp_node_t *node, const faro_plugin_t *plugin);

/* tree.c */

/* For the connections to the parent and the children; the owner is the node. */
extern const faro_tcp_handlers_t faro_tcp_tree_handlers;

faro_status_t faro_tcp_tree_start(faro_tcp_node_t *node);
void faro_tcp_tree_stop(faro_tcp_node_t *node);

/* Takes over this rank's entries, and leaves `entries` empty. */
void faro_tcp_fence_start(faro_tcp_node_t *node, faro_tcp_bytes_t *entries);
/* FARO_ERR_AGAIN until the fence is done. Then the entries of all ranks are the caller's. */
faro_status_t faro_tcp_fence_test(faro_tcp_node_t *node, faro_tcp_bytes_t *entries);

#endif

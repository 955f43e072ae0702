/* Which ranks share a host. Ranks do if they have the same host name and run on the same kernel. */
#ifndef FARO_HOSTS_H
#define FARO_HOSTS_H

#include <faro/status.h>

FARO_BEGIN_DECLS

struct faro_context;
struct faro_plugin;

/* The library makes it, and may append fields. It lasts until faro_finalize, and never changes. */
typedef struct faro_host_map {
    int num_hosts;
    /* By rank. Hosts are numbered from 0, in the order of their lowest ranks. */
    const int *host_of;

    /* The ranks on this rank's host, ascending: local_ranks[local_rank] is this rank. */
    const int *local_ranks;
    int local_size;
    int local_rank;
} faro_host_map_t;

/* NULL for NULL. */
FARO_API const faro_host_map_t *faro_host_map(const struct faro_context *ctx);

/* The same, for a component. The map is made with the engine, so this is NULL until the `init` of
 * the `comm` component has returned and the ranks have heard from each other. */
FARO_API const faro_host_map_t *faro_plugin_host_map(const struct faro_plugin *plugin);

/* Whether `rank`, which must be one of the job's, is on this rank's host. */
static inline bool faro_host_is_local(const faro_host_map_t *map, int rank)
{
    return map->host_of[rank] == map->host_of[map->local_ranks[0]];
}

FARO_END_DECLS

#endif

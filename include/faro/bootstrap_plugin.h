/*
 * Writing a `bootstrap` component: the client of one kind of launcher or ticket, behind
 * <faro/bootstrap.h>.
 *
 * The base checks arguments and the order of calls, keeps the timeout, words the errors about
 * silent peers, and serves a process that has no launcher. It calls one slot of a module at a time,
 * but the modules of several contexts may be in use on several threads.
 *
 * The descriptor's `open` and `query` only read the environment: the client library starts in
 * `init`.
 */
#ifndef FARO_BOOTSTRAP_PLUGIN_H
#define FARO_BOOTSTRAP_PLUGIN_H

#include <faro/bootstrap.h>

FARO_BEGIN_DECLS

#define FARO_BOOTSTRAP_MAJOR 1
#define FARO_BOOTSTRAP_MINOR 1
#define FARO_BOOTSTRAP_COMPONENT                                                                   \
    FARO_COMPONENT_HEAD("bootstrap", FARO_BOOTSTRAP_MAJOR, FARO_BOOTSTRAP_MINOR)

/* What `init` tells the base. It comes zeroed, but for its size: write a field that came after 1.0
 * only if that covers it. */
typedef struct faro_bootstrap_info {
    size_t struct_size;
    int rank;
    int size;
    /* Since 1.1: the answer of faro_bootstrap_is_on_loopback. */
    bool is_on_loopback;
} faro_bootstrap_info_t;

typedef struct faro_bootstrap_ops {
    size_t struct_size;

    /* Required. Joins the job. If that means waiting for peers, it keeps to
     * faro_bootstrap_timeout_s and faro_bootstrap_check_cancelled. Under a launcher, the nth module
     * of each process shares its keys with the nth of the others. `module` is the first argument of
     * every other slot. */
    faro_status_t (*init)(faro_plugin_t *plugin, faro_bootstrap_t *bootstrap,
                          faro_bootstrap_info_t *info, void **module);
    /* Required. Waits for no peer's program, even if a fence is under way. */
    void (*finalize)(void *module);

    /* Required. Copies the value. */
    faro_status_t (*put)(void *module, const char *key, const void *value, size_t size);
    /* Required. `peer` may be this rank. The value is valid until the next `get`. It blocks for a
     * few seconds at most, and gives FARO_ERR_NOT_FOUND, with no message, if there is none. */
    faro_status_t (*get)(void *module, int peer, const char *key, const void **value, size_t *size);

    /* Required. `fence_test` gives FARO_ERR_AGAIN until every rank has started the fence. Neither
     * blocks, but in a module's first fence, where it may as `get` does. A module has one fence at
     * a time. */
    faro_status_t (*fence_start)(void *module);
    faro_status_t (*fence_test)(void *module);

    /* All that follows may be zero. */

    /* Asks the launcher to end the job. */
    void (*abort)(void *module, int exit_code, const char *reason);

    /* Tickets: both or neither, as in <faro/ticket.h>. `*text` lasts until `ticket_destroy`. Only a
     * component that has these is given a ticket, which its `init` reads with
     * faro_bootstrap_ticket. Its `query` declines if there is none. */
    faro_status_t (*ticket_create)(faro_plugin_t *plugin, const char *host, int size, void **ticket,
                                   const char **text);
    void (*ticket_destroy)(void *ticket);

    /* As `fence_start`, but it need not bring the keys that were put since the last fence. */
    faro_status_t (*barrier_start)(void *module);
} faro_bootstrap_ops_t;

/* Says that `peer` has died. From any thread, from the call of `init` to the return of
 * `finalize`. Further reports for the same peer are ignored. */
FARO_API void faro_bootstrap_report_lost(faro_bootstrap_t *bootstrap, int peer);

FARO_END_DECLS

#endif

/*
 * Running Faro on a UCP context and worker of the program's own.
 *
 * All of it is in this header, so libfaro links no UCX.
 */
#ifndef FARO_ADOPT_UCX_H
#define FARO_ADOPT_UCX_H

#include <faro/context.h>

#include <ucp/api/ucp.h>

FARO_BEGIN_DECLS

/* What Faro can use. UCP_FEATURE_AM is required. Without UCP_FEATURE_RMA, get and put use messages;
 * without UCP_FEATURE_WAKEUP, a wait polls between naps. */
#define FARO_UCX_FEATURES ((uint64_t)(UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP))

/* What is adopted under the kind FARO_ADOPT_UCX. */
#define FARO_ADOPT_UCX "ucx"
typedef struct faro_adopt_ucx {
    size_t struct_size;
    ucp_context_h context;
    ucp_worker_h worker;
    uint64_t features;
} faro_adopt_ucx_t;

/* As faro_init, on the program's worker. `features` are those that the program gave to ucp_init,
 * which UCX does not tell. The job is the launcher's.
 *
 * Faro makes endpoints of its own, and takes the one active-message id `comm_ucx_am_id`. It leaves
 * the program's endpoints, handlers and requests alone, but its progress runs their callbacks too.
 * The program may go on calling ucp_worker_progress, which runs none of Faro's callbacks.
 *
 * The worker's thread mode decides the engine's: MULTI gives FARO_THREADS_ANY, SERIALIZED gives
 * FARO_THREADS_SERIALIZED, and SINGLE gives FARO_THREADS_FUNNELED.
 *
 * Call faro_finalize before destroying the worker. If it reports a lost peer and comm_ucx_survive
 * is 0, UCX cannot cancel what was under way: destroy the worker without progressing it again. */
static inline faro_status_t faro_init_ucx(ucp_context_h context, ucp_worker_h worker,
                                          uint64_t features, const faro_options_t *options,
                                          faro_context_t **ctx)
{
    const faro_adopt_ucx_t adopt = {sizeof(faro_adopt_ucx_t), context, worker, features};
    return faro_init_adopting(options, FARO_ADOPT_UCX, &adopt, ctx);
}

FARO_END_DECLS

#endif

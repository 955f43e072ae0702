/* The context: one rank's membership of a job. A process may hold several. */
#ifndef FARO_CONTEXT_H
#define FARO_CONTEXT_H

#include <faro/buffer.h>
#include <faro/comm.h>
#include <faro/options.h>

FARO_BEGIN_DECLS

typedef struct faro_context faro_context_t;

/* Reads the parameters, selects the components and joins the job. Collective. With no launcher
 * the job has one rank. `options` may be NULL. */
FARO_API faro_status_t faro_init(const faro_options_t *options, faro_context_t **ctx);

/* As faro_init, with these in place of the options' `adopt_kind` and `adopt`. */
FARO_API faro_status_t faro_init_adopting(const faro_options_t *options, const char *adopt_kind,
                                          const void *adopt, faro_context_t **ctx);

/* Makes a job of `count` ranks inside this process. contexts[i] is rank i; give each to a thread
 * of its own, which finalizes it. */
FARO_API faro_status_t faro_init_threads(const faro_options_t *options, int count,
                                         faro_context_t **contexts);

typedef faro_status_t (*faro_rank_fn)(faro_context_t *ctx, void *arg);

/* Initialises, calls `rank_main` once for each rank of this process, and finalizes. Where the
 * selected engine's ranks are threads there are `threads` of them (0: one for each usable core),
 * with rank 0 on the calling thread; otherwise the process is one rank. Returns the first failure,
 * with its message. */
FARO_API faro_status_t faro_run(const faro_options_t *options, int threads, faro_rank_fn rank_main,
                                void *arg);

/* Collective. Cancels, on every rank, each shuffle that this rank has not finished or created, and
 * frees the context with its shufflers, even when it returns a failure. Readers and buffers live
 * on. It returns FARO_ERR_CANCELLED if a shuffle was still running here. No other thread may be
 * using the context. */
FARO_API faro_status_t faro_finalize(faro_context_t *ctx);

/* Both are -1 for NULL. */
FARO_API int faro_rank(const faro_context_t *ctx);
FARO_API int faro_size(const faro_context_t *ctx);

/* Returns once every rank has called it. Shuffles go on meanwhile. */
FARO_API faro_status_t faro_barrier(faro_context_t *ctx);

/* Collective. Each rank brings the outcome of a step of its own. If none has failed, all get
 * FARO_OK. Otherwise all get the status of the lowest rank that has, and faro_error_message gives
 * them the text that it had there. If the ranks cannot reach one another, the result is that
 * failure, and a rank's own failure is kept in the message. */
FARO_API faro_status_t faro_agree(faro_context_t *ctx, faro_status_t status);

/* Runs the progress loop once, without blocking, and returns how much it found to do. Needed only
 * where there is no progress thread. */
FARO_API unsigned faro_progress(faro_context_t *ctx);

/* Ends every process of the job with `exit_code`, after printing `reason` (or nothing, if NULL).
 * In a ticket's job it ends only this one, and the others get FARO_ERR_PEER_LOST. */
FARO_API __attribute__((noreturn)) void faro_abort(faro_context_t *ctx, int exit_code,
                                                   const char *reason);

/* The context's engine and buffer manager. Both last until faro_finalize. */
FARO_API comm_engine_t *faro_comm_engine(faro_context_t *ctx);
FARO_API faro_buffer_manager_t *faro_buffer_manager(faro_context_t *ctx);

/* The components in use, such as "comm/ucx, mpe/shm, mpe/tag", and the accelerator once it has
 * started. */
FARO_API const char *faro_components(const faro_context_t *ctx);

FARO_END_DECLS

#endif

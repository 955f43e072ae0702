/* Jobs whose ranks are threads of this process. */
#include "opal/progress/loop.h"
#include "opal/topology/topology.h"
#include "opal/util/error.h"
#include "shuffler/runtime/context.h"

#include <faro/comm_plugin.h>

#include <stdlib.h>

typedef struct job {
    faro_rank_fn rank_main;
    void *arg;
    pthread_mutex_t lock;
    bool is_abandoned; /* not every thread could be started */
    faro_failure_t failure;
} job_t;

typedef struct rank {
    job_t *job;
    faro_context_t *ctx;
    pthread_t thread;
} rank_t;

/* After the failure `status`, which it returns with its message. */
static faro_status_t destroy_contexts(faro_context_t **contexts, int count, faro_status_t status)
{
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, status);
    for (int i = 0; i < count; i++) {
        (void)faro_context_destroy(contexts[i]); /* the first failure is the one to report */
    }
    return faro_failure_raise(&failure);
}

static faro_status_t share_loans(faro_context_t **contexts, int count)
{
    const faro_status_t status = faro_loans_create(count, &contexts[0]->loans);
    if (status != FARO_OK) {
        return destroy_contexts(contexts, count, status);
    }
    for (int rank = 1; rank < count; rank++) {
        contexts[rank]->loans = faro_loans_retain(contexts[0]->loans);
    }
    return FARO_OK;
}

/* `*count` becomes 1 if threads are `optional`, and the engine's ranks are not threads. */
static faro_status_t create_contexts(const faro_options_t *options, bool optional, int *count,
                                     faro_context_t **contexts)
{
    void *shared = NULL;
    for (int rank = 0; rank < *count; rank++) {
        const faro_adopt_threads_t threads = {sizeof threads, rank, *count, &shared};
        const faro_origin_t origin = {.threads = &threads,
                                      .threads_are_optional = optional && rank == 0};
        const faro_status_t status = faro_context_create(options, &origin, &contexts[rank]);
        if (status != FARO_OK) {
            return destroy_contexts(contexts, rank, status);
        }
        const comm_engine_t *engine = contexts[0]->engine;
        if ((engine->attributes(engine)->capabilities & FARO_COMM_CAP_ONE_PROCESS) == 0) {
            *count = 1;
        }
    }
    return *count > 1 ? share_loans(contexts, *count) : FARO_OK;
}

static bool adopts_something(const faro_options_t *options)
{
    faro_options_t given = {0};
    if (options != NULL) {
        faro_copy_sized(&given, sizeof given, options);
    }
    return given.adopt_kind != NULL;
}

faro_status_t faro_init_threads(const faro_options_t *options, int count, faro_context_t **contexts)
{
    if (count < 1 || contexts == NULL || adopts_something(options)) {
        return faro_fail(FARO_ERR_INVALID, "a job of threads needs at least one rank and a place "
                                           "for the contexts, and cannot adopt anything");
    }
    return create_contexts(options, false, &count, contexts);
}

static void keep_failure(job_t *job, faro_status_t status)
{
    pthread_mutex_lock(&job->lock);
    faro_failure_keep_first(&job->failure, status);
    pthread_mutex_unlock(&job->lock);
}

static void *run_rank(void *arg)
{
    const rank_t *rank = arg;
    job_t *job = rank->job;

    /* The lock is held until all threads have been started, or one could not be. */
    pthread_mutex_lock(&job->lock);
    const bool is_abandoned = job->is_abandoned;
    pthread_mutex_unlock(&job->lock);
    if (!is_abandoned) {
        keep_failure(job, job->rank_main(rank->ctx, job->arg));
        keep_failure(job, faro_finalize(rank->ctx));
    }
    return NULL;
}

static faro_status_t run_ranks(job_t *job, faro_context_t **contexts, rank_t *ranks, int count)
{
    int started = 1;
    int error = 0;
    ranks[0] = (rank_t){.job = job, .ctx = contexts[0]};
    pthread_mutex_lock(&job->lock);
    while (started < count && error == 0) {
        ranks[started] = (rank_t){.job = job, .ctx = contexts[started]};
        error = pthread_create(&ranks[started].thread, NULL, run_rank, &ranks[started]);
        started += error == 0;
    }
    job->is_abandoned = error != 0;
    pthread_mutex_unlock(&job->lock);

    run_rank(&ranks[0]);
    for (int i = 1; i < started; i++) {
        (void)pthread_join(ranks[i].thread, NULL); /* fails only for a thread that is not ours */
    }
    if (error != 0) {
        return destroy_contexts(
            contexts, count, faro_fail_errno(error, "cannot start a thread for rank %d", started));
    }
    return faro_failure_raise(&job->failure);
}

faro_status_t faro_run(const faro_options_t *options, int threads, faro_rank_fn rank_main,
                       void *arg)
{
    if (threads < 0 || rank_main == NULL) {
        return faro_fail(FARO_ERR_INVALID, "faro_run needs a function, and 0 or more threads");
    }
    const bool adopts = adopts_something(options);
    int count = adopts ? 1 : threads > 0 ? threads : faro_topology_usable_cores();
    job_t job = {.rank_main = rank_main, .arg = arg, .lock = PTHREAD_MUTEX_INITIALIZER};
    faro_context_t **contexts = calloc((size_t)count, sizeof contexts[0]);
    rank_t *ranks = calloc((size_t)count, sizeof ranks[0]);

    faro_status_t status;
    if (contexts == NULL || ranks == NULL) {
        status = faro_fail_no_memory("the ranks");
    } else {
        status = adopts ? faro_init(options, contexts)
                        : create_contexts(options, true, &count, contexts);
    }
    if (status == FARO_OK) {
        status = run_ranks(&job, contexts, ranks, count);
    }
    free(contexts);
    free(ranks);
    return status;
}

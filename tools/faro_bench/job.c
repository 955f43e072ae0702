/* Starting the ranks of a benchmark, and keeping them in step. */
#include "tools/faro_bench/job.h"

#include "tools/faro_bench/mpi_world.h"

#include <time.h>

#define SETTLE_NS 20000000

typedef struct launch {
    const options_t *options;
    report_t *report;
    job_fn body;
    void *arg;
} launch_t;

static faro_status_t run_rank(faro_context_t *ctx, void *arg)
{
    const launch_t *launch = arg;
    job_t job = {
        .options = launch->options,
        .ctx = ctx,
        .engine = faro_comm_engine(ctx),
        .rank = faro_rank(ctx),
        .size = faro_size(ctx),
    };
    job.report = job.rank == 0 ? launch->report : NULL;
    job.no_mpi = mpi_world_obstacle(&job);
    report_job(job.report, ctx);
    if (launch->body(&job, launch->arg) != FARO_OK) {
        faro_abort(ctx, 1, faro_error_message());
    }
    return FARO_OK;
}

faro_status_t job_run(const options_t *options, size_t threads, report_t *report, job_fn body,
                      void *arg)
{
    launch_t launch = {.options = options, .report = report, .body = body, .arg = arg};
    return faro_run(&options->cli.options, (int)threads, run_rank, &launch);
}

bool job_ranks_are_threads(const job_t *job)
{
    return job->engine->attributes(job->engine)->capabilities & FARO_COMM_CAP_ONE_PROCESS;
}

void job_meet(job_t *job)
{
    if (job->no_mpi == NULL) {
        mpi_world_meet(job->ctx);
    }
}

void job_settle(job_t *job)
{
    job_meet(job);
    (void)nanosleep(&(struct timespec){.tv_nsec = SETTLE_NS}, NULL); /* a signal may cut it short */
}

faro_status_t job_line_up(job_t *job)
{
    if (job->no_mpi != NULL) {
        return faro_barrier(job->ctx);
    }
    mpi_world_meet(NULL);
    return FARO_OK;
}

faro_status_t job_max(job_t *job, size_t count, double *values)
{
    return faro_comm_allreduce(job->engine, values, values, count, FARO_DOUBLE, FARO_REDUCE_MAX);
}

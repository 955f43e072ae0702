/* Starting the ranks of a benchmark, keeping them in step, clocks and memory. */
#include "tools/faro_bench/job.h"

#include "tools/faro_bench/mpi_world.h"

#include <errno.h>
#include <sys/mman.h>
#include <time.h>

#define HUGE_PAGE ((size_t)2 << 20)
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

static double seconds_on(clockid_t clock)
{
    struct timespec now = {0};
    (void)clock_gettime(clock, &now); /* fails only for an unknown clock */
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double seconds_now(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

double seconds_of_process(void)
{
    return seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

double seconds_of_other_threads(void)
{
    const double own = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    return seconds_of_process() - own;
}

static size_t whole_pages(size_t size)
{
    return size == 0 ? HUGE_PAGE : (size + HUGE_PAGE - 1) & ~(HUGE_PAGE - 1);
}

faro_status_t pages_map(size_t size, unsigned char **pages)
{
    const size_t length = whole_pages(size);
    unsigned char *wide =
        mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (wide == MAP_FAILED) {
        return faro_fail_errno(errno, "cannot map a buffer of %zu bytes", size);
    }
    /* If any of these fails, the memory is still good. */
    const size_t head = -(uintptr_t)wide & (HUGE_PAGE - 1);
    if (head > 0) {
        (void)munmap(wide, head);
    }
    (void)munmap(wide + head + length, HUGE_PAGE - head);
    (void)madvise(wide + head, length, MADV_HUGEPAGE);
    *pages = wide + head;
    return FARO_OK;
}

void pages_unmap(unsigned char *pages, size_t size)
{
    if (pages != NULL) {
        (void)munmap(pages, whole_pages(size));
    }
}

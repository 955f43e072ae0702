/*
 * faro_bench scale: what a rank costs as the job grows, with ranks that are threads.
 *
 * Each job starts, and shuffles one small message from every rank to each of its peers. Rank 0
 * measures the process while all the others are parked outside Faro, and the figures are for one
 * rank.
 */
#include "tools/faro_bench/method.h"
#include "tools/faro_bench/proc.h"

#include <malloc.h>
#include <pthread.h>

enum { MESSAGE_SIZE = 64, IDLE_CALLS = 10000 };

typedef struct survey {
    size_t ranks;
    pthread_barrier_t parking;

    /* Of the process, before the job. */
    double seconds_before, heap_before;

    /* Of all ranks together; only rank 0 writes them. */
    double startup_seconds, context_heap, shuffle_heap;
    double idle_seconds; /* of one call */
    double packets[2];   /* of the rank that sent most: at start-up, and in the shuffle */
} survey_t;

/* What malloc has handed out. That takes in small buffers, but not the pools' mapped blocks. */
static double heap_bytes(void)
{
#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 33)
    const struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd);
#else
    return NAN;
#endif
}

static void while_parked(job_t *job, survey_t *survey, void (*measure)(job_t *, survey_t *))
{
    (void)pthread_barrier_wait(&survey->parking);
    if (job->rank == 0) {
        measure(job, survey);
    }
    (void)pthread_barrier_wait(&survey->parking);
}

static void measure_start(job_t *job, survey_t *survey)
{
    (void)job;
    survey->startup_seconds = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - survey->seconds_before;
    survey->context_heap = heap_bytes() - survey->heap_before;
}

static void measure_finish(job_t *job, survey_t *survey)
{
    survey->shuffle_heap = heap_bytes() - survey->heap_before - survey->context_heap;
    survey->idle_seconds = NAN;
    for (size_t round = 0; round < job->options->repetitions; round++) {
        const double start = seconds_now();
        for (int i = 0; i < IDLE_CALLS; i++) {
            faro_progress(job->ctx);
        }
        survey->idle_seconds = fmin(survey->idle_seconds, (seconds_now() - start) / IDLE_CALLS);
    }
}

static faro_status_t at_finish(job_t *job, void *arg)
{
    while_parked(job, arg, measure_finish);
    return FARO_OK;
}

static double packets_sent(const job_t *job)
{
    return (double)job->engine->packets_sent(job->engine);
}

static void report_survey(report_t *report, const survey_t *survey, double seconds)
{
    const double ranks = (double)survey->ranks;
    const field_t row[] = {
        field_count("ranks", survey->ranks),
        field_real("startup_us", 1, survey->startup_seconds / ranks * 1e6),
        field_real("startup_packets", 0, survey->packets[0]),
        field_real("context_bytes", 0, survey->context_heap / ranks),
        field_real("shuffle_packets", 0, survey->packets[1]),
        field_real("shuffle_bytes", 0, survey->shuffle_heap / ranks),
        field_real("idle_progress_ns", 1, survey->idle_seconds * 1e9),
        field_real("job_seconds", 2, seconds),
        field_real("job_peak_mib", 0, proc_own_size("VmHWM") / MIB),
    };
    report_row(report, COUNT_OF(row), row);
}

/* With few peers, they lie across the job from the rank. */
static workload_t make_workload(job_t *job)
{
    const size_t ranks = (size_t)job->size;
    const size_t peers =
        job->options->peers > 0 && job->options->peers < ranks ? job->options->peers : ranks;
    workload_t workload = workload_make(job, MESSAGE_SIZE * peers, MESSAGE_SIZE, 0);
    workload.first_partition = (uint32_t)(((size_t)job->rank + ranks / 2) % ranks);
    workload_renew(&workload, job);
    return workload;
}

static faro_status_t run_rank(job_t *job, void *arg)
{
    survey_t *survey = arg;
    if (!job_ranks_are_threads(job)) {
        return faro_fail(FARO_ERR_INVALID, "scale needs ranks that are threads: comm=self");
    }
    while_parked(job, survey, measure_start);

    /* No collective may come between the counts, so this is not a run of method_time. */
    const workload_t workload = make_workload(job);
    const trial_t trial = {.job = job,
                           .workload = workload_for(&workload, job, method_faro.name),
                           .at_finish = at_finish,
                           .arg = survey};
    tally_t read = {0};
    double packets[2] = {packets_sent(job)};
    faro_status_t status = method_faro.run(&trial, &read);
    packets[1] = packets_sent(job) - packets[0];
    if (status == FARO_OK) {
        status = job_max(job, COUNT_OF(packets), packets);
    }
    if (status == FARO_OK) {
        status = workload_verify(&workload, job, method_faro.name, read);
    }
    if (job->rank == 0) {
        memcpy(survey->packets, packets, sizeof packets);
    }
    return status;
}

static faro_status_t survey_job(const options_t *options, size_t ranks, report_t *report)
{
    survey_t survey = {.ranks = ranks};
    const int error = pthread_barrier_init(&survey.parking, NULL, (unsigned)ranks);
    if (error != 0) {
        return faro_fail_errno(error, "cannot make a barrier for %zu threads", ranks);
    }
    proc_forget_peak();
    const double start = seconds_now();
    survey.heap_before = heap_bytes();
    survey.seconds_before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    faro_status_t status = job_run(options, ranks, report, run_rank, &survey);
    (void)pthread_barrier_destroy(&survey.parking);
    report_survey(status == FARO_OK ? report : NULL, &survey, seconds_now() - start);
    return status;
}

faro_status_t bench_scale(const options_t *options, report_t *report)
{
    /* A job that is not shown pays what a process pays only once, such as loading the plugins. */
    faro_status_t status = survey_job(options, 1, NULL);
    const field_t settings[] = {
        field_count("message_size", MESSAGE_SIZE),
        options->peers > 0 ? field_count("peers", options->peers) : field_text("peers", "all"),
        field_count("repetitions", options->repetitions),
    };
    report_settings(status == FARO_OK ? report : NULL, COUNT_OF(settings), settings);
    for (size_t i = 0; i < options->ranks.count && status == FARO_OK; i++) {
        status = survey_job(options, options->ranks.values[i], report);
    }
    return status;
}

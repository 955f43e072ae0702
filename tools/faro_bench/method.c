/* Timing one run of a method, and checking it. */
#include "tools/faro_bench/method.h"

#include <stdlib.h>

/* The C library merges small freed blocks at the next large request. Make that now, or one method's
 * frees would be charged to the next. */
static void settle_heap(void)
{
    void *volatile block = malloc(64 * KIB);
    free(block);
}

static double seconds_of_other_threads(void)
{
    const double own = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    return seconds_on(CLOCK_PROCESS_CPUTIME_ID) - own;
}

faro_status_t method_time(const method_t *method, const trial_t *trial, timing_t *timing)
{
    job_t *job = trial->job;
    workload_t planned = trial->workload;
    workload_renew(&planned, job);
    trial_t renewed = *trial;
    renewed.workload = workload_for(&planned, job, method->name);

    settle_heap();
    job_settle(job);
    faro_status_t status = job_line_up(job);
    if (status != FARO_OK) {
        return status;
    }

    tally_t read = {0};
    const double background = seconds_of_other_threads();
    const double start = seconds_now();
    status = method->run(&renewed, &read);
    double seconds[] = {seconds_now() - start, 0};
    seconds[1] = seconds_of_other_threads() - background;

    if (status == FARO_OK && method->needs_mpi) {
        job_meet(job);
    }
    /* Checking takes a core, so it comes after every rank's clock has stopped. */
    if (status == FARO_OK) {
        status = job_max(job, COUNT_OF(seconds), seconds);
    }
    *timing = (timing_t){.seconds = seconds[0], .background_seconds = seconds[1]};
    return status == FARO_OK ? workload_verify(&planned, job, method->name, read) : status;
}

/* faro_bench shuffle --sequence: what each of a process's first shuffles costs. */
#include "tools/faro_bench/method.h"

static faro_status_t run_rank(job_t *job, void *arg)
{
    (void)arg;
    const options_t *options = job->options;
    const trial_t trial = {
        .job = job, .workload = workload_make(job, options->bytes, options->sizes.values[0], 0)};
    const field_t settings[] = {
        field_real("ranks", 0, job->size),
        field_count("bytes_per_rank", options->bytes),
        field_count("message_size", trial.workload.message_size),
        field_count("partitions", trial.workload.partitions),
    };
    report_settings(job->report, COUNT_OF(settings), settings);

    double first = NAN;
    for (size_t number = 1; number <= options->sequence; number++) {
        timing_t timing;
        const faro_status_t status = method_time(&method_faro, &trial, &timing);
        if (status != FARO_OK) {
            return status;
        }
        first = number == 1 ? timing.seconds : first;
        const field_t row[] = {
            field_count("shuffle", number),
            field_real("ms", 2, timing.seconds * 1e3),
            field_real("first_ratio", 2, timing.seconds / first),
        };
        report_row(job->report, COUNT_OF(row), row);
    }
    return FARO_OK;
}

faro_status_t bench_sequence(const options_t *options, report_t *report)
{
    return job_run(options, options->threads, report, run_rank, NULL);
}

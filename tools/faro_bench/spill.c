/*
 * faro_bench spill: shuffles of several times the memory limit, each beside plainly writing and
 * reading back as many bytes in the same folder, with the growth of resident memory.
 */
#include "tools/faro_bench/method.h"
#include "tools/faro_bench/pages.h"
#include "tools/faro_bench/proc.h"

#include <math.h>

typedef struct outcome {
    double faro_seconds, file_seconds;
    double growth; /* in bytes, of the rank that grew most */
} outcome_t;

/* Ranks that are threads each get an equal part. */
static double resident_bytes(const job_t *job, const char *key)
{
    return proc_own_size(key) / (job_ranks_are_threads(job) ? job->size : 1);
}

static faro_status_t run_round(const trial_t *trial, double resident, outcome_t *outcome)
{
    job_t *job = trial->job;
    timing_t faro, file;
    proc_forget_peak();
    faro_status_t status = method_time(&method_faro, trial, &faro);
    double growth = resident_bytes(job, "VmHWM") - resident;
    if (status == FARO_OK) {
        status = job_max(job, 1, &growth);
    }
    if (status == FARO_OK) {
        status = method_time(&method_file, trial, &file);
    }
    if (status == FARO_OK) {
        outcome->faro_seconds = fmin(outcome->faro_seconds, faro.seconds);
        outcome->file_seconds = fmin(outcome->file_seconds, file.seconds);
        outcome->growth = fmax(outcome->growth, growth);
    }
    return status;
}

static faro_status_t run_factor(job_t *job, size_t factor, size_t limit, double resident)
{
    const options_t *options = job->options;
    if (limit > SIZE_MAX / factor) {
        return faro_fail(FARO_ERR_INVALID, "%zu times the limit is too many bytes", factor);
    }
    trial_t trial = {.job = job,
                     .workload = workload_make(job, factor * limit, options->sizes.values[0], 0)};
    const size_t block_size = method_file_block_size(&trial.workload);
    faro_status_t status = pages_map(block_size, &trial.send);
    outcome_t outcome = {NAN, NAN, NAN};
    for (size_t round = 0; round < options->repetitions && status == FARO_OK; round++) {
        status = run_round(&trial, resident, &outcome);
    }
    pages_unmap(trial.send, block_size);
    if (status != FARO_OK) {
        return status;
    }

    const size_t bytes = trial.workload.messages * trial.workload.message_size;
    const double gib = (double)bytes * job->size / GIB;
    const field_t row[] = {
        field_count("factor", factor),
        field_count("bytes_per_rank", bytes),
        field_real("best_ms", 1, outcome.faro_seconds * 1e3),
        field_real("gib_per_s", 2, gib / outcome.faro_seconds),
        field_real("file_gib_per_s", 2, gib / outcome.file_seconds),
        field_real("faro_ratio", 2, outcome.file_seconds / outcome.faro_seconds),
        field_real("peak_growth_mib", 1, outcome.growth / MIB),
    };
    report_row(job->report, COUNT_OF(row), row);
    return FARO_OK;
}

static faro_status_t run_rank(job_t *job, void *arg)
{
    (void)arg;
    const options_t *options = job->options;
    const size_t limit = faro_memory_limit(faro_buffer_manager(job->ctx), FARO_MEMORY_HOST);
    const field_t settings[] = {
        field_real("ranks", 0, job->size),
        field_count("memory_limit", limit),
        field_text("spill_dir", options_setting(options, "spill_dir")),
        field_count("message_size", options->sizes.values[0]),
        field_count("partitions", workload_make(job, 1, 1, 0).partitions),
        field_real("skew", 2, options->skew),
        field_text("writer", options->explicit_writer ? "explicit" : "thread"),
        field_count("repetitions", options->repetitions),
    };
    report_settings(job->report, COUNT_OF(settings), settings);
    if (job_ranks_are_threads(job) && job->size > 1) {
        report_note(job->report, "the ranks are threads: a rank's growth is its part of the whole");
    }

    /* Growth counts from before the first shuffle, so pools that are kept count every time. */
    faro_status_t status = faro_barrier(job->ctx);
    const double resident = resident_bytes(job, "VmRSS");
    for (size_t i = 0; i < options->factors.count && status == FARO_OK; i++) {
        status = run_factor(job, options->factors.values[i], limit, resident);
    }
    return status;
}

faro_status_t bench_spill(const options_t *options, report_t *report)
{
    return job_run(options, options->threads, report, run_rank, NULL);
}

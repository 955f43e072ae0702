/*
 * One rank's part in a run:
 *
 *     open the folder -> list the inputs -> survey them -> distribute -> commit
 *
 * The ranks agree after each step, so all of them go on or all of them stop.
 */
#include "job.h"

#include "distribute.h"
#include "survey.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint64_t hash_string(const char *string, uint64_t seed)
{
    return string != NULL ? XXH3_64bits_withSeed(string, strlen(string), seed) : ~seed;
}

/* A launcher can give its ranks different command lines, which would split keys silently. */
static faro_status_t compare_options(job_t *job)
{
    const options_t *options = job->options;
    const head_hints_t *hints = &options->hints;
    const format_t *format = &hints->format;
    const uint64_t settings[] = {options->partitions,   options->round_size, options->raw,
                                 options->quiet,        hints->header,       hints->skip,
                                 format->kind,          format->record_size, format->ragged,
                                 format->quote_is_known};
    uint64_t hash = XXH3_64bits(settings, sizeof settings);
    hash = XXH3_64bits_withSeed(&format->layout.dialect, sizeof format->layout.dialect, hash);
    hash = hash_string(hints->key, hash_string(options->encoding, hash));
    uint64_t highest[] = {hash, ~hash};
    const faro_status_t status = team_reduce(&job->team, FARO_REDUCE_MAX, 2, highest);
    if (status == FARO_OK && highest[0] != ~highest[1]) {
        return faro_fail(FARO_ERR_MISMATCH, "the ranks were given different options");
    }
    return status;
}

static faro_status_t run_steps(job_t *job, destination_t *destination)
{
    const options_t *options = job->options;
    team_t *team = &job->team;
    inputs_t *inputs = &job->inputs;
    summary_t summary = {options->output, options->partitions, .started = seconds_now()};
    faro_status_t status = compare_options(job);
    if (status != FARO_OK ||
        (status = destination_open(destination, team, options, &job->parts.staging)) != FARO_OK ||
        (status = inputs_list(team, options->inputs, options->num_inputs, inputs)) != FARO_OK ||
        (status = survey_inputs(job)) != FARO_OK ||
        (status = distribute(job, &summary.records)) != FARO_OK ||
        (status = inputs_check_unchanged(team, inputs)) != FARO_OK ||
        (status = destination_commit(destination, team, options->hints.key)) != FARO_OK) {
        return status;
    }
    summary.sizes = job->parts.sizes;
    summary.num_sizes = job->parts.count;
    return options->quiet ? FARO_OK : report_summary(team, &summary);
}

faro_status_t job_run(faro_context_t *ctx, const options_t *options, destination_t *destination)
{
    job_t job = {.options = options,
                 .team = {.ctx = ctx, .rank = faro_rank(ctx), .size = faro_size(ctx)}};
    job.parts = (parts_t){options, &job.team, .progress = &job.progress};
    const faro_status_t status = run_steps(&job, destination);
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, status);
    /* Whoever sees the message may end the job at once, so the cleaning comes first. */
    if (job.team.rank == 0) {
        destination_close(destination);
    }
    if (status != FARO_OK && (job.team.rank == 0 || job.team.broken)) {
        (void)fprintf(stderr, "faro_shuffle: %s\n", failure.message);
    }
    /* A launcher kills the job as soon as one rank fails, so none leaves before rank 0 is done. */
    if (status != FARO_OK && !job.team.broken) {
        (void)faro_barrier(ctx);
    }
    free(job.parts.sizes);
    inputs_free(&job.inputs);
    free(job.surveys);
    free(job.header);
    return status;
}

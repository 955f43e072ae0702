/*
 * One rank's part in a run:
 *
 *     list the inputs -> survey them -> prepare the folder -> distribute -> commit
 *
 * The ranks agree after each step, so all of them go on or all of them stop.
 */
#include "job.h"

#include "distribute.h"
#include "parts.h"
#include "report.h"
#include "survey.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A launcher can give its ranks different command lines, which would split keys silently. */
static faro_status_t compare_options(job_t *job)
{
    const options_t *options = job->options;
    const head_hints_t *hints = &options->hints;
    const uint64_t settings[] = {options->partitions, hints->kind,
                                 hints->has_header,   (unsigned char)hints->delimiter,
                                 hints->skip,         options->format.record_size,
                                 options->raw,        options->quiet,
                                 options->round_size, options->sync};
    const char *key = hints->key != NULL ? hints->key : "";
    const uint64_t hash =
        XXH3_64bits_withSeed(key, strlen(key), XXH3_64bits(settings, sizeof settings));
    uint64_t highest[] = {hash, ~hash};
    const faro_status_t status = team_reduce(&job->team, FARO_REDUCE_MAX, 2, highest);
    if (status == FARO_OK && highest[0] != ~highest[1]) {
        return faro_fail(FARO_ERR_MISMATCH, "the ranks were given different options");
    }
    return status;
}

/* Gives every rank the path to write in, which the caller frees. */
static faro_status_t prepare_output(job_t *job, folder_t *folder, char **staging)
{
    team_t *team = &job->team;
    faro_status_t status = team_agree(team, team->rank == 0 ? folder_prepare(folder) : FARO_OK);
    if (status == FARO_OK) {
        size_t size;
        status =
            team_broadcast(team, text_of(team->rank == 0 ? folder->staging : ""), staging, &size);
    }
    if (status != FARO_OK) {
        return status;
    }
    if (access(*staging, W_OK) != 0) {
        status = faro_fail_errno(errno,
                                 "cannot write in the %s that rank 0 sees, as it could on a shared "
                                 "file system",
                                 job->options->output);
    }
    return team_agree(team, status);
}

static faro_status_t finish(job_t *job, folder_t *folder, const parts_t *parts, summary_t *summary)
{
    team_t *team = &job->team;
    /* A signal that comes after the commit is too late to fail the job. */
    const faro_status_t status =
        team_follow(team, team->rank == 0 ? folder_commit(folder) : FARO_OK);
    summary->sizes = parts->sizes;
    summary->num_sizes = parts->count;
    return status == FARO_OK && !job->options->quiet ? report_summary(team, summary) : status;
}

static faro_status_t run_steps(job_t *job, folder_t *folder)
{
    const options_t *options = job->options;
    summary_t summary = {options->output, options->partitions, .started = seconds_now()};
    parts_t parts = {0};
    faro_status_t status = compare_options(job);
    if (status == FARO_OK) {
        status = inputs_list(&job->team, options->inputs, options->num_inputs, &job->inputs);
    }
    if (status == FARO_OK) {
        status = survey_inputs(job);
    }
    if (status == FARO_OK) {
        status = prepare_output(job, folder, &parts.staging);
    }
    if (status == FARO_OK) {
        status = distribute(job, &parts, &summary.records);
    }
    if (status == FARO_OK) {
        status = inputs_check_unchanged(&job->team, &job->inputs);
    }
    if (status == FARO_OK) {
        status = finish(job, folder, &parts, &summary);
    }
    free(parts.staging);
    free(parts.sizes);
    return status;
}

faro_status_t job_run(faro_context_t *ctx, const options_t *options, folder_t *folder)
{
    job_t job = {.options = options,
                 .team = {.ctx = ctx, .rank = faro_rank(ctx), .size = faro_size(ctx)}};
    const faro_status_t status = run_steps(&job, folder);
    failure_t failure;
    failure_keep(status, &failure);
    /* Whoever sees the message may end the job at once, so the cleaning comes first. */
    if (status != FARO_OK && job.team.rank == 0) {
        folder_abandon(folder);
    }
    if (status != FARO_OK && (job.team.rank == 0 || job.team.broken)) {
        (void)fprintf(stderr, "faro_shuffle: %s\n", failure.message);
    }
    /* A launcher kills the job as soon as one rank fails, so none leaves before rank 0 is done. */
    if (status != FARO_OK && !job.team.broken) {
        (void)faro_barrier(ctx);
    }
    inputs_free(&job.inputs);
    free(job.surveys);
    free(job.header);
    return status;
}

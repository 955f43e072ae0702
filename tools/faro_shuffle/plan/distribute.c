/*
 * Gets every record into its part, or finds the input's first fault. Each round is one shuffle:
 *
 *     guess the cuts -> write -> feed -> compare outcomes, in rank order --all done--> wait
 *                                 ^           |                    |
 *                          settle the cuts <--+ overran            +--> failed: report it
 *
 * What is written is what the round before has brought, so one more write follows the last round.
 * No rank waits for another between writing and feeding: one with less to write reads more.
 *
 * Rank 0 starts where a record does. So does each rank whose predecessors have all reached their
 * ends outside quotes, and only such a rank is believed: after a wrong guess, the next one sees
 * faults that are not there.
 */
#include "distribute.h"

#include "feed.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct round {
    job_t *job;
    cut_t *cuts;
    /* One for each rank. */
    feed_position_t *positions;
    /* No cut is a guess. */
    bool exact;
    /* Line ends before cuts[0], in its input. */
    uint64_t lines;
    /* The finished shuffle that is still to be written, or NULL, and each rank's bytes in it. */
    faro_shuffler_t *unwritten;
    uint64_t *backlogs;
    /* Two shuffles are open at once, so two ids take turns. */
    uint32_t shuffle_id;
} round_t;

/* The first rank that has met trouble of its own, or the number of ranks. */
static int first_troubled(const round_t *round)
{
    int rank = 0;
    while (rank < round->job->team.size && (round->positions[rank].outcome == FEED_DONE ||
                                            round->positions[rank].outcome == FEED_HALTED)) {
        rank++;
    }
    return rank;
}

/* Line ends of `input` that come before the share of `rank`. */
static uint64_t lines_before(const round_t *round, int rank, uint64_t input)
{
    uint64_t lines = 0;
    for (; round->cuts[rank].input == input && round->cuts[rank].offset > 0; rank--) {
        if (rank == 0) {
            return lines + round->lines;
        }
        lines += round->positions[rank - 1].lines;
    }
    return lines;
}

/* Returns FARO_ERR_AGAIN for a wrong guess. */
static faro_status_t judge(round_t *round, feed_t *feed)
{
    team_t *team = &round->job->team;
    faro_status_t status =
        team_gather(team, &feed->position, sizeof feed->position, round->positions);
    if (status != FARO_OK) {
        return status;
    }
    int troubled = first_troubled(round);
    if (troubled == team->size) {
        return FARO_OK;
    }
    /* The ranks before it that were halted may have an earlier fault. */
    if (round->positions[troubled].outcome != FEED_INTERRUPTED) {
        if (team->rank < troubled && feed->position.outcome == FEED_HALTED) {
            feed_run(feed, NULL);
        }
        status = team_gather(team, &feed->position, sizeof feed->position, round->positions);
        if (status != FARO_OK) {
            return status;
        }
        troubled = first_troubled(round);
    }
    if (round->positions[troubled].outcome == FEED_OVERRAN && !round->exact) {
        return FARO_ERR_AGAIN;
    }
    if (team->rank == troubled) {
        status = feed_failure(feed, lines_before(round, troubled, feed->position.input));
    }
    return team_agree_as_is(team, status);
}

/* Cancelling a shuffle must not replace the reason for it, which is `status`. */
static faro_status_t destroy_shuffler(faro_shuffler_t **shuffler, faro_status_t status)
{
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, status);
    (void)faro_shuffler_destroy(*shuffler);
    *shuffler = NULL;
    return faro_failure_raise(&failure);
}

/* Not collective. */
static faro_status_t write_backlog(round_t *round, bool last)
{
    if (round->unwritten == NULL) {
        return FARO_OK;
    }
    const faro_status_t status = parts_append(&round->job->parts, round->unwritten, last);
    return destroy_shuffler(&round->unwritten, team_blame(&round->job->team, status));
}

/* A failure to write comes before any of the feed's, which is of later records. */
static faro_status_t write_and_feed(round_t *round, feed_t *feed, scatter_t *scatter)
{
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, write_backlog(round, false));
    if (failure.status == FARO_OK) {
        feed_run(feed, scatter);
    } else {
        (void)faro_shuffler_shutdown(scatter->shuffler, failure.message);
    }
    const faro_status_t status = team_agree_as_is(&round->job->team, faro_failure_raise(&failure));
    return status == FARO_OK ? judge(round, feed) : status;
}

static faro_status_t feed_all(round_t *round, faro_shuffler_t **shuffler)
{
    job_t *job = round->job;
    team_t *team = &job->team;
    const uint32_t partitions = job->options->partitions;
    feed_t feed;
    scatter_t scatter = {0};
    faro_status_t status =
        feed_open(job, round->cuts[team->rank], round->cuts[team->rank + 1], &feed);
    if (status == FARO_OK &&
        (status = faro_shuffler_create(team->ctx, round->shuffle_id, partitions, NULL, shuffler)) ==
            FARO_OK) {
        status = scatter_open(team->ctx, *shuffler, partitions, &scatter);
    }
    status = team_agree(team, status);
    if (status == FARO_OK) {
        status = write_and_feed(round, &feed, &scatter);
    }
    scatter_close(&scatter);
    feed_close(&feed);
    return status;
}

static faro_status_t try_cuts(round_t *round)
{
    team_t *team = &round->job->team;
    faro_shuffler_t *shuffler = NULL;
    faro_status_t status = feed_all(round, &shuffler);
    if (status == FARO_OK) {
        /* The shuffler's own failures name their rank. */
        status = team_agree_as_is(team, faro_shuffler_wait(shuffler, FARO_FOREVER));
    }
    if (status != FARO_OK) {
        return destroy_shuffler(&shuffler, status);
    }
    round->unwritten = shuffler;
    round->shuffle_id ^= 1;
    const uint64_t backlog = parts_bytes(shuffler);
    return team_gather(team, &backlog, sizeof backlog, round->backlogs);
}

/* What comes through a pipe cannot be read a second time. */
static bool may_guess(const job_t *job)
{
    for (size_t i = 0; i < job->inputs.count; i++) {
        if (job->inputs.items[i].is_pipe && job->format.kind == FORMAT_CSV) {
            return false;
        }
    }
    return true;
}

static faro_status_t run_round(round_t *round)
{
    faro_status_t status = may_guess(round->job)
                               ? shares_guess(round->job, round->backlogs, round->cuts)
                               : FARO_ERR_AGAIN;
    if (status == FARO_OK) {
        status = try_cuts(round);
    }
    if (status == FARO_ERR_AGAIN) {
        round->exact = true;
        status = shares_settle(round->job, round->cuts);
        status = status == FARO_OK ? try_cuts(round) : status;
    }
    return status;
}

static faro_status_t run_rounds(round_t *round, uint64_t *records)
{
    job_t *job = round->job;
    const int ranks = job->team.size;
    uint64_t repeated = 0;
    while (round->cuts[0].input < job->inputs.count) {
        const faro_status_t status = run_round(round);
        if (status != FARO_OK) {
            return destroy_shuffler(&round->unwritten, status);
        }
        for (int rank = 0; rank < ranks; rank++) {
            *records += round->positions[rank].records;
            repeated += round->positions[rank].repeated_headers;
        }
        round->lines = lines_before(round, ranks, round->cuts[ranks].input);
        round->cuts[0] = round->cuts[ranks];
        /* Rank 0, which draws the bar, may have read more or less than the others. */
        job->progress.done = job->progress.total - shares_expected_bytes(job, round->cuts[0]);
    }
    if (repeated > 0) {
        progress_end(&job->progress);
        report_note(&job->team, "dropped %" PRIu64 " repeated header%s", repeated,
                    repeated == 1 ? "" : "s");
    }
    return team_agree_as_is(&job->team, write_backlog(round, true));
}

faro_status_t distribute(job_t *job, uint64_t *records)
{
    team_t *team = &job->team;
    const size_t ranks = (size_t)team->size;
    round_t round = {.job = job};
    round.cuts = calloc(ranks + 1, sizeof *round.cuts);
    round.positions = calloc(ranks, sizeof *round.positions);
    round.backlogs = calloc(ranks, sizeof *round.backlogs);
    const bool allocated = round.cuts != NULL && round.positions != NULL && round.backlogs != NULL;
    faro_status_t status = team_agree(team, allocated ? FARO_OK : faro_fail_no_memory("a round"));
    if (allocated && status == FARO_OK) {
        progress_start(team, job->options->quiet, "reading",
                       shares_expected_bytes(job, round.cuts[0]), &job->progress);
        *records = 0;
        status = run_rounds(&round, records);
        progress_end(&job->progress);
    }
    free(round.backlogs);
    free(round.positions);
    free(round.cuts);
    return status;
}

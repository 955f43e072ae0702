/*
 * Gets every record to the rank that owns its partition, or finds the input's first fault.
 *
 *     guess the cuts -> feed -> compare outcomes, in rank order --all done--> wait
 *                        ^           |                    |
 *                correct the cuts <--+ overran            +--> failed: report it
 *
 * Rank 0 starts where a record does. So does each rank whose predecessors have all reached their
 * ends outside quotes, and only such a rank is believed: after a wrong guess, the next one sees
 * faults that are not there.
 */
#include "distribute.h"

#include "feed.h"

#include <stdlib.h>

typedef struct attempt {
    job_t *job;
    cut_t *cuts;
    /* One for each rank. */
    feed_position_t *positions;
    /* No cut is a guess. */
    bool exact;
    faro_shuffler_t *shuffler;
} attempt_t;

/* The first rank that has met trouble of its own, or the number of ranks. */
static int first_troubled(const attempt_t *attempt)
{
    int rank = 0;
    while (rank < attempt->job->team.size && (attempt->positions[rank].outcome == FEED_DONE ||
                                              attempt->positions[rank].outcome == FEED_HALTED)) {
        rank++;
    }
    return rank;
}

static uint64_t lines_before(const attempt_t *attempt, int rank)
{
    const uint64_t input = attempt->positions[rank].input;
    uint64_t lines = 0;
    for (; attempt->cuts[rank].input == input && attempt->cuts[rank].offset > 0; rank--) {
        lines += attempt->positions[rank - 1].lines;
    }
    return lines;
}

/* Returns FARO_ERR_AGAIN for a wrong guess. */
static faro_status_t judge(attempt_t *attempt, feed_t *feed)
{
    team_t *team = &attempt->job->team;
    faro_status_t status =
        team_gather(team, &feed->position, sizeof feed->position, attempt->positions);
    int troubled = first_troubled(attempt);
    if (status != FARO_OK || troubled == team->size) {
        return status;
    }
    /* The ranks before it that were halted may have an earlier fault. */
    if (attempt->positions[troubled].outcome != FEED_INTERRUPTED) {
        if (team->rank < troubled && feed->position.outcome == FEED_HALTED) {
            feed_run(feed, NULL);
        }
        status = team_gather(team, &feed->position, sizeof feed->position, attempt->positions);
        if (status != FARO_OK) {
            return status;
        }
        troubled = first_troubled(attempt);
    }
    if (attempt->positions[troubled].outcome == FEED_OVERRAN && !attempt->exact) {
        return FARO_ERR_AGAIN;
    }
    if (team->rank == troubled) {
        status = feed_failure(feed, lines_before(attempt, troubled));
    }
    return team_first_failure(team, status, 0);
}

static faro_status_t feed_all(attempt_t *attempt)
{
    job_t *job = attempt->job;
    team_t *team = &job->team;
    feed_t feed;
    scatter_t scatter = {0};
    faro_status_t status =
        feed_open(job, attempt->cuts[team->rank], attempt->cuts[team->rank + 1], &feed);
    if (status == FARO_OK) {
        status = scatter_open(attempt->shuffler, job->options->partitions, &scatter);
    }
    status = team_agree(team, status);
    if (status == FARO_OK) {
        feed_run(&feed, &scatter);
        status = judge(attempt, &feed);
    }
    scatter_close(&scatter);
    feed_close(&feed);
    return status;
}

static faro_status_t try_cuts(attempt_t *attempt)
{
    job_t *job = attempt->job;
    team_t *team = &job->team;
    faro_status_t status =
        team_agree(team, faro_shuffler_create(team->ctx, 0, job->options->partitions, NULL,
                                              &attempt->shuffler));
    if (status == FARO_OK) {
        status = feed_all(attempt);
    }
    if (status == FARO_OK) {
        /* The shuffler's own failures name their rank. */
        status = team_first_failure(team, faro_shuffler_wait(attempt->shuffler, FARO_FOREVER), 0);
    }
    return status;
}

static faro_status_t correct_and_try(attempt_t *attempt)
{
    (void)faro_shuffler_destroy(attempt->shuffler);
    attempt->shuffler = NULL;
    attempt->exact = true;
    const faro_status_t status = shares_correct(attempt->job, attempt->cuts);
    return status == FARO_OK ? try_cuts(attempt) : status;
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

static faro_status_t shuffle(attempt_t *attempt)
{
    faro_status_t status = shares_guess(attempt->job, attempt->cuts);
    if (status == FARO_OK) {
        status = may_guess(attempt->job) ? try_cuts(attempt) : FARO_ERR_AGAIN;
    }
    return status == FARO_ERR_AGAIN ? correct_and_try(attempt) : status;
}

faro_status_t distribute(job_t *job, faro_shuffler_t **shuffler, uint64_t *records)
{
    team_t *team = &job->team;
    const size_t ranks = (size_t)team->size;
    attempt_t attempt = {.job = job};
    faro_status_t status = team_allocate(team, ranks + 1, sizeof *attempt.cuts, &attempt.cuts);
    if (status == FARO_OK) {
        status = team_allocate(team, ranks, sizeof *attempt.positions, &attempt.positions);
    }
    if (status == FARO_OK) {
        status = shuffle(&attempt);
    }
    if (status == FARO_OK) {
        *shuffler = attempt.shuffler;
        *records = 0;
        for (size_t rank = 0; rank < ranks; rank++) {
            *records += attempt.positions[rank].records;
        }
    } else if (attempt.shuffler != NULL) {
        /* Cancelling the shuffle must not replace the reason for it. */
        failure_t failure;
        failure_keep(status, &failure);
        (void)faro_shuffler_destroy(attempt.shuffler);
        status = failure_raise(&failure);
    }
    free(attempt.positions);
    free(attempt.cuts);
    return status;
}

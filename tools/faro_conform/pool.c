/*
 * The pooling runs on the engine under test, so it asks the least of it: each rank sends every rank
 * its verdict in the header of one message, with a checksum. Where even that fails, the rank that
 * sees so prints its own verdict and ends the job.
 */
#include "pool.h"

#include "report.h"

#include <stdio.h>
#include <string.h>

typedef struct ballot {
    uint64_t checksum; /* of the rest */
    outcome_t outcome;
    char note[FARO_COMM_MAX_HEADER - sizeof(uint64_t) - sizeof(outcome_t)];
} ballot_t;

typedef struct poll {
    verdict_t worst;
    atomic_size_t voters;
    bool has_voted[];
} poll_t;

/* FNV-1a */
static uint64_t checksum_of(const ballot_t *ballot)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = sizeof ballot->checksum; i < sizeof *ballot; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): all bytes are set */
        hash = (hash ^ ((const unsigned char *)ballot)[i]) * UINT64_C(0x100000001b3);
    }
    return hash;
}

static void on_ballot(probe_t *probe, const faro_am_t *message, void *arg)
{
    poll_t *poll = arg;
    verdict_t *worst = &poll->worst;
    ballot_t ballot = {0};

    if (message->header_size == sizeof ballot) {
        memcpy(&ballot, message->header, sizeof ballot);
    }
    if (!expect(probe, ballot.checksum == checksum_of(&ballot),
                "the verdict of rank %d arrived damaged", message->source)) {
        report_and_abort(probe);
    }
    if (!expect(probe, !poll->has_voted[message->source], "the verdict of rank %d arrived twice",
                message->source)) {
        return;
    }
    if (ballot.outcome > worst->outcome ||
        (ballot.outcome == worst->outcome && message->source < worst->rank)) {
        worst->outcome = ballot.outcome;
        worst->rank = message->source;
        snprintf(worst->note, sizeof worst->note, "%s", ballot.note);
    }
    poll->has_voted[message->source] = true;
    poll->voters++;
}

verdict_t pool_verdicts(probe_t *probe)
{
    poll_t *poll = scratch(probe, sizeof *poll + (size_t)probe->size * sizeof(bool));
    ballot_t mine = {0};

    pthread_mutex_lock(&probe->lock);
    mine.outcome = probe->verdict.outcome;
    memcpy(mine.note, probe->verdict.note, sizeof mine.note - 1);
    pthread_mutex_unlock(&probe->lock);
    mine.checksum = checksum_of(&mine);

    probe->tag++;
    listen_for(probe, on_ballot, poll);
    for (int peer = 0; peer < probe->size; peer++) {
        tell(probe, peer, &mine, sizeof mine);
    }
    await(probe, "messages that carry the verdicts", &poll->voters, (size_t)probe->size);
    stop_listening(probe);

    /* A first breach that was noted meanwhile stays, and counts against the next promise. */
    pthread_mutex_lock(&probe->lock);
    if (probe->verdict.outcome == mine.outcome) {
        probe->verdict = (verdict_t){.rank = probe->rank};
    }
    pthread_mutex_unlock(&probe->lock);
    return poll->worst;
}

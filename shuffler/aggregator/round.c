/*
 * Ending a round. Beyond its items, a rank sends two records for each power of two below the number
 * of ranks, to the rank that far above it.
 *
 *     COUNTS, from the largest distance down
 *         What this rank has learnt was pushed for the ranks from `distance` up to twice that above
 *         it. The receiver adds that to its own counts, so in the end each knows what it is owed.
 *     CONSUMED, from the smallest distance up, once that much has been delivered
 *         A barrier: no rank leaves a round in which `on_items` has failed anywhere.
 */
#include "shuffler/aggregator/aggregator.h"

static int rank_above(const faro_context_t *ctx, size_t distance)
{
    const int rank = ctx->rank + (int)distance;
    return rank < ctx->size ? rank : rank - ctx->size;
}

/* How many counts travel over a distance. */
static size_t counts_over(const faro_context_t *ctx, size_t distance)
{
    return faro_min(distance, (size_t)ctx->size - distance);
}

faro_status_t faro_round_take_control(faro_aggregator_t *aggregator, faro_record_kind_t kind,
                                      const faro_pipe_record_t *record)
{
    const faro_context_t *ctx = aggregator->ctx;
    const unsigned distance =
        (unsigned)(ctx->rank - record->peer + (ctx->rank < record->peer ? ctx->size : 0));
    if (kind == FARO_RECORD_CONSUMED) {
        aggregator->end.consumed |= distance;
        return FARO_OK;
    }
    uint32_t *received = &aggregator->end.counts_received[__builtin_ctz(distance)];
    const size_t count = record->size / sizeof(faro_round_count_t);
    if (*received + count > counts_over(ctx, distance)) {
        return faro_fail(FARO_ERR_CORRUPT, "too many counts came from rank %d", record->peer);
    }
    const faro_round_count_t *counts = record->data;
    for (size_t i = 0; i < count; i++, ++*received) {
        aggregator->counts[*received].bytes += counts[i].bytes;
        aggregator->counts[*received].total += counts[i].total;
    }
    return FARO_OK;
}

/* Sends the last items for peers, and adds what this rank pushed to its counts. */
static faro_status_t seal_for_peers(faro_aggregator_t *aggregator)
{
    faro_round_t *round = &aggregator->current;
    aggregator->counts[0].total += round->pushed;
    for (size_t distance = 1; distance < (size_t)aggregator->ctx->size; distance++) {
        const int peer = rank_above(aggregator->ctx, distance);
        const faro_status_t status = faro_bucket_seal(aggregator, round, peer);
        if (status != FARO_OK) {
            return status;
        }
        aggregator->counts[distance].bytes += round->buckets[peer].sealed;
        aggregator->counts[distance].total += round->pushed;
        round->buckets[peer].sealed = 0;
    }
    return FARO_OK;
}

static faro_status_t send_counts(faro_aggregator_t *aggregator, size_t distance)
{
    const int peer = rank_above(aggregator->ctx, distance);
    const size_t most = faro_pipes_capacity(aggregator->pipes, peer) / sizeof(faro_round_count_t);
    const size_t end = distance + counts_over(aggregator->ctx, distance);
    faro_status_t status = FARO_OK;
    for (size_t first = distance; first < end && status == FARO_OK; first += most) {
        status = faro_bucket_send(aggregator, peer, FARO_RECORD_COUNTS, &aggregator->counts[first],
                                  faro_min(most, end - first) * sizeof(faro_round_count_t));
    }
    return status;
}

static bool has_counts(faro_aggregator_t *aggregator, size_t distance)
{
    return aggregator->end.counts_received[__builtin_ctzll(distance)] ==
           counts_over(aggregator->ctx, distance);
}

static bool has_all_items(faro_aggregator_t *aggregator, size_t unused)
{
    (void)unused;
    return aggregator->end.bytes_delivered == aggregator->counts[0].bytes &&
           aggregator->current.buckets[aggregator->ctx->rank].backlog == 0;
}

/* Its own last items are delivered while the first counts are on their way. */
static faro_status_t consume_all(faro_aggregator_t *aggregator)
{
    const faro_context_t *ctx = aggregator->ctx;
    size_t distance =
        ctx->size > 1 ? (size_t)1 << (31 - __builtin_clz((unsigned)ctx->size - 1)) : 0;
    faro_status_t status = seal_for_peers(aggregator);
    if (status == FARO_OK && distance > 0) {
        status = send_counts(aggregator, distance);
    }
    if (status != FARO_OK) {
        return status;
    }
    status = faro_bucket_seal(aggregator, &aggregator->current, ctx->rank);
    for (; distance > 0 && status == FARO_OK; distance /= 2) {
        status = faro_aggregator_await(aggregator, has_counts, distance, FARO_FOREVER);
        if (status == FARO_OK && distance > 1) {
            status = send_counts(aggregator, distance / 2);
        }
    }
    return status == FARO_OK ? faro_aggregator_await(aggregator, has_all_items, 0, FARO_FOREVER)
                             : status;
}

static bool has_consumed(faro_aggregator_t *aggregator, size_t distance)
{
    return (aggregator->end.consumed & distance) != 0;
}

static bool is_flushed(faro_aggregator_t *aggregator, size_t unused)
{
    (void)unused;
    return aggregator->current.num_waiting == 0 && faro_pipes_is_flushed(aggregator->pipes);
}

/* Afterwards no peer needs this rank to end the round, so the program may stay away for good. */
static faro_status_t meet(faro_aggregator_t *aggregator)
{
    static const char nothing = 0; /* a record is never empty */
    for (size_t distance = 1; distance < (size_t)aggregator->ctx->size; distance *= 2) {
        faro_status_t status = faro_bucket_send(aggregator, rank_above(aggregator->ctx, distance),
                                                FARO_RECORD_CONSUMED, &nothing, sizeof nothing);
        if (status != FARO_OK) {
            return status;
        }
        status = faro_aggregator_await(aggregator, has_consumed, distance, FARO_FOREVER);
        if (status != FARO_OK) {
            return status;
        }
    }
    return faro_aggregator_await(aggregator, is_flushed, 0, FARO_FOREVER);
}

static void begin_next_round(faro_aggregator_t *aggregator)
{
    const faro_round_t ended = aggregator->current;
    aggregator->current = aggregator->next;
    aggregator->next = ended;
    aggregator->next.pushed = 0;
    aggregator->end = (faro_round_end_t){0};
    memset(aggregator->counts, 0, (size_t)aggregator->ctx->size * sizeof *aggregator->counts);
    aggregator->holds_current = aggregator->holds_next;
    aggregator->holds_next = false;
}

faro_status_t faro_aggregator_end_round(faro_aggregator_t *aggregator, uint64_t *total)
{
    faro_status_t status = faro_aggregator_check(aggregator);
    if (status != FARO_OK) {
        return status;
    }
    if (faro_aggregator_is_delivering(aggregator)) {
        return faro_fail(FARO_ERR_STATE, "on_items cannot end a round of aggregator %u",
                         aggregator->id);
    }
    status = consume_all(aggregator);
    if (status != FARO_OK) {
        return faro_aggregator_fail(aggregator, status);
    }
    status = meet(aggregator);
    if (status != FARO_OK) {
        /* A rank that has failed in the next round has seen all ranks end this one. */
        status = faro_aggregator_fail(aggregator, status);
        if (!aggregator->fails_next_round) {
            return status;
        }
    }
    if (total != NULL) {
        *total = aggregator->counts[0].total;
    }
    begin_next_round(aggregator);
    return FARO_OK;
}

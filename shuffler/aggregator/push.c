/* Pushing: giving full buckets new blocks, and holding back for a slow peer. */
#include "opal/progress/loop.h"
#include "shuffler/aggregator/aggregator.h"

enum {
    /* A peer that takes nothing for this long is busy with something else. */
    PATIENCE_MS = 10,
    /* A rank looks for arrivals with each block that it fills, or after this many small pushes. */
    PUSHES_FOR_A_LOOK = 256
};

static faro_status_t check_items(const faro_deal_t *deal)
{
    if (deal->count > 0 && (deal->items == NULL || deal->ranks == NULL)) {
        return faro_fail(FARO_ERR_INVALID, "the items, or their ranks, are NULL");
    }
    const size_t bad = faro_deal_find_bad_rank(deal);
    return bad == deal->count ? FARO_OK
                              : faro_fail(FARO_ERR_INVALID,
                                          "item %zu is for rank %d, but the job has ranks 0 to %d",
                                          bad, deal->ranks[bad], deal->num_spaces - 1);
}

static faro_status_t look_for_arrivals(faro_aggregator_t *aggregator)
{
    aggregator->pushes = 0;
    faro_loop_poll(aggregator->ctx->services.loop);
    return faro_aggregator_advance(aggregator);
}

static bool has_caught_up(faro_aggregator_t *aggregator, int rank)
{
    return aggregator->current.buckets[rank].backlog == 0 &&
           !faro_pipes_is_full(aggregator->pipes, rank);
}

static bool has_taken_some(faro_aggregator_t *aggregator, size_t rank)
{
    return !aggregator->current.buckets[rank].is_absent || has_caught_up(aggregator, (int)rank);
}

/* Waits for as long as the rank keeps taking records. */
static faro_status_t hold_back(faro_aggregator_t *aggregator, int rank)
{
    faro_bucket_t *bucket = &aggregator->current.buckets[rank];
    while (!has_caught_up(aggregator, rank)) {
        if (bucket->is_absent) {
            return FARO_OK;
        }
        bucket->is_absent = true;
        const faro_status_t status =
            faro_aggregator_await(aggregator, has_taken_some, (size_t)rank, PATIENCE_MS);
        if (status < 0) {
            return status;
        }
    }
    bucket->is_absent = false;
    return FARO_OK;
}

FARO_SLOW_PATH static faro_status_t renew_block(faro_aggregator_t *aggregator, faro_round_t *round,
                                                int rank)
{
    const bool was_full = round->buckets[rank].start != NULL;
    faro_status_t status = faro_bucket_seal(aggregator, round, rank);
    if (status == FARO_OK && was_full && !faro_aggregator_is_delivering(aggregator)) {
        status = look_for_arrivals(aggregator);
        if (status == FARO_OK) {
            status = hold_back(aggregator, rank);
        }
    }
    return status == FARO_OK ? faro_bucket_open(aggregator, round, rank) : status;
}

faro_status_t faro_aggregator_push(faro_aggregator_t *aggregator, const void *items,
                                   const int *ranks, size_t count)
{
    faro_status_t status = faro_aggregator_check(aggregator);
    if (status != FARO_OK) {
        return status;
    }
    faro_round_t *round =
        faro_aggregator_is_delivering(aggregator) ? &aggregator->next : &aggregator->current;
    const faro_deal_t deal = {.spaces = round->spaces,
                              .num_spaces = aggregator->ctx->size,
                              .items = items,
                              .ranks = ranks,
                              .count = count,
                              .item_size = aggregator->item_size};
    status = check_items(&deal);
    if (status != FARO_OK) {
        return status;
    }
    round->pushed += count;
    for (size_t i = faro_deal(&deal, 0); i < count; i = faro_deal(&deal, i)) {
        status = renew_block(aggregator, round, ranks[i]);
        if (status != FARO_OK) {
            return faro_aggregator_fail(aggregator, status);
        }
    }
    if (!faro_aggregator_is_delivering(aggregator) &&
        (count == 0 || ++aggregator->pushes >= PUSHES_FOR_A_LOOK)) {
        status = look_for_arrivals(aggregator);
    }
    return status == FARO_OK ? FARO_OK : faro_aggregator_fail(aggregator, status);
}

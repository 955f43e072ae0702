/* The items through an aggregator, from its creation to its destruction. */
#include "tools/faro_bench/items.h"

enum { ITEMS_IN_A_PUSH = 1024 };

typedef struct consumer {
    int rank;
    tally_t *tally;
} consumer_t;

WORKLOAD_TUNED static faro_status_t on_items(int source, const void *items, size_t count, void *arg)
{
    (void)source;
    const consumer_t *consumer = arg;
    items_consume(items, count, consumer->rank, consumer->tally);
    return FARO_OK;
}

WORKLOAD_TUNED static faro_status_t run_rounds(const items_trial_t *trial,
                                               faro_aggregator_t *aggregator)
{
    const int size = trial->job->size;
    uint64_t key = trial->first_key;
    uint64_t items[ITEMS_IN_A_PUSH];
    int ranks[ITEMS_IN_A_PUSH];
    faro_status_t status = FARO_OK;
    for (size_t round = 0; round < trial->rounds && status == FARO_OK; round++) {
        for (size_t left = trial->items, count; left > 0 && status == FARO_OK; left -= count) {
            count = MIN_OF(left, ITEMS_IN_A_PUSH);
            for (size_t i = 0; i < count; i++) {
                items[i] = item_next(&key);
                ranks[i] = item_rank(items[i], size);
            }
            status = faro_aggregator_push(aggregator, items, ranks, count);
        }
        status = status == FARO_OK ? faro_aggregator_end_round(aggregator, NULL) : status;
    }
    return status;
}

faro_status_t items_run_faro(const items_trial_t *trial, tally_t *tally)
{
    consumer_t consumer = {.rank = trial->job->rank, .tally = tally};
    faro_aggregator_t *aggregator;
    faro_status_t status = faro_aggregator_create(trial->job->ctx, 0, sizeof(uint64_t), on_items,
                                                  &consumer, NULL, &aggregator);
    if (status != FARO_OK) {
        return status;
    }
    status = run_rounds(trial, aggregator);
    const faro_status_t destroyed = faro_aggregator_destroy(aggregator);
    return status != FARO_OK ? status : destroyed;
}

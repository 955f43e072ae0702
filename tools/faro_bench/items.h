/*
 * What faro_bench items pushes, consumes and is checked against.
 *
 * An item is 8 bytes that look random, and goes to the rank that its upper half picks. Keys differ
 * between ranks and between runs. The code for one item is inlined into every method alike.
 */
#ifndef FARO_BENCH_ITEMS_H
#define FARO_BENCH_ITEMS_H

#include "tools/faro_bench/workload.h"

/* One run of one method. */
typedef struct items_trial {
    job_t *job;
    size_t items; /* that each rank makes in a round */
    size_t rounds;
    uint64_t first_key;

    /* For the baseline: how many items it exchanges at a time, and room for that many for each
     * rank, twice. */
    size_t step;
    uint64_t *send;
    uint64_t *receive;
} items_trial_t;

/* Collective. Each makes, moves and consumes the items, and adds what it consumed to `tally`. */
faro_status_t items_run_faro(const items_trial_t *trial, tally_t *tally);
faro_status_t items_run_alltoallv(const items_trial_t *trial, tally_t *tally);

WORKLOAD_INLINE uint64_t item_next(uint64_t *key)
{
    *key += WORKLOAD_KEY_STEP;
    return (*key ^ *key >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

WORKLOAD_INLINE int item_rank(uint64_t item, int ranks)
{
    return (int)((item >> 32) * (uint32_t)ranks >> 32);
}

/* The weight makes an item count differently on a rank that is not its own. */
WORKLOAD_INLINE void items_consume(const uint64_t *items, size_t count, int rank, tally_t *tally)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += items[i];
    }
    tally->messages += count;
    tally->checksum += sum * (2 * (uint64_t)rank + 1);
}

#endif

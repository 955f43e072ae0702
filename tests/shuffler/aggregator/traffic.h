/*
 * Seeded traffic through an aggregator, which every rank can predict.
 *
 * An item's bytes follow from its source, its rank, its round and its place among those. So each
 * rank checks every byte, the order, the round, and at the end of a round the counts and the total.
 */
#ifndef FARO_TESTS_TRAFFIC_H
#define FARO_TESTS_TRAFFIC_H

#include "opal/util/util.h"
#include "tests/support/harness.h"

enum { TRAFFIC_MAX_RANKS = 40 };

typedef struct traffic_plan {
    size_t item_size;
    size_t max_items; /* from one rank to another in a round; a quarter of the pairs have none */
    size_t max_push;
    size_t max_block_size;
    /* If not 0, on_items answers every so many items with one in the next round. */
    size_t echo;
    uint64_t salt;
} traffic_plan_t;

typedef struct traffic {
    faro_context_t *ctx;
    traffic_plan_t plan;
    faro_aggregator_t *aggregator;
    test_random_t random;
    uint64_t round;
    bool is_in_call;
    /* If not FARO_OK, what on_items returns from now on. */
    faro_status_t refusal;

    /* In this round, by source and rank: what on_items pushed in the last, and the rest. */
    size_t echoes[TRAFFIC_MAX_RANKS][TRAFFIC_MAX_RANKS];
    size_t planned[TRAFFIC_MAX_RANKS][TRAFFIC_MAX_RANKS];
    size_t received[TRAFFIC_MAX_RANKS];
} traffic_t;

/* The same on every rank, with blocks that are small beside its traffic. */
traffic_plan_t traffic_random_plan(uint64_t salt);

faro_status_t traffic_create(faro_context_t *ctx, uint32_t id, const traffic_plan_t *plan,
                             traffic_t *traffic);
/* Pushes all of this rank's items of the round. */
faro_status_t traffic_push(traffic_t *traffic);
faro_status_t traffic_end_round(traffic_t *traffic);
/* Both, for so many rounds. */
faro_status_t traffic_run(traffic_t *traffic, int rounds);
/* From creation to destruction. */
faro_status_t traffic_complete(faro_context_t *ctx, const traffic_plan_t *plan, int rounds);

/* An on_items that adds the count to the uint64_t at `arg`. */
faro_status_t count_items(int source, const void *items, size_t count, void *arg);

#endif

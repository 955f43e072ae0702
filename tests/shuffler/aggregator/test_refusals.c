/* A call that is refused changes nothing. */
#include "tests/shuffler/aggregator/traffic.h"

#include <limits.h>
#include <stdio.h>

RANK_TEST_AS(a_refused_creation_does_not_use_its_id, .ranks = "2", SETTINGS({"memory_limit", "1M"}))
{
    faro_aggregator_t *aggregator = NULL;
    const faro_aggregator_options_t unsized = {0};
    if (faro_rank(ctx) == 0) {
        ASSERT_FAILS(FARO_ERR_INVALID,
                     faro_aggregator_create(ctx, 0, 0, count_items, NULL, NULL, &aggregator),
                     "item_size is 0");
        ASSERT_FAILS(FARO_ERR_INVALID,
                     faro_aggregator_create(ctx, 0, SIZE_MAX, count_items, NULL, NULL, &aggregator),
                     "item_size");
        ASSERT_FAILS(FARO_ERR_LIMIT,
                     faro_aggregator_create(ctx, 0, 65537, count_items, NULL, NULL, &aggregator),
                     "memory_limit", "65536");
        ASSERT_FAILS(FARO_ERR_INVALID,
                     faro_aggregator_create(ctx, 0, 8, NULL, NULL, NULL, &aggregator), "on_items");
        ASSERT_FAILS(FARO_ERR_INVALID,
                     faro_aggregator_create(ctx, 0, 8, count_items, NULL, &unsized, &aggregator),
                     "FARO_AGGREGATOR_OPTIONS_INIT");
        ASSERT_STATUS(FARO_ERR_INVALID,
                      faro_aggregator_create(NULL, 0, 8, count_items, NULL, NULL, &aggregator));
        ASSERT_STATUS(FARO_ERR_INVALID,
                      faro_aggregator_create(ctx, 0, 8, count_items, NULL, NULL, NULL));
    }
    ASSERT(aggregator == NULL);
    ASSERT_OK(traffic_complete(
        ctx, &(traffic_plan_t){.item_size = 65536, .max_items = 20, .max_push = 3, .echo = 1}, 2));
}

SERIAL_TEST(a_null_aggregator_is_refused_or_ignored)
{
    ASSERT_FAILS(FARO_ERR_INVALID, faro_aggregator_push(NULL, NULL, NULL, 0), "NULL");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_aggregator_end_round(NULL, NULL), "NULL");
    ASSERT_OK(faro_aggregator_destroy(NULL));
}

RANK_TEST_AS(an_id_that_is_in_use_is_refused, .ranks = "2")
{
    const traffic_plan_t plan = traffic_random_plan(0);
    traffic_t traffic;
    faro_aggregator_t *second;
    faro_shuffler_t *shuffler;
    ASSERT_OK(traffic_create(ctx, 5, &plan, &traffic));
    ASSERT_STATUS(FARO_ERR_EXISTS,
                  faro_aggregator_create(ctx, 5, 8, count_items, NULL, NULL, &second));
    ASSERT_STATUS(FARO_ERR_EXISTS, faro_shuffler_create(ctx, 5, 1, NULL, &shuffler));
    ASSERT_OK(traffic_run(&traffic, 1));
    ASSERT_OK(faro_aggregator_destroy(traffic.aggregator));
}

RANK_TEST_AS(a_bad_rank_anywhere_in_a_push_refuses_all_of_it, .ranks = "1 3")
{
    enum { COUNT = 71 };
    const int bad[] = {-1, faro_size(ctx), INT_MAX, INT_MIN, 256, 65536};
    const uint64_t items[COUNT] = {0};
    traffic_t traffic;
    ASSERT_OK(traffic_create(
        ctx, 0, &(traffic_plan_t){.item_size = 8, .max_items = 100, .max_push = 100}, &traffic));
    for (size_t i = 0; i < COUNT * FARO_ARRAY_SIZE(bad); i++) {
        int ranks[COUNT] = {0};
        ranks[i % COUNT] = bad[i / COUNT];
        char words[64];
        (void)snprintf(words, sizeof words, "item %zu is for rank %d,", i % COUNT, bad[i / COUNT]);
        ASSERT_FAILS(FARO_ERR_INVALID,
                     faro_aggregator_push(traffic.aggregator, items, ranks, COUNT), words);
    }
    ASSERT_FAILS(FARO_ERR_INVALID, faro_aggregator_push(traffic.aggregator, NULL, bad, 1), "NULL");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_aggregator_push(traffic.aggregator, items, NULL, 1),
                 "NULL");
    ASSERT_OK(traffic_run(&traffic, 2));
    ASSERT_OK(faro_aggregator_destroy(traffic.aggregator));
}

static faro_status_t try_everything(int source, const void *items, size_t count, void *arg)
{
    traffic_t *traffic = arg;
    ASSERT_FAILS(FARO_ERR_STATE, faro_aggregator_end_round(traffic->aggregator, NULL), "on_items");
    ASSERT_FAILS(FARO_ERR_STATE, faro_aggregator_destroy(traffic->aggregator), "on_items");
    ASSERT_FAILS(FARO_ERR_STATE, faro_finalize(traffic->ctx), "callback");
    ASSERT_STATUS(FARO_ERR_INVALID,
                  faro_aggregator_push(traffic->aggregator, items, &(int){-1}, 1));
    traffic->received[source] += count;
    return FARO_OK;
}

RANK_TEST_AS(on_items_can_end_neither_the_round_nor_the_aggregator_nor_the_context, .ranks = "2")
{
    traffic_t traffic = {.ctx = ctx};
    uint64_t total;
    ASSERT_OK(
        faro_aggregator_create(ctx, 0, 1, try_everything, &traffic, NULL, &traffic.aggregator));
    ASSERT_OK(faro_aggregator_push(traffic.aggregator, "ab", (int[]){0, 1}, 2));
    ASSERT_OK(faro_aggregator_end_round(traffic.aggregator, &total));
    ASSERT(total == 4 && traffic.received[0] == 1 && traffic.received[1] == 1);
    ASSERT_OK(faro_aggregator_end_round(traffic.aggregator, &total));
    ck_assert_uint_eq(total, 0);
    ASSERT_OK(faro_aggregator_destroy(traffic.aggregator));
}

/* Every item arrives once, in order and in its round, by whichever way it goes. */
#include "tests/mca/comm/chaos/run.h"
#include "tests/shuffler/aggregator/traffic.h"

static void run_random_plans(faro_context_t *ctx, void *arg)
{
    (void)arg;
    for (uint64_t salt = 0; salt < 12; salt++) {
        const traffic_plan_t plan = traffic_random_plan(salt);
        ASSERT_OK(traffic_complete(ctx, &plan, 3));
    }
}

RANK_TEST(random_traffic_arrives_whole)
{
    run_random_plans(ctx, NULL);
}

RANK_TEST_AS(random_traffic_arrives_whole_with_no_shared_memory_or_progress_thread, .ranks = "3",
             SETTINGS({"mpe", "tag"}, {"progress_thread", "0"}, {"mpe_base_credits", "2"}))
{
    run_random_plans(ctx, NULL);
}

RANK_TEST_AS(random_traffic_arrives_whole_in_the_least_memory, .engines = "self", .ranks = "1 4",
             SETTINGS({"memory_limit", "64K"}))
{
    run_random_plans(ctx, NULL);
}

JOB_TEST_AS(random_traffic_arrives_whole_through_delays_and_refusals, .ranks = "3")
{
    const char *const filters[] = {"tag", "shm,tag"};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(filters); i++) {
        test_run_chaos(SETTING_LIST({"mpe", filters[i]}, {"comm_chaos_delay", "200"},
                                    {"comm_chaos_again", "100"}, {"mpe_tag_eager_size", "500"}),
                       run_random_plans, NULL);
    }
}

RANK_TEST_AS(blocks_of_the_default_size_and_items_larger_than_those_arrive, .ranks = "3")
{
    ASSERT_OK(traffic_complete(
        ctx, &(traffic_plan_t){.item_size = 8, .max_items = 100000, .max_push = 5000}, 2));
    ASSERT_OK(traffic_complete(
        ctx, &(traffic_plan_t){.item_size = 300001, .max_items = 5, .max_push = 3, .echo = 2}, 2));
}

/* With blocks of one count, the counts of a round's end take several records. */
RANK_TEST_AS(rounds_end_on_many_ranks, .engines = "self", .ranks = "7 8 19")
{
    const traffic_plan_t plan = {
        .item_size = 8, .max_items = 3, .max_push = 10, .max_block_size = 1, .echo = 2};
    ASSERT_OK(traffic_complete(ctx, &plan, 5));
}

RANK_TEST_AS(many_small_rounds_keep_their_items_apart, .ranks = "2 3")
{
    ASSERT_OK(traffic_complete(
        ctx, &(traffic_plan_t){.item_size = 8, .max_items = 2, .max_push = 4, .echo = 2}, 200));
}

static faro_status_t pass_on(int source, const void *items, size_t count, void *arg)
{
    const traffic_t *traffic = arg;
    const uint32_t hops = *(const uint32_t *)items - 1;
    const int next = (faro_rank(traffic->ctx) + 1) % faro_size(traffic->ctx);
    ASSERT(count == 1 && (source + 1) % faro_size(traffic->ctx) == faro_rank(traffic->ctx));
    return faro_aggregator_push(traffic->aggregator, &hops, &next, hops > 0 ? 1 : 0);
}

RANK_TEST(a_search_runs_until_the_total_is_0)
{
    traffic_t traffic = {.ctx = ctx};
    const uint32_t hops = 9;
    const int next = (faro_rank(ctx) + 1) % faro_size(ctx);
    ASSERT_OK(
        faro_aggregator_create(ctx, 0, sizeof hops, pass_on, &traffic, NULL, &traffic.aggregator));
    ASSERT_OK(faro_aggregator_push(traffic.aggregator, &hops, &next, 1));
    for (uint32_t round = 0; round <= hops; round++) {
        uint64_t total;
        ASSERT_OK(faro_aggregator_end_round(traffic.aggregator, &total));
        ck_assert_uint_eq(total, round < hops ? (uint64_t)faro_size(ctx) : 0);
    }
    ASSERT_OK(faro_aggregator_destroy(traffic.aggregator));
}

RANK_TEST_AS(ranks_may_push_into_two_aggregators_in_opposite_orders, .ranks = "2 3")
{
    const traffic_plan_t plan = {
        .item_size = 8, .max_items = 20000, .max_push = 500, .max_block_size = 512};
    traffic_t both[2];
    ASSERT_OK(traffic_create(ctx, 1, &plan, &both[0]));
    ASSERT_OK(traffic_create(ctx, 2, &plan, &both[1]));
    for (int round = 0; round < 2; round++) {
        ASSERT_OK(traffic_push(&both[faro_rank(ctx) % 2]));
        ASSERT_OK(traffic_push(&both[1 - faro_rank(ctx) % 2]));
        ASSERT_OK(faro_barrier(ctx));
        ASSERT_OK(traffic_end_round(&both[0]));
        ASSERT_OK(traffic_end_round(&both[1]));
    }
    ASSERT_OK(faro_aggregator_destroy(both[0].aggregator));
    ASSERT_OK(faro_aggregator_destroy(both[1].aggregator));
}

/* What rank 1 leaves unfetched of the others is more than the window and its reserve. */
RANK_TEST_AS(aggregators_that_a_rank_is_not_using_stop_no_other_channel, .ranks = "2",
             SETTINGS({"mpe", "tag"}, {"mpe_tag_eager_size", "1"}, {"mpe_base_window", "1M"}))
{
    enum { AGGREGATORS = 4, ITEM_SIZE = 512 << 10, ITEMS = 3 };
    static const char items[ITEMS][ITEM_SIZE];
    const faro_aggregator_options_t options = {sizeof options, .max_block_size = ITEM_SIZE};
    faro_aggregator_t *aggregators[AGGREGATORS];
    uint64_t count = 0;
    for (uint32_t id = 0; id < AGGREGATORS; id++) {
        ASSERT_OK(faro_aggregator_create(ctx, id, ITEM_SIZE, count_items, &count, &options,
                                         &aggregators[id]));
        ASSERT_OK(faro_aggregator_end_round(aggregators[id], NULL));
    }
    ASSERT_OK(faro_barrier(ctx));
    for (int id = 0; id < AGGREGATORS && faro_rank(ctx) == 0; id++) {
        ASSERT_OK(faro_aggregator_push(aggregators[id], items, (int[ITEMS]){1, 1, 1}, ITEMS));
    }

    faro_shuffler_t *shuffler;
    ASSERT_OK(faro_shuffler_create(ctx, AGGREGATORS, 2, NULL, &shuffler));
    ASSERT_OK(faro_shuffler_insert(shuffler, 1, NULL, 0, items, 100));
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));
    ASSERT_OK(faro_shuffler_destroy(shuffler));

    for (int id = AGGREGATORS - 1; id >= 0; id--) {
        ASSERT_OK(faro_aggregator_end_round(aggregators[id], NULL));
        ASSERT_OK(faro_aggregator_destroy(aggregators[id]));
    }
    ck_assert_uint_eq(count, faro_rank(ctx) == 1 ? AGGREGATORS * ITEMS : 0);
}

RANK_TEST_AS(a_push_of_nothing_delivers_full_blocks_before_the_round_ends, .ranks = "2")
{
    faro_aggregator_options_t options = FARO_AGGREGATOR_OPTIONS_INIT;
    options.max_block_size = 16;
    uint64_t count = 0;
    faro_aggregator_t *aggregator;
    ASSERT_OK(faro_aggregator_create(ctx, 0, 16, count_items, &count, &options, &aggregator));
    const int peer = 1 - faro_rank(ctx);
    ASSERT_OK(faro_aggregator_push(aggregator, (char[32]){0}, (int[]){peer, peer}, 2));
    while (count == 0) {
        ASSERT_OK(faro_aggregator_push(aggregator, NULL, NULL, 0));
        test_sleep_ms(1);
    }
    ASSERT_OK(faro_aggregator_end_round(aggregator, NULL));
    ck_assert_uint_eq(count, 2);
    ASSERT_OK(faro_aggregator_destroy(aggregator));
}

/* Returns how many items this rank read in place. */
static uint64_t run_counted(faro_context_t *ctx)
{
    enum { ROUNDS = 20, ITEMS = 100 };
    const uint64_t items[ITEMS] = {0};
    int ranks[ITEMS];
    for (int i = 0; i < ITEMS; i++) {
        ranks[i] = 1 - faro_rank(ctx);
    }
    uint64_t count = 0;
    faro_aggregator_t *aggregator;
    ASSERT_OK(
        faro_aggregator_create(ctx, 0, sizeof *items, count_items, &count, NULL, &aggregator));
    for (int round = 0; round < ROUNDS; round++) {
        ASSERT_OK(faro_aggregator_push(aggregator, items, ranks, ITEMS));
        ASSERT_OK(faro_aggregator_end_round(aggregator, NULL));
    }
    ASSERT_OK(faro_aggregator_destroy(aggregator));

    faro_statistics_t *statistics;
    ASSERT_OK(faro_context_statistics(ctx, &statistics));
    faro_traffic_t sent;
    faro_traffic_t in_place;
    ASSERT_OK(faro_statistics_traffic(statistics, FARO_SENT, FARO_ALL, FARO_ALL, &sent));
    ASSERT_OK(faro_statistics_traffic(statistics, FARO_RECEIVED, FARO_ALL, FARO_PATH_IN_PLACE,
                                      &in_place));
    faro_statistics_free(statistics);
    ck_assert_uint_eq(sent.messages, (uint64_t)ROUNDS * ITEMS);
    return in_place.messages;
}

RANK_TEST_AS(ranks_of_a_host_come_to_read_items_in_place, .ranks = "2",
             SETTINGS({"statistics_collect", "1"}, {"mpe", "shm,tag"}))
{
    ck_assert_uint_ge(run_counted(ctx), 1500);
}

RANK_TEST_AS(without_mpe_shm_no_memory_is_shared, .ranks = "2",
             SETTINGS({"statistics_collect", "1"}, {"mpe", "tag"}))
{
    ck_assert_uint_eq(run_counted(ctx), 0);
}

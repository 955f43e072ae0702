/* Every message arrives once and in order, whatever its size and however it travels. */
#include "tests/shuffler/workload.h"

RANK_TEST(a_shuffle_with_no_inserts_finishes_empty)
{
    ASSERT_OK(workload_run(ctx, &(workload_t){.partitions = 7}));
}

RANK_TEST_AS(ranks_that_own_nothing_still_send_and_finish, .min_ranks = 2)
{
    workload_t workload = workload_small(1);
    workload.partitions = 1;
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    ck_assert_uint_eq(faro_shuffler_local_partitions(shuffler, NULL), faro_rank(ctx) == 0);
    ASSERT_OK(workload_complete(ctx, &workload, shuffler));
}

RANK_TEST(messages_arrive_with_empty_metadata_payload_or_both)
{
    for (uint32_t parts = 0; parts < 4; parts++) {
        test_note("with parts %u", parts);
        const workload_t workload = {.partitions = 6,
                                     .messages = 2000,
                                     .max_metadata = parts & 1 ? 2 : 0,
                                     .max_payload = parts & 2 ? 2 : 0};
        ASSERT_OK(workload_run(ctx, &workload));
    }
}

static bool tiny_and_huge(const workload_t *workload, plan_t *plan)
{
    plan->partition = (plan->index / 4 + (uint32_t)plan->source + 1) % workload->partitions;
    plan->payload_size = plan->index % 2 == 0 ? 8 : 8 * FARO_MIB;
    return true;
}

RANK_TEST(messages_of_8_bytes_and_8_mib_keep_their_order)
{
    const workload_t workload = {
        .partitions = 5, .messages = 7, .max_metadata = 9, .shape = tiny_and_huge};
    ASSERT_OK(workload_run(ctx, &workload));
}

/* Powers of two are where blocks fill, alignment changes and protocols switch. */
static bool around_powers_of_two(const workload_t *workload, plan_t *plan)
{
    const size_t size = ((size_t)1 << plan->index / 3) + plan->index % 3 - 1;
    *(workload->id == 0 ? &plan->payload_size : &plan->metadata_size) = size;
    return true;
}

RANK_TEST_AS(payloads_and_metadata_of_every_magnitude_arrive, .ranks = "1 3")
{
    for (uint32_t id = 0; id < 2; id++) {
        const workload_t workload = {.id = id,
                                     .partitions = 4,
                                     .messages = 3 * 21,
                                     .max_metadata = 70,
                                     .max_payload = 70,
                                     .shape = around_powers_of_two};
        ASSERT_OK(workload_run(ctx, &workload));
    }
}

static void shuffle_many_blocks(faro_context_t *ctx)
{
    const workload_t workload = {
        .partitions = 23, .messages = 1000, .max_metadata = 40, .max_payload = 5000};
    ASSERT_OK(workload_run(ctx, &workload));
}

RANK_TEST(many_blocks_read_back_by_source_then_commit_order)
{
    shuffle_many_blocks(ctx);
}

RANK_TEST_AS(order_holds_when_every_chunk_is_fetched, .ranks = "3",
             SETTINGS({"mpe", "tag"}, {"shuffler_block_size", "16K"}, {"mpe_tag_eager_size", "1"}))
{
    shuffle_many_blocks(ctx);
}

RANK_TEST_AS(order_holds_when_small_chunks_overtake_large_ones, .ranks = "3",
             SETTINGS({"mpe", "tag"}, {"shuffler_block_size", "4K"}, {"mpe_tag_eager_size", "3K"}))
{
    shuffle_many_blocks(ctx);
}

RANK_TEST_AS(one_credit_is_enough, .ranks = "3",
             SETTINGS({"mpe_base_credits", "1"}, {"shuffler_block_size", "16K"}))
{
    shuffle_many_blocks(ctx);
}

RANK_TEST_AS(checksums_change_no_result, .ranks = "3", SETTINGS({"checksum", "1"}))
{
    shuffle_many_blocks(ctx);
}

RANK_TEST_WITH(a_shuffle_needs_no_progress_thread, {"progress_thread", "0"})
{
    shuffle_many_blocks(ctx);
}

static int last_rank_first(uint32_t partition, uint32_t num_partitions, int num_ranks, void *arg)
{
    (void)num_partitions, (void)arg;
    return num_ranks - 1 - (int)(partition / 3 % (uint32_t)num_ranks);
}

RANK_TEST(partitions_go_where_the_owner_function_says)
{
    workload_t workload = workload_small(1);
    workload.owner = faro_owner_contiguous;
    ASSERT_OK(workload_run(ctx, &workload));
    workload.owner = last_rank_first;
    ASSERT_OK(workload_run(ctx, &workload));
}

RANK_TEST_AS(thousands_of_partitions_share_chunks, .ranks = "1 3")
{
    const workload_t workload = {
        .partitions = 5000, .messages = 20000, .max_metadata = 8, .max_payload = 100};
    ASSERT_OK(workload_run(ctx, &workload));
}

static bool to_a_few_neighbours(const workload_t *workload, plan_t *plan)
{
    plan->partition =
        (uint32_t)(plan->key % 12) + (plan->key % 5 == 0) * (workload->partitions / 2);
    return true;
}

/* A table of one lane's partitions would be larger than the limit. */
RANK_TEST_AS(partitions_may_far_outnumber_the_bytes_of_the_limit, .engines = "self", .ranks = "1 2",
             SETTINGS({"memory_limit", "64K"}))
{
    const workload_t workload = {.partitions = 1100000,
                                 .messages = 2000,
                                 .max_metadata = 4,
                                 .max_payload = 16,
                                 .shape = to_a_few_neighbours};
    ASSERT_OK(workload_run(ctx, &workload));
}

/* The largest records that 64K admits, with and without an aligned payload. */
static bool as_large_as_the_limit(const workload_t *workload, plan_t *plan)
{
    const size_t limit = 64 * FARO_KIB;
    plan->partition = 0;
    plan->payload_size = workload->max_payload;
    plan->metadata_size = limit - plan->payload_size - 15; /* a word, and 7 bytes of padding */
    return plan->source == 1;
}

RANK_TEST_AS(a_message_whose_record_is_as_large_as_the_limit_can_be_read, .ranks = "2",
             SETTINGS({"memory_limit", "64K"}))
{
    const size_t payload_sizes[] = {0, 48, 4096, 64 * FARO_KIB - 64};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(payload_sizes); i++) {
        const workload_t workload = {.partitions = 1,
                                     .messages = 1,
                                     .max_payload = payload_sizes[i],
                                     .shape = as_large_as_the_limit};
        test_note("with a payload of %zu bytes", payload_sizes[i]);
        ASSERT_OK(workload_run(ctx, &workload));
    }
}

RANK_TEST_AS(eight_ranks_finish, .ranks = "8")
{
    shuffle_many_blocks(ctx);
}

static bool one_large_message_to_first(const workload_t *workload, plan_t *plan)
{
    return workload_all_to_first(workload, plan) && plan->source != 0;
}

static void send_last_and_leave(faro_context_t *ctx, void *arg)
{
    const uint32_t round = *(const uint32_t *)arg;
    const workload_t workload = {.partitions = 1,
                                 .messages = 1,
                                 .max_payload = 2 * FARO_MIB,
                                 .shape = one_large_message_to_first,
                                 .salt = round};
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    ASSERT_OK(workload_insert(ctx, &workload, shuffler));

    /* The receiver dawdles before it waits, before it reads, or before it finalizes. */
    const bool slow = faro_rank(ctx) == 0;
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    test_sleep_ms(slow && round % 3 == 0 ? 10 : 0);
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));
    test_sleep_ms(slow && round % 3 == 1 ? 10 : 0);
    ASSERT_OK(workload_verify(ctx, &workload, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    test_sleep_ms(slow && round % 3 == 2 ? 10 : 0);
}

JOB_TEST_AS(a_last_large_send_reaches_a_rank_that_is_slow_to_finalize, .min_ranks = 2)
{
    for (uint32_t round = 0; round < 12; round++) {
        test_note("in round %u", round);
        test_run_ranks(SETTING_LIST({"progress_thread", round % 2 ? "1" : "0"}),
                       send_last_and_leave, &round);
    }
}

/* Collectives of more data than the memory limit. */
#include "tests/mca/comm/base/support.h"

#define PART_SIZE (100 * FARO_MIB)
#define PROMISE ((32 + 64) * FARO_MIB)
/* Each has a process of its own, so that the peak is its own too. */
#define PEAK_TEST(sentence)                                                                        \
    RANK_TEST_AS(sentence, .ranks = "2", .alone = true, SETTINGS({"memory_limit", "32M"}))

static uint64_t *numbers_from(uint64_t first, size_t count)
{
    uint64_t *numbers = malloc(count * sizeof *numbers);
    ASSERT(numbers != NULL);
    for (size_t i = 0; i < count; i++) {
        numbers[i] = first + i;
    }
    return numbers;
}

static size_t peak_between_barriers(faro_context_t *ctx)
{
    ASSERT_OK(faro_barrier(ctx));
    const size_t peak = test_process_size("VmHWM:");
    ASSERT_OK(faro_barrier(ctx));
    return peak;
}

/* Ranks that are threads share one peak. */
static void expect_promise_kept(faro_context_t *ctx, size_t before, size_t result_size)
{
    const size_t growth = peak_between_barriers(ctx) - before;
    if (test_sanitized()) {
        SKIP("the data was right, but a sanitizer adds to resident memory");
    }
    ck_assert_uint_le(growth, (size_t)test_local_ranks() * (result_size + PROMISE));
}

PEAK_TEST(a_large_allgather_keeps_the_memory_promise)
{
    const size_t count = PART_SIZE / sizeof(uint64_t);
    uint64_t *mine = numbers_from((size_t)faro_rank(ctx) * count, count);
    const size_t before = peak_between_barriers(ctx);
    faro_gathered_t *all = NULL;
    ASSERT_OK(faro_comm_allgather(faro_comm_engine(ctx), mine, PART_SIZE, &all));
    for (size_t i = 0; i < 2 * count; i++) {
        ASSERT(((const uint64_t *)all->data)[i] == i);
    }
    faro_gathered_free(all);
    free(mine);
    expect_promise_kept(ctx, before, 2 * PART_SIZE);
}

PEAK_TEST(a_large_allreduce_keeps_the_memory_promise)
{
    const size_t count = PART_SIZE / sizeof(uint64_t) + 3;
    uint64_t *sums = numbers_from((uint64_t)faro_rank(ctx), count);
    const size_t before = peak_between_barriers(ctx);
    ASSERT_OK(faro_comm_allreduce(faro_comm_engine(ctx), sums, sums, count, FARO_UINT64,
                                  FARO_REDUCE_SUM));
    for (size_t i = 0; i < count; i++) {
        ASSERT(sums[i] == 2 * i + 1);
    }
    free(sums);
    expect_promise_kept(ctx, before, 0);
}

RANK_TEST(an_allgather_mixes_large_parts_with_small_and_empty_ones)
{
    check_allgather(faro_comm_engine(ctx), 400 * FARO_KIB + 1);
    check_allgather(faro_comm_engine(ctx), 2 * FARO_MIB + 1);
}

RANK_TEST(large_collectives_copy_their_input_and_may_overlap)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    const size_t count = 3 * FARO_MIB / sizeof(uint64_t);
    const size_t size = (size_t)faro_size(ctx);
    uint64_t *input = numbers_from((size_t)faro_rank(ctx) * count, count);
    uint64_t *most = numbers_from(0, count);
    faro_gathered_t *all = NULL;
    int completed = 0;
    ASSERT_OK(
        engine->allgather(engine, input, count * sizeof *input, &all, count_success, &completed));
    ASSERT_OK(engine->allreduce(engine, input, most, count, FARO_UINT64, FARO_REDUCE_MAX,
                                count_success, &completed));
    explicit_bzero(input, count * sizeof *input);
    await(engine, &completed, 2);
    for (size_t i = 0; i < size * count; i++) {
        ASSERT(((const uint64_t *)all->data)[i] == i);
    }
    ck_assert_mem_eq(most, (const uint64_t *)all->data + (size - 1) * count, count * sizeof *most);
    faro_gathered_free(all);
    free(most);
    free(input);
}

/* Rank 1 cannot send its part, while other ranks are reading each other's. */
static void check_failed_allgather(faro_context_t *ctx, void *arg)
{
    (void)arg;
    unsigned char *mine = pattern(0, 3 * FARO_MIB);
    faro_gathered_t *all = NULL;
    ASSERT(test_is_harm(faro_comm_allgather(faro_comm_engine(ctx), mine, 3 * FARO_MIB, &all)));
    ASSERT(all == NULL);
    free(mine);
    ASSERT(test_is_harm(faro_finalize(ctx)));
}

JOB_TEST_AS(a_loss_in_a_large_allgather_fails_it_on_every_rank, .engines = "self", .ranks = "2 3")
{
    test_run_finalizing_chaos(SETTING_LIST({"comm_chaos_fail", "1000"}, {"comm_chaos_rank", "1"},
                                           {"comm_chaos_min_data", "1M"}),
                              check_failed_allgather, NULL);
}

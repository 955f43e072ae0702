/* The memory limit holds however a program writes: with many writers, threads, shufflers or
 * flushes. `faro_bench writers` has the times. */
#include "tests/shuffler/crowd.h"

#include <faro/bootstrap.h>

#include <sys/resource.h>

#define ALLOWANCE (64 * FARO_MIB)
#define PROMISE_TEST(sentence, limit)                                                              \
    RANK_TEST_AS(sentence, .engines = "self", .ranks = "1", SETTINGS({"memory_limit", limit}))

/* Messages of about 100 bytes to 256 partitions, `mib` in all, or an eighth where memory is not
 * measured anyway. */
static crowd_t crowd_of(size_t mib, uint32_t shufflers, uint32_t writers)
{
    const size_t messages = mib * FARO_MIB / (test_sanitized() ? 800 : 100);
    return (crowd_t){.workload = {.partitions = 256,
                                  .writers = writers,
                                  .messages = (uint32_t)(messages / shufflers / writers),
                                  .max_payload = 184},
                     .shufflers = shufflers,
                     .turn = 100};
}

/* Ranks that are threads share one peak. */
static void expect_promise(faro_context_t *ctx, const crowd_t *crowd, size_t most_used)
{
    const size_t before = test_reset_peak();
    ASSERT_OK(faro_barrier(ctx));
    ASSERT_OK(crowd_run(ctx, crowd));
    ASSERT_OK(faro_barrier(ctx));
    if (before == 0) {
        SKIP("the data was right, but resident memory cannot be measured here");
    }
    const size_t limit = faro_memory_limit(faro_buffer_manager(ctx), FARO_MEMORY_HOST);
    const size_t writers = faro_max(crowd->shufflers, 1) * crowd->workload.writers;
    const size_t tables = writers * (FARO_KIB + sizeof(uint32_t) * crowd->workload.partitions);
    const size_t bound = (size_t)test_local_ranks() * (faro_min(limit, most_used) + tables);
    const size_t growth = test_process_size("VmHWM:") - before;
    ASSERT_MSG(growth <= bound + ALLOWANCE, "the peak grew by %zu MiB, and may grow by %zu",
               growth / FARO_MIB, (bound + ALLOWANCE) / FARO_MIB);
}

PROMISE_TEST(the_limit_holds_with_200_writers_that_never_flush, "256M")
{
    const crowd_t crowd = crowd_of(618, 1, 200);
    expect_promise(ctx, &crowd, SIZE_MAX);
}

PROMISE_TEST(the_limit_holds_with_32_threads_at_work, "64M")
{
    crowd_t crowd = crowd_of(494, 1, 32);
    crowd.threads = 32;
    expect_promise(ctx, &crowd, SIZE_MAX);
}

PROMISE_TEST(the_limit_holds_with_300_shufflers_at_once, "256M")
{
    const crowd_t crowd = crowd_of(618, 300, 1);
    expect_promise(ctx, &crowd, SIZE_MAX);
}

PROMISE_TEST(the_limit_holds_with_700_shufflers_that_have_little, "64M")
{
    const crowd_t crowd = crowd_of(11, 700, 1);
    expect_promise(ctx, &crowd, SIZE_MAX);
}

PROMISE_TEST(the_limit_holds_with_1000_threads_that_come_and_go, "64M")
{
    crowd_t crowd = crowd_of(15, 1, 1000);
    crowd.is_short_lived = true;
    expect_promise(ctx, &crowd, SIZE_MAX);
}

PROMISE_TEST(frequent_flushes_to_100000_partitions_cost_little_more_than_their_data, "0")
{
    crowd_t crowd = crowd_of(95, 1, 1);
    crowd.workload.partitions = 100000;
    crowd.workload.max_payload = 16;
    crowd.flush_every = 1000;
    expect_promise(ctx, &crowd, 32 * FARO_MIB);
}

PROMISE_TEST(fifty_thousand_writers_cost_little_more_than_their_data, "0")
{
    const crowd_t crowd = crowd_of(40, 1, 50000);
    expect_promise(ctx, &crowd, 96 * FARO_MIB);
}

RANK_TEST_AS(the_limit_holds_with_a_mixture_of_all_of_these, .ranks = "2",
             SETTINGS({"memory_limit", "8M"}))
{
    crowd_t crowd = crowd_of(120, 20, 50);
    crowd.workload.partitions = 3000;
    crowd.threads = 4;
    crowd.flush_every = 37;
    crowd.keep_every = 1000;
    expect_promise(ctx, &crowd, SIZE_MAX);
}

/* Spills are merged, and the merged ones again. */
RANK_TEST_AS(a_thousand_times_the_limit_reads_back_in_order, .engines = "self", .ranks = "1 2",
             SETTINGS({"memory_limit", "64K"}))
{
    crowd_t crowd = crowd_of(64 / (size_t)faro_size(ctx), 1, 7);
    crowd.workload.max_payload = 1000;
    crowd.workload.messages /= 5;
    crowd.is_backwards = faro_size(ctx) == 2;
    expect_promise(ctx, &crowd, SIZE_MAX);
}

RANK_TEST_AS(ten_times_the_limit_can_be_broadcast, .ranks = "3", SETTINGS({"memory_limit", "16M"}))
{
    const crowd_t crowd = {.workload = {.partitions = 2,
                                        .writers = 1,
                                        .messages = test_sanitized() ? 2000 : 160 * 256 / 3,
                                        .max_payload = 8 * FARO_KIB,
                                        .owner = faro_owner_all}};
    expect_promise(ctx, &crowd, SIZE_MAX);
}

static void shuffle_past_the_address_space(faro_context_t *ctx, void *arg)
{
    (void)arg;
    const crowd_t crowd = {
        .workload = {.partitions = 256, .messages = 384 * 1024, .max_payload = 8 * FARO_KIB}};
    ASSERT_OK(crowd_run(ctx, &crowd));
}

/* The test has its process to itself. */
SERIAL_TEST(data_that_the_process_cannot_map_spills_by_default)
{
    if (test_sanitized()) {
        SKIP("a sanitizer needs terabytes of address space");
    }
    const struct rlimit limit = {1000000 * FARO_KIB, 1000000 * FARO_KIB};
    ASSERT(setrlimit(RLIMIT_AS, &limit) == 0);
    test_run_ranks(NULL, shuffle_past_the_address_space, NULL);
}

static void shuffle_large_and_small(faro_context_t *ctx, void *arg)
{
    (void)arg;
    const crowd_t crowds[] = {
        {.workload = {.partitions = 2, .messages = 40, .max_payload = 900000}},
        {.workload = {.partitions = 2, .messages = 40000, .max_payload = 1000}}};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(crowds); i++) {
        ASSERT_OK(crowd_run(ctx, &crowds[i]));
    }
    if (faro_rank(ctx) == 1) {
        ck_assert_uint_le(faro_memory_peak(faro_buffer_manager(ctx), FARO_MEMORY_HOST),
                          3 * FARO_MIB);
    }
}

JOB_TEST_AS(a_rank_with_a_large_limit_sizes_its_chunks_for_one_with_a_small_limit,
            .engines = "mpi ucx", .ranks = "2")
{
    faro_launcher_t launcher;
    ASSERT(faro_launcher_detect(&launcher));
    test_run_ranks(SETTING_LIST({"memory_limit", launcher.rank == 1 ? "1M" : "1G"}),
                   shuffle_large_and_small, NULL);
}

/* Shuffles that overlap in time, and threads that share a shuffler. */
#include "tests/shuffler/workload.h"

#include <stdatomic.h>

RANK_TEST(hundreds_of_shuffles_reuse_one_id_while_a_rank_lags)
{
    for (uint32_t round = 0; round < 200; round++) {
        const workload_t workload = {.id = 9,
                                     .partitions = 3 + round % 5,
                                     .messages = round % 4 * 5,
                                     .max_metadata = 12,
                                     .max_payload = round % 10 == 1 ? 100000 : 100,
                                     .salt = round};
        const bool lags = faro_rank(ctx) == faro_size(ctx) - 1;
        test_sleep_ms(lags && round % 20 == 0 ? 3 : 0);
        faro_shuffler_t *shuffler = workload_shuffled(ctx, &workload);
        /* The others' next use of the id arrives while this one is alive. */
        test_sleep_ms(lags && round % 20 == 10 ? 3 : 0);
        ASSERT_OK(workload_verify(ctx, &workload, shuffler));
        ASSERT_OK(faro_shuffler_destroy(shuffler));
    }
}

RANK_TEST(many_shufflers_run_at_once_in_any_order)
{
    enum { COUNT = 12 };
    workload_t workloads[COUNT];
    faro_shuffler_t *shufflers[COUNT];
    for (uint32_t step = 0; step < COUNT; step++) {
        const uint32_t i = (step + 5 * (uint32_t)faro_rank(ctx)) % COUNT;
        workloads[i] = workload_small(UINT32_MAX - i * 1000003);
        shufflers[i] = workload_create(ctx, &workloads[i]);
        ASSERT_OK(workload_insert(ctx, &workloads[i], shufflers[i]));
    }
    for (int step = COUNT; step > 0; step--) {
        ASSERT_OK(faro_shuffler_insert_finished(shufflers[(step + faro_rank(ctx)) % COUNT]));
    }
    for (int i = 0; i < COUNT; i++) {
        ASSERT_OK(faro_shuffler_wait(shufflers[i], FARO_FOREVER));
        ASSERT_OK(workload_verify(ctx, &workloads[i], shufflers[i]));
        ASSERT_OK(faro_shuffler_destroy(shufflers[i]));
    }
}

static void run_own_shuffles(int index, void *ctx)
{
    workload_t workload = workload_small((uint32_t)index);
    for (; workload.salt < 5; workload.salt++) {
        ASSERT_OK(workload_run(ctx, &workload));
    }
}

RANK_TEST(threads_run_shufflers_of_their_own)
{
    test_run_threads(3, run_own_shuffles, ctx);
}

RANK_TEST_WITH(numbered_writers_on_threads_read_back_in_ascending_order,
               {"shuffler_block_size", "16K"})
{
    const workload_t workload = {
        .partitions = 9, .messages = 1000, .max_metadata = 16, .max_payload = 400, .writers = 4};
    ASSERT_OK(workload_run(ctx, &workload));
}

typedef struct shared {
    faro_context_t *ctx;
    workload_t workload;
    faro_shuffler_t *shuffler;
    atomic_int turn;
} shared_t;

static void insert_with_own_writer(int index, void *arg)
{
    shared_t *shared = arg;
    while (atomic_load(&shared->turn) != index) {
        test_sleep_ms(1);
    }
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_thread_writer(shared->shuffler, &writer));
    atomic_fetch_add(&shared->turn, 1);
    ASSERT_OK(
        workload_write(shared->ctx, &shared->workload, (uint32_t)index, shared->shuffler, NULL));
}

RANK_TEST(threads_own_writers_read_back_in_the_order_of_first_use)
{
    shared_t shared = {.ctx = ctx, .workload = workload_small(1)};
    shared.workload.writers = 4;
    shared.shuffler = workload_create(ctx, &shared.workload);
    test_run_threads(4, insert_with_own_writer, &shared);
    ASSERT_OK(workload_finish(shared.shuffler));
    ASSERT_OK(workload_verify(ctx, &shared.workload, shared.shuffler));
    ASSERT_OK(faro_shuffler_destroy(shared.shuffler));
}

static void wait_and_read(int index, void *arg)
{
    shared_t *shared = arg;
    if (index == 0) {
        ASSERT_OK(workload_insert(shared->ctx, &shared->workload, shared->shuffler));
        ASSERT_OK(faro_shuffler_insert_finished(shared->shuffler));
    }
    ASSERT_OK(faro_shuffler_wait(shared->shuffler, FARO_FOREVER));

    const uint32_t *partitions;
    ck_assert_uint_eq(faro_shuffler_local_partitions(shared->shuffler, &partitions), 4);
    faro_reader_t *reader;
    ASSERT_OK(faro_shuffler_extract(shared->shuffler, partitions[index], &reader));
    ASSERT_OK(workload_read(shared->ctx, &shared->workload, partitions[index], reader));
    faro_reader_close(reader);
}

static void wait_and_read_on_threads(faro_context_t *ctx)
{
    shared_t shared = {.ctx = ctx,
                       .workload = {.partitions = 4 * (uint32_t)faro_size(ctx),
                                    .messages = 6000,
                                    .max_payload = 4000}};
    shared.shuffler = workload_create(ctx, &shared.workload);
    test_run_threads(4, wait_and_read, &shared);
    ASSERT_OK(faro_shuffler_destroy(shared.shuffler));
}

RANK_TEST_AS(several_threads_wait_and_read_side_by_side, .ranks = "1 3")
{
    wait_and_read_on_threads(ctx);
}

RANK_TEST_AS(several_threads_wait_and_read_spilled_data_with_no_progress_thread, .ranks = "2",
             SETTINGS({"memory_limit", "4M"}, {"progress_thread", "0"}))
{
    wait_and_read_on_threads(ctx);
}

RANK_TEST_AS(a_flooded_shuffler_holds_up_no_other, .min_ranks = 2,
             SETTINGS({"mpe_base_credits", "2"}, {"shuffler_block_size", "16K"}))
{
    const workload_t flood = {.id = 1,
                              .partitions = 1,
                              .messages = 2000,
                              .max_payload = 1000,
                              .shape = workload_all_to_first};
    const workload_t other = workload_small(2);
    if (faro_rank(ctx) == 0) {
        ASSERT_OK(workload_run(ctx, &other));
        ASSERT_OK(workload_run(ctx, &flood));
        return;
    }
    faro_shuffler_t *shuffler = workload_create(ctx, &flood);
    ASSERT_OK(workload_insert(ctx, &flood, shuffler));
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    ASSERT_OK(workload_run(ctx, &other));
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));
    ASSERT_OK(workload_verify(ctx, &flood, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

/* A shuffle that one rank gives up, or that ranks see differently, ends on every rank. */
#include "tests/mca/comm/chaos/run.h"
#include "tests/shuffler/workload.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static int last_rank(faro_context_t *ctx)
{
    return faro_size(ctx) - 1;
}

static void expect_usable(faro_context_t *ctx, uint32_t id)
{
    workload_t workload = workload_small(id);
    workload.salt = 99;
    ASSERT_OK(workload_run(ctx, &workload));
}

static const workload_t in_many_blocks = {
    .id = 1, .partitions = 10, .messages = 60, .max_payload = 100000};

/* The last rank inserts `messages` and destroys its shuffler. */
static void give_up_after(faro_context_t *ctx, uint32_t messages)
{
    if (faro_rank(ctx) == last_rank(ctx)) {
        workload_t part = in_many_blocks;
        part.messages = messages;
        faro_shuffler_t *shuffler = workload_create(ctx, &part);
        ASSERT_OK(workload_insert(ctx, &part, shuffler));
        ASSERT_OK(faro_shuffler_destroy(shuffler));
    } else {
        ASSERT_FAILS(FARO_ERR_CANCELLED, workload_run(ctx, &in_many_blocks),
                     rank_name(last_rank(ctx)), "destroyed");
    }
    expect_usable(ctx, in_many_blocks.id);
}

static void spill_or_cancel(int index, void *shuffler)
{
    if (index == 0) {
        ASSERT_OK(faro_shuffler_shutdown(shuffler, NULL));
        return;
    }
    for (int i = 0; i < 100; i++) {
        ASSERT_OK(faro_shuffler_spill(shuffler, 1, NULL));
    }
}

/* Rank 1 comes late, so its chunks wait in the outbox. A use after free takes a sanitizer to see.
 */
RANK_TEST_AS(a_shuffle_may_be_cancelled_while_other_threads_spill_it, .ranks = "2")
{
    static const char payload[3000];
    for (uint32_t id = 0; id < 10; id++) {
        if (faro_rank(ctx) == 1) {
            ASSERT_OK(faro_barrier(ctx));
        }
        faro_shuffler_t *shuffler = workload_create(ctx, &(workload_t){.id = id, .partitions = 2});
        if (faro_rank(ctx) == 0) {
            faro_writer_t *writer;
            ASSERT_OK(faro_shuffler_writer(shuffler, 0, &writer));
            for (int i = 0; i < 200; i++) {
                ASSERT_OK(faro_writer_insert(writer, 1, NULL, 0, payload, sizeof payload));
                ASSERT_OK(faro_writer_flush(writer));
            }
            test_run_threads(3, spill_or_cancel, shuffler);
            ASSERT_OK(faro_barrier(ctx));
        }
        ASSERT_STATUS(FARO_ERR_CANCELLED, faro_shuffler_wait(shuffler, FARO_FOREVER));
        ASSERT_OK(faro_shuffler_destroy(shuffler));
    }
}

RANK_TEST(a_shuffler_destroyed_unused_fails_the_other_ranks)
{
    give_up_after(ctx, 0);
}

RANK_TEST(a_shuffler_destroyed_half_filled_fails_the_other_ranks)
{
    give_up_after(ctx, in_many_blocks.messages / 2);
}

RANK_TEST_AS(cancelled_uses_of_an_id_are_kept_for_a_rank_that_comes_late, .ranks = "3")
{
    enum { USES = 20 };
    for (int use = 0; use < USES && faro_rank(ctx) == 0; use++) {
        ASSERT_OK(faro_shuffler_destroy(workload_create(ctx, &in_many_blocks)));
    }
    ASSERT_OK(faro_barrier(ctx));
    for (int use = 0; use < USES && faro_rank(ctx) != 0; use++) {
        ASSERT_FAILS(FARO_ERR_CANCELLED, workload_run(ctx, &in_many_blocks), "rank 0");
    }
    expect_usable(ctx, in_many_blocks.id);
}

RANK_TEST_AS(a_shutdown_gives_every_rank_its_reason_and_spares_other_shuffles, .ranks = "1 4")
{
    const workload_t spared = workload_small(2);
    faro_shuffler_t *other = workload_create(ctx, &spared);
    faro_shuffler_t *shuffler = workload_create(ctx, &in_many_blocks);
    if (faro_rank(ctx) == last_rank(ctx)) {
        ASSERT_OK(faro_shuffler_shutdown(shuffler, "the input ran dry"));
        ASSERT_OK(faro_shuffler_shutdown(shuffler, "a second reason"));
        ASSERT_OK(faro_shuffler_shutdown(shuffler, NULL));
    }
    ASSERT_FAILS(FARO_ERR_CANCELLED, faro_shuffler_wait(shuffler, FARO_FOREVER),
                 rank_name(last_rank(ctx)), "the input ran dry");
    ASSERT(faro_shuffler_finished(shuffler));

    faro_reader_t *reader;
    ASSERT_FAILS(FARO_ERR_CANCELLED, faro_shuffler_insert(shuffler, 0, "m", 1, "p", 1), "ran dry");
    ASSERT_FAILS(FARO_ERR_CANCELLED,
                 faro_shuffler_extract(shuffler, (uint32_t)faro_rank(ctx), &reader), "ran dry");
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ASSERT_OK(workload_complete(ctx, &spared, other));
}

RANK_TEST_AS(a_shutdown_after_the_finish_does_nothing, .ranks = "3")
{
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &in_many_blocks);
    ASSERT_OK(faro_shuffler_shutdown(shuffler, "too late"));
    ASSERT_OK(faro_shuffler_wait(shuffler, 0));
    ASSERT_OK(workload_verify(ctx, &in_many_blocks, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

static void wait_or_shut_down(int index, void *shuffler)
{
    if (index == 0) {
        test_sleep_ms(10);
        ASSERT_OK(faro_shuffler_shutdown(shuffler, NULL));
    }
    ASSERT_STATUS(FARO_ERR_CANCELLED, faro_shuffler_wait(shuffler, FARO_FOREVER));
}

RANK_TEST_AS(a_shutdown_wakes_the_threads_that_wait, .ranks = "1")
{
    faro_shuffler_t *shuffler = workload_create(ctx, &in_many_blocks);
    test_run_threads(3, wait_or_shut_down, shuffler);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_AS(ranks_that_disagree_on_the_partition_count_all_fail, .min_ranks = 2)
{
    for (uint32_t messages = 0; messages <= 100; messages += 100) {
        const workload_t workload = {.id = 1,
                                     .partitions = faro_rank(ctx) == last_rank(ctx) ? 417 : 93,
                                     .messages = messages};
        ASSERT_FAILS(FARO_ERR_MISMATCH, workload_run(ctx, &workload), rank_name(last_rank(ctx)),
                     "417", "93");
    }
    expect_usable(ctx, 1);
}

RANK_TEST_AS(ranks_that_disagree_on_the_owners_all_fail, .ranks = "3")
{
    workload_t workload = workload_small(1);
    workload.owner = faro_rank(ctx) == 1 ? faro_owner_contiguous : faro_owner_round_robin;
    ASSERT_FAILS(FARO_ERR_MISMATCH, workload_run(ctx, &workload), "rank 1", "owner");
    expect_usable(ctx, 1);
}

RANK_TEST_AS(finalizing_cancels_a_shuffle_that_is_still_running, .finalizes = true)
{
    if (faro_rank(ctx) != last_rank(ctx)) {
        ASSERT_FAILS(FARO_ERR_CANCELLED, workload_run(ctx, &in_many_blocks),
                     rank_name(last_rank(ctx)), "finaliz");
        ASSERT_OK(faro_finalize(ctx));
        return;
    }
    ASSERT_OK(workload_insert(ctx, &in_many_blocks, workload_create(ctx, &in_many_blocks)));
    ASSERT_FAILS(FARO_ERR_CANCELLED, faro_finalize(ctx), "finaliz");
}

RANK_TEST_AS(finalizing_cancels_the_shuffles_that_a_rank_never_created, .min_ranks = 2)
{
    expect_usable(ctx, in_many_blocks.id);
    /* The second use is made after the news has come. */
    for (int use = 0; use < 2 && faro_rank(ctx) != 0; use++) {
        ASSERT_FAILS(FARO_ERR_CANCELLED, workload_run(ctx, &in_many_blocks), "rank 0", "finaliz");
    }
}

RANK_TEST_AS(finalizing_frees_finished_shufflers_readers_and_buffers, .ranks = "2")
{
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &in_many_blocks);
    ASSERT_OK(faro_shuffler_spill(shuffler, FARO_MIB, NULL));
    faro_reader_t *reader;
    faro_message_t message;
    faro_buffer_t *buffer;
    ASSERT_OK(faro_shuffler_extract(shuffler, (uint32_t)faro_rank(ctx), &reader));
    ASSERT_OK(faro_reader_next(reader, &message));
    ASSERT_OK(faro_reader_keep(reader, &buffer));
    ASSERT_OK(faro_buffer_allocate(faro_buffer_manager(ctx), FARO_MEMORY_HOST, 100, &buffer));
    /* The harness holds finalize to success, and LeakSanitizer holds it to the rest. */
}

/* A path in rank 0's folder, through which ranks can signal without the library. */
static void agree_on_path(faro_context_t *ctx, char path[PATH_MAX])
{
    faro_gathered_t *folders;
    ASSERT_OK(faro_comm_allgather(faro_comm_engine(ctx), test_directory(),
                                  strlen(test_directory()) + 1, &folders));
    snprintf(path, PATH_MAX, "%s/signal", (const char *)folders->data);
    faro_gathered_free(folders);
}

RANK_TEST_AS(inserting_and_destroying_never_wait_for_a_peer, .ranks = "2",
             SETTINGS({"progress_thread", "0"}))
{
    faro_shuffler_t *shuffler = workload_create(ctx, &in_many_blocks);
    char path[PATH_MAX];
    agree_on_path(ctx, path);
    if (faro_rank(ctx) == 0) {
        ASSERT_OK(workload_insert(ctx, &in_many_blocks, shuffler));
        ASSERT_OK(faro_shuffler_insert_finished(shuffler));
        ASSERT_STATUS(FARO_ERR_TIMEOUT, faro_shuffler_wait(shuffler, 10));
        ASSERT_OK(faro_shuffler_destroy(shuffler));
        ASSERT(mkdir(path, 0700) == 0);
    } else {
        /* Stays outside the library, with blocks on offer, until rank 0 is through. */
        while (access(path, F_OK) != 0) {
            test_sleep_ms(1);
        }
        ASSERT_FAILS(FARO_ERR_CANCELLED, workload_complete(ctx, &in_many_blocks, shuffler),
                     "rank 0");
    }
    expect_usable(ctx, in_many_blocks.id);
}

static void cancel_at_length(faro_context_t *ctx, void *arg)
{
    (void)arg;
    char reason[300] = "";
    memset(reason, 'x', sizeof reason - 1);
    faro_shuffler_t *shuffler = workload_create(ctx, &in_many_blocks);
    if (faro_rank(ctx) == 1) {
        ASSERT_OK(faro_shuffler_shutdown(shuffler, reason));
    } else {
        ASSERT_FAILS(FARO_ERR_CORRUPT, faro_shuffler_wait(shuffler, FARO_FOREVER),
                     "the reason for a failure, from rank 1, was damaged");
    }
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

JOB_TEST_AS(a_reason_that_is_damaged_on_its_way_is_not_repeated, .engines = "self", .ranks = "2")
{
    test_run_chaos(SETTING_LIST({"comm_chaos_corrupt_data", "1000"}, {"comm_chaos_rank", "1"},
                                {"comm_chaos_min_data", "200"}),
                   cancel_at_length, NULL);
}

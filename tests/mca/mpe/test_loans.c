/* What lent blocks count for, and what a kept message pins. */
#include "tests/mca/mpe/support.h"

#define LIMIT (64 * FARO_MIB)
#define LENT (12 * FARO_MIB)
#define BLOCK (256 * FARO_KIB)
#define LENDING                                                                                    \
    {"mpe", "shm,tag"}, {"memory_limit", "64M"}, {"shuffler_block_size", "256K"},                  \
    {                                                                                              \
        "mpe_shm_threshold", "0"                                                                   \
    }
#define LENDING_TEST(sentence) RANK_TEST_AS(sentence, .ranks = "2", SETTINGS(LENDING))

static const workload_t lent = {
    .partitions = 2, .messages = LENT / 4096, .max_payload = 4096, .shape = from_0_to_1};

/* Rank 0 lends to rank 1. */
static faro_shuffler_t *lend(faro_context_t *ctx, const workload_t *workload, wrapper_t *wrapper)
{
    faro_shuffler_t *shuffler = shuffle_counted(ctx, workload, wrapper);
    ASSERT(wrapper->sent[FARO_PATH_IN_PLACE] + wrapper->received[FARO_PATH_IN_PLACE] > 0);
    ASSERT_OK(faro_barrier(ctx));
    return shuffler;
}

/* Takes what is not pinned of the limit, so that all idle memory has to go. */
static void squeeze(faro_context_t *ctx, size_t pinned)
{
    faro_buffer_manager_t *manager = faro_buffer_manager(ctx);
    ASSERT_OK(faro_memory_reserve(manager, FARO_MEMORY_HOST, LIMIT - pinned));
    ASSERT_OK(faro_memory_release(manager, FARO_MEMORY_HOST, LIMIT - pinned));
}

static size_t shared_and_resident(void)
{
    return test_process_size("RssShmem:");
}

LENDING_TEST(a_lent_block_counts_against_its_reader_alone_until_it_has_been_read)
{
    wrapper_t wrapper;
    faro_shuffler_t *shuffler = lend(ctx, &lent, &wrapper);
    ASSERT(faro_rank(ctx) == 0 ? memory_used(ctx) < BLOCK : memory_used(ctx) >= LENT);
    verify_and_destroy(ctx, &lent, shuffler);
    ck_assert_uint_eq(memory_used(ctx), 0);
}

static void squeeze_while_the_reader_is_away(faro_context_t *ctx, void *arg)
{
    atomic_bool *is_squeezed = arg;
    wrapper_t wrapper;
    faro_shuffler_t *shuffler = lend(ctx, &lent, &wrapper);
    if (faro_rank(ctx) == 0) {
        const size_t before = shared_and_resident();
        squeeze(ctx, memory_used(ctx));
        ck_assert_uint_le(shared_and_resident() + LENT - FARO_MIB, before);
        *is_squeezed = true;
    }
    while (!*is_squeezed) {
        test_sleep_ms(1);
    }
    verify_and_destroy(ctx, &lent, shuffler);
}

JOB_TEST_AS(a_writer_gets_its_room_back_without_its_reader_and_erases_nothing, .engines = "self",
            .ranks = "2")
{
    atomic_bool is_squeezed = false;
    test_run_ranks(SETTING_LIST(LENDING, {"progress_thread", "0"}),
                   squeeze_while_the_reader_is_away, &is_squeezed);
}

LENDING_TEST(a_reader_under_pressure_spills_borrowed_blocks_and_so_returns_them)
{
    wrapper_t wrappers[2];
    workload_t later = lent;
    later.id = 1;
    later.salt = 1;
    faro_shuffler_t *shuffler = lend(ctx, &lent, &wrappers[0]);
    squeeze(ctx, FARO_MIB);
    await_invitations(ctx);

    /* The arena is too small for both. */
    verify_and_destroy(ctx, &later, lend(ctx, &later, &wrappers[1]));
    ck_assert_int_eq(wrappers[1].sent[FARO_PATH_RENDEZVOUS], 0);
    verify_and_destroy(ctx, &lent, shuffler);
}

typedef struct kept {
    faro_buffer_t *hold;
    faro_message_t message;
    plan_t plan;
} kept_t;

static bool to_the_other_rank(const workload_t *workload, plan_t *plan)
{
    plan->partition = 1 - (uint32_t)plan->source;
    return workload_full_size(workload, plan);
}

/* Each of two ranks sends the other 6 MiB, and keeps `count` messages that lie far apart. */
static void shuffle_and_keep(faro_context_t *ctx, uint64_t salt, uint32_t count, kept_t *kept)
{
    const workload_t workload = {.partitions = 2,
                                 .messages = 1536,
                                 .max_payload = 4096,
                                 .shape = to_the_other_rank,
                                 .salt = salt};
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &workload);
    faro_reader_t *reader;
    ASSERT_OK(faro_shuffler_extract(shuffler, (uint32_t)faro_rank(ctx), &reader));
    const uint32_t interval = workload.messages / count;
    for (uint32_t index = 0; index < workload.messages; index++) {
        faro_message_t message;
        ASSERT_OK(faro_reader_next(reader, &message));
        if (index % interval == interval / 2) {
            kept_t *next = &kept[index / interval];
            next->message = message;
            ASSERT(workload_plan(&workload, 1 - faro_rank(ctx), 0, index, &next->plan));
            ASSERT_OK(faro_reader_keep(reader, &next->hold));
        }
    }
    faro_reader_close(reader);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

static void expect_kept(const kept_t *kept, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        workload_expect(&kept[i].plan, &kept[i].message);
    }
}

static void release_kept(const kept_t *kept, size_t count)
{
    expect_kept(kept, count);
    for (size_t i = 0; i < count; i++) {
        faro_buffer_release(kept[i].hold);
    }
}

/* Reading a message must not bring back the huge page that it lay in. */
LENDING_TEST(a_kept_message_leaves_only_its_own_block_resident_and_only_in_its_reader)
{
    enum { KEPT = 3 };
    kept_t kept[KEPT];
    await_invitations(ctx);
    const size_t before = shared_and_resident();
    ASSERT_OK(faro_barrier(ctx));
    shuffle_and_keep(ctx, 0, KEPT, kept);
    ck_assert_uint_gt(shared_and_resident(), before + 6 * FARO_MIB);
    ck_assert_uint_le(memory_used(ctx), KEPT * BLOCK);
    ASSERT_OK(faro_barrier(ctx));

    squeeze(ctx, memory_used(ctx));
    expect_kept(kept, KEPT);
    ASSERT_OK(faro_barrier(ctx));
    /* The transport may have touched more of its own shared memory. */
    ck_assert_uint_le(shared_and_resident(),
                      before + (size_t)test_local_ranks() * KEPT * BLOCK + 2 * FARO_MIB);
    ASSERT_OK(faro_barrier(ctx));
    release_kept(kept, KEPT);
    ck_assert_uint_eq(memory_used(ctx), 0);
}

/* The blocks take 45 of the 64 MiB, and would take far more with their slabs. */
LENDING_TEST(messages_that_are_kept_from_sixty_shuffles_stay_within_the_limit)
{
    enum { SHUFFLES = 60, KEPT = 3 };
    kept_t kept[SHUFFLES * KEPT];
    const size_t before = test_reset_peak();
    ASSERT_OK(faro_barrier(ctx));
    for (size_t round = 0; round < SHUFFLES; round++) {
        shuffle_and_keep(ctx, round, KEPT, &kept[round * KEPT]);
        ck_assert_uint_le(memory_used(ctx), (round + 1) * KEPT * BLOCK);
    }
    release_kept(kept, FARO_ARRAY_SIZE(kept));
    if (before == 0) {
        SKIP("the data was right, but resident memory cannot be measured here");
    }
    ck_assert_uint_le(test_process_size("VmHWM:"),
                      before + (size_t)test_local_ranks() * (LIMIT + 16 * FARO_MIB));
}

RANK_TEST_AS(a_borrowed_and_an_unsent_block_outlive_both_contexts, .ranks = "2", .finalizes = true,
             SETTINGS(LENDING))
{
    enum { KEPT = 3 };
    kept_t kept[KEPT];
    lane_t lane;
    faro_buffer_t *unsent;
    await_invitations(ctx);
    shuffle_and_keep(ctx, 0, KEPT, kept);
    lane_open(ctx, 1, &lane);
    ASSERT_OK(
        lane.exchange->allocate(lane.exchange, lane.channel, 1 - faro_rank(ctx), BLOCK, &unsent));
    char *bytes = memset(faro_buffer_data(unsent), 7, BLOCK);
    lane_end(&lane);
    ASSERT_OK(faro_finalize(ctx));

    ASSERT(bytes[0] == 7 && bytes[BLOCK - 1] == 7);
    faro_buffer_release(unsent);
    release_kept(kept, KEPT);
}

LENDING_TEST(a_block_that_is_sent_twice_is_copied_the_second_time)
{
    lane_t lane;
    await_invitations(ctx);
    lane_open(ctx, 1, &lane);
    if (faro_rank(ctx) == 0) {
        faro_buffer_t *block;
        ASSERT_OK(lane.exchange->allocate(lane.exchange, lane.channel, 1, BLOCK, &block));
        workload_fill(&(plan_t){.key = 7, .payload_size = BLOCK}, NULL, faro_buffer_data(block));
        PROGRESS_UNTIL(ctx, lane_can_send(&lane, 1, BLOCK));
        ASSERT_OK(lane_try_send(&lane, 1, 7, block));
        ASSERT_OK(lane_try_send(&lane, 1, 7, block));
        faro_buffer_release(block);
    }
    ASSERT_OK(faro_barrier(ctx));
    if (faro_rank(ctx) == 1) {
        lane_receive(&lane, BLOCK, FARO_PATH_IN_PLACE);
        lane_receive(&lane, BLOCK, FARO_PATH_RENDEZVOUS);
    }
    lane_end(&lane);
}

/* What lent blocks count for, and how their writer gets the room back. Rank 0 lends to rank 1. */
#include "tests/mca/mpe/support.h"

#define SLAB FARO_MIB
#define LIMIT (64 * FARO_MIB)
#define LENT (12 * FARO_MIB)
#define LENDING_TEST_AT(limit, sentence)                                                           \
    RANK_TEST_AS(sentence, .ranks = "2",                                                           \
                 SETTINGS({"mpe", "shm,tag"}, {"memory_limit", limit}, {"mpe_shm_threshold", "0"}, \
                          {"mpe_shm_slab_size", "1M"}))
#define LENDING_TEST(sentence) LENDING_TEST_AT("64M", sentence)

static const workload_t lent = {
    .partitions = 2, .messages = LENT / 4096, .max_payload = 4096, .shape = from_0_to_1};

static faro_shuffler_t *lend(faro_context_t *ctx, const workload_t *workload, wrapper_t *wrapper)
{
    faro_shuffler_t *shuffler = shuffle_counted(ctx, workload, wrapper);
    ASSERT(wrapper->sent[FARO_PATH_IN_PLACE] + wrapper->received[FARO_PATH_IN_PLACE] > 0);
    ck_assert_uint_ge(memory_used(ctx), (size_t)workload->messages * workload->max_payload);
    ASSERT_OK(faro_barrier(ctx));
    return shuffler;
}

static void reserve(faro_context_t *ctx, size_t size)
{
    ASSERT_OK(faro_memory_reserve(faro_buffer_manager(ctx), FARO_MEMORY_HOST, size));
}

static void release(faro_context_t *ctx, size_t size)
{
    ASSERT_OK(faro_memory_release(faro_buffer_manager(ctx), FARO_MEMORY_HOST, size));
}

/* The writer takes its whole limit, until no more than `pinned` bytes are on loan. The second
 * reservation erases the slabs that have come back. */
static void squeeze_writer(faro_context_t *ctx, size_t pinned)
{
    if (faro_rank(ctx) == 0) {
        reserve(ctx, LIMIT - pinned);
        PROGRESS_UNTIL(ctx, memory_used(ctx) <= LIMIT);
        reserve(ctx, 0);
        release(ctx, LIMIT - pinned);
    }
    ASSERT_OK(faro_barrier(ctx));
}

LENDING_TEST(a_lent_block_counts_against_writer_and_reader_until_it_has_been_read)
{
    wrapper_t wrapper;
    verify_and_destroy(ctx, &lent, lend(ctx, &lent, &wrapper));
    PROGRESS_UNTIL(ctx, memory_used(ctx) == 0);
}

LENDING_TEST(a_reader_with_room_copies_what_is_recalled)
{
    wrapper_t wrapper;
    faro_shuffler_t *shuffler = lend(ctx, &lent, &wrapper);
    squeeze_writer(ctx, 0);
    ASSERT(faro_rank(ctx) == 0 || memory_used(ctx) >= LENT);
    verify_and_destroy(ctx, &lent, shuffler);
}

/* Lends a shuffle of which the reader keeps the first message only. NULL in the writer. */
static faro_buffer_t *keep_first(faro_context_t *ctx, const workload_t *workload,
                                 faro_message_t *message)
{
    wrapper_t wrapper;
    faro_shuffler_t *shuffler = lend(ctx, workload, &wrapper);
    faro_buffer_t *hold = NULL;
    if (faro_rank(ctx) == 1) {
        faro_reader_t *reader;
        ASSERT_OK(faro_shuffler_extract(shuffler, 1, &reader));
        ASSERT_OK(faro_reader_next(reader, message));
        ASSERT_OK(faro_reader_keep(reader, &hold));
        faro_reader_close(reader);
    }
    ASSERT_OK(faro_shuffler_destroy(shuffler));

    /* After a recall the reader would keep a copy. */
    ASSERT_OK(faro_barrier(ctx));
    return hold;
}

/* Copies mostly take the place of their slab. Here a kept message holds the first one back. */
LENDING_TEST(a_reader_with_no_room_spills_what_is_recalled)
{
    workload_t tiny = lent;
    tiny.messages = 1;
    faro_message_t message;
    faro_buffer_t *hold = keep_first(ctx, &tiny, &message);
    wrapper_t wrapper;
    faro_shuffler_t *shuffler = lend(ctx, &lent, &wrapper);

    const size_t before = memory_used(ctx);
    const size_t filler = faro_rank(ctx) == 1 ? LIMIT / 8 * 7 - before : 0; /* up to the headroom */
    reserve(ctx, filler);
    ck_assert_uint_eq(memory_used(ctx), before + filler);
    ASSERT_OK(faro_barrier(ctx));
    squeeze_writer(ctx, SLAB);
    release(ctx, filler);
    ASSERT(faro_rank(ctx) == 0 || memory_used(ctx) < LENT);
    faro_buffer_release(hold);
    verify_and_destroy(ctx, &lent, shuffler);
}

LENDING_TEST(a_reader_under_pressure_spills_borrowed_blocks_and_so_returns_them)
{
    wrapper_t wrapper;
    faro_shuffler_t *shuffler = lend(ctx, &lent, &wrapper);
    if (faro_rank(ctx) == 1) {
        reserve(ctx, LIMIT);
        release(ctx, LIMIT);
    }
    PROGRESS_UNTIL(ctx, memory_used(ctx) == 0);
    ASSERT_OK(faro_barrier(ctx));
    verify_and_destroy(ctx, &lent, shuffler);
}

LENDING_TEST(a_kept_message_pins_its_slab_through_a_recall_and_later_shuffles)
{
    faro_message_t message;
    faro_buffer_t *hold = keep_first(ctx, &lent, &message);
    squeeze_writer(ctx, SLAB);
    ck_assert_uint_eq(memory_used(ctx), SLAB);

    wrapper_t wrapper;
    workload_t later = lent;
    later.salt = 1;
    verify_and_destroy(ctx, &later, lend(ctx, &later, &wrapper));
    if (faro_rank(ctx) == 1) {
        plan_t plan;
        ASSERT(workload_plan(&lent, 0, 0, 0, &plan));
        workload_expect(&plan, &message);
        faro_buffer_release(hold);
    }
    PROGRESS_UNTIL(ctx, memory_used(ctx) == 0);
}

static bool from_0_to_odd(const workload_t *workload, plan_t *plan)
{
    plan->partition |= 1;
    return workload_full_size(workload, plan) && plan->source == 0;
}

/* The block has other partitions too, which may not be read for a long time. */
LENDING_TEST(a_block_that_is_recalled_while_it_is_read_goes_back_when_the_reader_leaves_it)
{
    const workload_t workload = {
        .partitions = 5000, .messages = 40000, .max_payload = 64, .shape = from_0_to_odd};
    wrapper_t wrapper;
    faro_shuffler_t *shuffler = lend(ctx, &workload, &wrapper);
    faro_reader_t *reader = NULL;
    faro_message_t message;
    if (faro_rank(ctx) == 1) {
        ASSERT_OK(faro_shuffler_extract(shuffler, 1, &reader));
        ASSERT_OK(faro_reader_next(reader, &message));
    }
    ASSERT_OK(faro_barrier(ctx));
    squeeze_writer(ctx, SLAB);
    faro_reader_close(reader);
    PROGRESS_UNTIL(ctx, faro_rank(ctx) == 1 || memory_used(ctx) == 0);
    ASSERT_OK(faro_barrier(ctx));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

static bool one_message_from_1_to_0(const workload_t *workload, plan_t *plan)
{
    plan->partition = 0;
    return workload_full_size(workload, plan) && plan->source == 1;
}

/* More is on loan than the overdraft could cover. */
LENDING_TEST_AT("192M", a_read_that_needs_lent_room_waits_for_it_to_come_back)
{
    const workload_t large = {.id = 1,
                              .partitions = 2,
                              .messages = 1,
                              .max_payload = 186 * FARO_MIB,
                              .shape = one_message_from_1_to_0};
    workload_t more = lent;
    more.messages = 44 * FARO_MIB / 4096;
    faro_shuffler_t *unread = workload_shuffled(ctx, &large);
    ASSERT_OK(faro_shuffler_spill(unread, SIZE_MAX, NULL));

    wrapper_t wrapper;
    faro_shuffler_t *shuffler = lend(ctx, &more, &wrapper);
    verify_and_destroy(ctx, &large, unread);
    ASSERT_OK(faro_barrier(ctx));
    verify_and_destroy(ctx, &more, shuffler);
}

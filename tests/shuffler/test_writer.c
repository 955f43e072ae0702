/* Slots, writers, batches and handed-over buffers. */
#include "tests/shuffler/workload.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Finishes, holds the shuffler to the workload, and destroys it. */
static void expect_workload(faro_context_t *ctx, const workload_t *workload,
                            faro_shuffler_t *shuffler)
{
    ASSERT_OK(workload_finish(shuffler));
    ASSERT_OK(workload_verify(ctx, workload, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

static plan_t own_plan(faro_context_t *ctx, const workload_t *workload, uint32_t index)
{
    plan_t plan;
    ASSERT(workload_plan(workload, faro_rank(ctx), 0, index, &plan));
    return plan;
}

static faro_slot_t reserve_for(faro_shuffler_t *shuffler, const plan_t *plan)
{
    faro_slot_t slot;
    ASSERT_OK(faro_shuffler_reserve(shuffler, plan->partition, plan->metadata_size,
                                    plan->payload_size, &slot));
    return slot;
}

enum { SLOTS = 300 };

static bool in_turn(const workload_t *workload, plan_t *plan)
{
    plan->partition = plan->index % SLOTS * (workload->partitions / SLOTS);
    return true;
}

static void hold_slots(faro_context_t *ctx, uint32_t partitions, size_t max_payload)
{
    enum { ROUNDS = 8 };
    const workload_t workload = {.partitions = partitions,
                                 .messages = SLOTS * ROUNDS,
                                 .max_metadata = 30,
                                 .max_payload = max_payload,
                                 .shape = in_turn};
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    for (uint32_t round = 0; round < ROUNDS; round++) {
        plan_t plans[SLOTS];
        faro_slot_t slots[SLOTS];
        for (uint32_t i = 0; i < SLOTS; i++) {
            plans[i] = own_plan(ctx, &workload, round * SLOTS + i);
            slots[i] = reserve_for(shuffler, &plans[i]);
        }
        /* Neither may move or send a slot that is open. */
        if (round % 2 == 1) {
            ASSERT_OK(faro_writer_flush(writer));
            ASSERT_OK(faro_shuffler_spill(shuffler, SIZE_MAX, NULL));
        }
        for (uint32_t step = 0; step < SLOTS; step++) {
            const uint32_t i = step * 7 % SLOTS;
            workload_fill(&plans[i], slots[i].metadata, slots[i].payload);
            ASSERT_OK(faro_shuffler_commit(shuffler, &slots[i]));
        }
    }
    expect_workload(ctx, &workload, shuffler);
}

RANK_TEST_AS(a_writer_holds_an_open_slot_for_each_partition, .ranks = "1 2")
{
    hold_slots(ctx, SLOTS, 6000);
}

RANK_TEST_AS(slots_stay_open_in_blocks_that_have_few_of_their_partitions, .ranks = "2")
{
    hold_slots(ctx, 100 * SLOTS, 100);
}

RANK_TEST_AS(open_slots_for_each_partition_fit_a_small_limit, .ranks = "2",
             SETTINGS({"memory_limit", "4M"}))
{
    hold_slots(ctx, SLOTS, 2000);
}

RANK_TEST_AS(an_open_slot_bars_its_partition_and_the_finish, .ranks = "2")
{
    const workload_t workload = {.partitions = 2, .messages = 1, .max_payload = 100};
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    const plan_t plan = own_plan(ctx, &workload, 0);
    faro_slot_t slot = reserve_for(shuffler, &plan);

    faro_slot_t second;
    ASSERT_FAILS(FARO_ERR_STATE, faro_shuffler_reserve(shuffler, plan.partition, 1, 1, &second),
                 "slot");
    ASSERT_FAILS(FARO_ERR_STATE, faro_shuffler_insert(shuffler, plan.partition, "m", 1, "p", 1),
                 "slot");
    ASSERT_FAILS(FARO_ERR_STATE, faro_shuffler_insert_finished(shuffler), "slot");

    workload_fill(&plan, slot.metadata, slot.payload);
    ASSERT_OK(faro_shuffler_commit(shuffler, &slot));
    expect_workload(ctx, &workload, shuffler);
}

RANK_TEST_AS(a_slot_is_committed_once_and_to_its_own_shuffler, .ranks = "2")
{
    const workload_t workload = {.id = 1, .partitions = 2, .messages = 1, .max_payload = 100};
    const workload_t empty = {.id = 2, .partitions = 2};
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    faro_shuffler_t *other = workload_create(ctx, &empty);
    const plan_t plan = own_plan(ctx, &workload, 0);
    faro_slot_t slot = reserve_for(shuffler, &plan);
    workload_fill(&plan, slot.metadata, slot.payload);

    ASSERT(faro_shuffler_commit(other, &slot) < FARO_OK);
    ASSERT(faro_shuffler_commit(shuffler, &(faro_slot_t){0}) < FARO_OK);
    ASSERT_OK(faro_shuffler_commit(shuffler, &slot));
    ASSERT(faro_shuffler_commit(shuffler, &slot) < FARO_OK);
    ASSERT(faro_shuffler_discard(shuffler, &slot) < FARO_OK);
    expect_workload(ctx, &workload, shuffler);
    expect_workload(ctx, &empty, other);
}

static void discard_between_messages(faro_context_t *ctx, uint32_t partitions)
{
    workload_t workload = workload_small(1);
    workload.partitions = partitions;
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    for (uint32_t index = 0; index < workload.messages; index++) {
        const plan_t plan = own_plan(ctx, &workload, index);
        faro_slot_t slot = reserve_for(shuffler, &plan);

        /* On both sides of a slot that stays. */
        const plan_t unwanted = {.partition = (plan.partition + 2) % workload.partitions,
                                 .payload_size = (size_t)1 << index % 21};
        faro_slot_t discarded = reserve_for(shuffler, &unwanted);
        workload_fill(&unwanted, discarded.metadata, discarded.payload);
        workload_fill(&plan, slot.metadata, slot.payload);
        if (index % 2 == 0) {
            ASSERT_OK(faro_shuffler_discard(shuffler, &discarded));
        }
        ASSERT_OK(faro_shuffler_commit(shuffler, &slot));
        if (index % 2 == 1) {
            ASSERT_OK(faro_shuffler_discard(shuffler, &discarded));
        }
    }
    expect_workload(ctx, &workload, shuffler);
}

/* In blocks of one partition, of several, and of far more than they have records. */
RANK_TEST_AS(a_discarded_slot_leaves_no_message, .ranks = "2")
{
    discard_between_messages(ctx, 11);
    discard_between_messages(ctx, 300);
    discard_between_messages(ctx, 30000);
}

RANK_TEST_AS(numbered_writers_read_back_ascending_and_before_the_threads_own, .ranks = "2")
{
    workload_t workload = workload_small(1);
    workload.writers = 4;
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    ASSERT_OK(workload_write(ctx, &workload, 3, shuffler, NULL));

    const uint32_t numbers[] = {0, 70000, FARO_MAX_WRITER};
    for (uint32_t place = 3; place-- > 0;) {
        faro_writer_t *writer;
        faro_writer_t *again;
        ASSERT_OK(faro_shuffler_writer(shuffler, numbers[place], &writer));
        ASSERT_OK(workload_write(ctx, &workload, place, shuffler, writer));
        ASSERT_OK(faro_shuffler_writer(shuffler, numbers[place], &again));
        ck_assert_ptr_eq(writer, again);
    }
    expect_workload(ctx, &workload, shuffler);
}

RANK_TEST_AS(writers_that_lie_idle_leave_later_ones_blocks_of_some_size, .ranks = "1",
             SETTINGS({"memory_limit", "32M"}, {"statistics_collect", "1"}))
{
    const workload_t workload = {.partitions = 16,
                                 .writers = 32,
                                 .messages = 10000,
                                 .max_payload = 100,
                                 .shape = workload_full_size};
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    for (uint32_t number = 0; number < workload.writers; number++) {
        faro_writer_t *writer;
        ASSERT_OK(faro_shuffler_writer(shuffler, number, &writer));
        ASSERT_OK(workload_write(ctx, &workload, number, shuffler, writer));
    }
    ASSERT_OK(faro_shuffler_spill(shuffler, SIZE_MAX, NULL));
    ck_assert_uint_le(faro_memory_used(faro_buffer_manager(ctx), FARO_MEMORY_HOST), 12 * FARO_MIB);

    faro_statistics_t *statistics;
    faro_traffic_t sealed;
    ASSERT_OK(faro_shuffler_statistics(shuffler, &statistics));
    ASSERT_OK(faro_statistics_traffic(statistics, FARO_SENT, FARO_ALL, FARO_ALL, &sealed));
    faro_statistics_free(statistics);
    ck_assert_uint_gt(sealed.bytes, sealed.chunks * 2 * FARO_KIB);
    expect_workload(ctx, &workload, shuffler);
}

RANK_TEST_AS(a_batch_is_checked_whole_and_then_inserted_in_order, .ranks = "2")
{
    enum { COUNT = 40, SIZE = 64 };
    const workload_t workload = {
        .partitions = 5, .messages = COUNT, .max_metadata = SIZE, .max_payload = SIZE};
    char bytes[COUNT][2][SIZE];
    faro_batch_item_t items[COUNT + 1] = {[COUNT] = {.partition = 5}};
    for (uint32_t i = 0; i < COUNT; i++) {
        const plan_t plan = own_plan(ctx, &workload, i);
        workload_fill(&plan, bytes[i][0], bytes[i][1]);
        items[i] = (faro_batch_item_t){plan.partition, bytes[i][0], plan.metadata_size, bytes[i][1],
                                       plan.payload_size};
    }
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_writer(shuffler, 0, &writer));

    size_t inserted = 99;
    ASSERT_FAILS(FARO_ERR_INVALID,
                 faro_writer_insert_batch(writer, items, COUNT + 1, sizeof items[0], &inserted),
                 "partition 5");
    ck_assert_uint_eq(inserted, 0);

    faro_slot_t slot;
    ASSERT_OK(faro_writer_reserve(writer, (items[0].partition + 1) % 5, 0, 0, &slot));
    ASSERT_STATUS(FARO_ERR_STATE,
                  faro_writer_insert_batch(writer, items, COUNT, sizeof items[0], &inserted));
    ck_assert_uint_eq(inserted, 0);
    ASSERT_OK(faro_shuffler_discard(shuffler, &slot));

    ASSERT_FAILS(FARO_ERR_INVALID, faro_writer_insert_batch(writer, items, 1, 8, NULL),
                 "item_size");
    ASSERT_OK(faro_writer_insert_batch(writer, NULL, 0, sizeof items[0], NULL));
    ASSERT_OK(faro_writer_insert_batch(writer, items, COUNT, sizeof items[0], &inserted));
    ck_assert_uint_eq(inserted, COUNT);
    expect_workload(ctx, &workload, shuffler);
}

typedef struct loan {
    char *memory;
    atomic_int *outstanding;
} loan_t;

static void end_loan(void *data, size_t size, void *arg)
{
    (void)data, (void)size;
    loan_t *loan = arg;
    atomic_fetch_sub(loan->outstanding, 1);
    free(loan->memory);
    free(loan);
}

/* Inserts a message whose payload lies `offset` past a 64-byte boundary, and gives its address. */
static const void *hand_over(faro_context_t *ctx, faro_writer_t *writer, const plan_t *plan,
                             size_t offset, atomic_int *outstanding)
{
    loan_t *loan = malloc(sizeof *loan);
    ASSERT(loan != NULL);
    *loan = (loan_t){aligned_alloc(64, faro_align_up(plan->payload_size + 64, 64)), outstanding};
    ASSERT(loan->memory != NULL);
    char *payload = loan->memory + offset;
    char metadata[64];
    workload_fill(plan, metadata, payload);

    faro_buffer_t *buffer;
    atomic_fetch_add(outstanding, 1);
    ASSERT_OK(faro_buffer_wrap(faro_buffer_manager(ctx), FARO_MEMORY_HOST, payload,
                               plan->payload_size, end_loan, loan, &buffer));
    ASSERT_OK(
        faro_writer_insert_buffer(writer, plan->partition, metadata, plan->metadata_size, buffer));
    faro_buffer_release(buffer);
    return payload;
}

RANK_TEST_AS(handed_over_buffers_keep_their_order_and_are_released, .ranks = "1 3",
             .finalizes = true, SETTINGS({"memory_limit", "4M"}))
{
    const workload_t workload = {
        .partitions = 4, .messages = 900, .max_metadata = 64, .max_payload = 20000};
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_writer(shuffler, 0, &writer));
    atomic_int outstanding = 0;
    for (uint32_t index = 0; index < workload.messages; index++) {
        const plan_t plan = own_plan(ctx, &workload, index);
        hand_over(ctx, writer, &plan, index % 3 == 0 ? index % 64 : 0, &outstanding);
    }
    expect_workload(ctx, &workload, shuffler);
    ASSERT_OK(faro_finalize(ctx));
    ck_assert_int_eq(atomic_load(&outstanding), 0);
}

/* The payload of the next message that this rank sent to itself. */
static const void *next_own_payload(faro_context_t *ctx, faro_reader_t *reader, const plan_t *plan)
{
    faro_message_t message;
    ASSERT_OK(faro_reader_next(reader, &message));
    ck_assert_int_eq(message.source, faro_rank(ctx));
    workload_expect(plan, &message);
    return message.payload;
}

RANK_TEST_AS(a_local_partition_is_never_copied, .ranks = "1 2")
{
    const int rank = faro_rank(ctx);
    const plan_t plan = {.source = rank, .partition = (uint32_t)rank, .payload_size = 4096};
    faro_shuffler_t *shuffler = workload_create(ctx, &(workload_t){.partitions = 2});
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));

    faro_slot_t slot = reserve_for(shuffler, &plan);
    const void *written = slot.payload;
    workload_fill(&plan, slot.metadata, slot.payload);
    ASSERT_OK(faro_shuffler_commit(shuffler, &slot));
    atomic_int outstanding = 0;
    const void *handed = hand_over(ctx, writer, &plan, 0, &outstanding);
    ASSERT_OK(workload_finish(shuffler));

    faro_reader_t *reader;
    ASSERT_OK(faro_shuffler_extract(shuffler, plan.partition, &reader));
    ck_assert_ptr_eq(next_own_payload(ctx, reader, &plan), written);
    ck_assert_ptr_eq(next_own_payload(ctx, reader, &plan), handed);
    ck_assert_int_eq(atomic_load(&outstanding), 1);
    faro_reader_close(reader);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ck_assert_int_eq(atomic_load(&outstanding), 0);
}

RANK_TEST_AS(a_partial_commit_gives_the_first_bytes_and_no_more_than_were_reserved, .ranks = "1")
{
    const size_t sizes[] = {0, 1, 4095, 4096, 5000, 70000};
    faro_shuffler_t *shuffler = workload_create(ctx, &(workload_t){.partitions = 1});
    for (size_t i = 0; i < FARO_ARRAY_SIZE(sizes); i++) {
        const plan_t plan = {.key = i, .metadata_size = 3, .payload_size = sizes[i]};
        faro_slot_t slot;
        ASSERT_OK(faro_shuffler_reserve(shuffler, 0, 3, 2 * sizes[i], &slot));
        workload_fill(&plan, slot.metadata, slot.payload);
        ASSERT_FAILS(FARO_ERR_INVALID,
                     faro_shuffler_commit_partial(shuffler, &slot, 2 * sizes[i] + 1),
                     "were reserved");
        ASSERT_OK(faro_shuffler_commit_partial(shuffler, &slot, sizes[i]));
        ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_commit_partial(shuffler, &slot, 0),
                     "not open");
    }
    ASSERT_OK(workload_finish(shuffler));
    faro_reader_t *reader;
    uint64_t bytes;
    ASSERT_OK(faro_shuffler_partition_size(shuffler, 0, NULL, &bytes));
    ASSERT_OK(faro_shuffler_extract(shuffler, 0, &reader));
    for (size_t i = 0; i < FARO_ARRAY_SIZE(sizes); i++) {
        next_own_payload(ctx, reader,
                         &(plan_t){.key = i, .metadata_size = 3, .payload_size = sizes[i]});
        bytes -= 3 + sizes[i];
    }
    ck_assert_uint_eq(bytes, 0);
    faro_reader_close(reader);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

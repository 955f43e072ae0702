/* The calls that are compiled into a program, beside the library's functions of the same names. */
#include "tests/shuffler/workload.h"

#include <stdlib.h>

static faro_status_t reserve_by(unsigned way, faro_shuffler_t *shuffler, const plan_t *plan,
                                faro_slot_t *slot)
{
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    const uint32_t to = plan->partition;
    const size_t metadata = plan->metadata_size;
    const size_t payload = plan->payload_size;
    switch (way) {
    case 0:
        return faro_shuffler_reserve_inline(shuffler, to, metadata, payload, slot);
    case 1:
        return faro_writer_reserve_inline(writer, to, metadata, payload, slot);
    case 2:
        return (faro_shuffler_reserve)(shuffler, to, metadata, payload, slot);
    default:
        return (faro_writer_reserve)(writer, to, metadata, payload, slot);
    }
}

static void write_by_chance(faro_context_t *ctx, const workload_t *workload,
                            faro_shuffler_t *shuffler)
{
    for (uint32_t index = 0; index < workload->messages; index++) {
        plan_t plan;
        faro_slot_t slot;
        ASSERT(workload_plan(workload, faro_rank(ctx), 0, index, &plan));
        const unsigned chance = (unsigned)(plan.key >> 40);
        ASSERT_OK(reserve_by(chance % 4, shuffler, &plan, &slot));
        workload_fill(&plan, slot.metadata, slot.payload);
        ASSERT_OK(chance & 4 ? faro_shuffler_commit_inline(shuffler, &slot)
                             : (faro_shuffler_commit)(shuffler, &slot));
        ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_commit_inline(shuffler, &slot));
    }
}

static void read_by_chance(faro_context_t *ctx, const workload_t *workload,
                           faro_shuffler_t *shuffler, uint32_t partition)
{
    faro_reader_t *reader;
    faro_message_t message;
    ASSERT_OK(faro_shuffler_extract(shuffler, partition, &reader));
    for (int source = 0; source < faro_size(ctx); source++) {
        for (uint32_t index = 0; index < workload->messages; index++) {
            plan_t plan;
            if (workload_plan(workload, source, 0, index, &plan) && plan.partition == partition) {
                ASSERT_OK(plan.key >> 50 & 1 ? faro_reader_next_inline(reader, &message)
                                             : (faro_reader_next)(reader, &message));
                workload_expect(&plan, &message);
            }
        }
    }
    ASSERT_STATUS(FARO_END, faro_reader_next_inline(reader, &message));
    faro_reader_close(reader);
}

enum { USED = 12 };

/* Runs of many lengths, and sizes on both sides of what is small. */
static bool uneven(const workload_t *workload, plan_t *plan)
{
    (void)workload;
    plan->partition = (uint32_t)__builtin_ctzll(plan->key | UINT64_C(1) << (USED - 1));
    if (plan->index % 64 == 0) {
        plan->payload_size = 4094 + plan->index / 64 % 4;
    }
    return true;
}

RANK_TEST_AS(inline_calls_and_functions_may_be_mixed_at_will, .ranks = "2 3")
{
    const uint32_t counts[] = {USED, 5000};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(counts); i++) {
        const workload_t workload = {.partitions = counts[i],
                                     .messages = 6000,
                                     .max_metadata = 20,
                                     .max_payload = 200,
                                     .shape = uneven};
        faro_shuffler_t *shuffler = workload_create(ctx, &workload);
        write_by_chance(ctx, &workload, shuffler);
        ASSERT_OK(workload_finish(shuffler));
        for (int partition = faro_rank(ctx); partition < USED; partition += faro_size(ctx)) {
            read_by_chance(ctx, &workload, shuffler, (uint32_t)partition);
        }
        ASSERT_OK(faro_shuffler_destroy(shuffler));
    }
}

static void expect_small_messages_in_line(faro_context_t *ctx, uint32_t partitions)
{
    enum { MESSAGES = 80 }; /* enough for a chunk of their own */
    faro_shuffler_t *shuffler = workload_create(ctx, &(workload_t){.partitions = partitions});
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    ASSERT(faro_writer_is_cached(shuffler));
    /* A partition's first message finds its lane. */
    ASSERT_OK(faro_writer_insert(writer, 0, NULL, 0, NULL, 0));
    ASSERT_OK(faro_writer_insert(writer, 1, NULL, 0, NULL, 0));
    for (size_t size = 1; size < MESSAGES; size++) {
        faro_slot_t slot;
        ASSERT(faro_slot_try_open(writer, 0, 0, size, &slot));
        memset(slot.payload, 0, size);
        ASSERT(faro_slot_try_close(shuffler, &slot));
    }
    ASSERT_OK(workload_finish(shuffler));

    faro_reader_t *reader;
    faro_message_t message;
    ASSERT_OK(faro_shuffler_extract(shuffler, 0, &reader));
    ASSERT_OK(faro_reader_next(reader, &message));
    for (size_t size = 1; size < MESSAGES / 2; size++) {
        ASSERT(faro_reader_try_next(reader, &message));
        ck_assert_uint_eq(message.payload_size, size);
    }
    faro_reader_close(reader);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_AS(small_messages_need_no_call_with_few_partitions_or_many, .ranks = "1")
{
    expect_small_messages_in_line(ctx, 2);
    expect_small_messages_in_line(ctx, 5000);
}

RANK_TEST_AS(inline_calls_that_fail_leave_the_slot_and_the_message_alone, .ranks = "1")
{
    faro_shuffler_t *shuffler = workload_create(ctx, &(workload_t){.partitions = 2});
    faro_writer_t *writer;
    faro_slot_t slot;
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_writer_reserve_inline(writer, 0, 0, 8, NULL));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_reserve_inline(shuffler, 0, 0, 8, NULL));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_commit_inline(shuffler, NULL));

    /* No call gives this address, so what is left on the stack cannot pass for it. */
    char mark;
    slot = (faro_slot_t){.payload = &mark};
    ASSERT_STATUS(FARO_ERR_INVALID, faro_writer_reserve_inline(writer, 2, 0, 8, &slot));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_reserve_inline(shuffler, 2, 0, 8, &slot));
    ASSERT(slot.payload == &mark);

    ASSERT_OK(faro_shuffler_reserve_inline(shuffler, 0, 0, 8, &slot));
    memcpy(slot.payload, "message", 8);
    ASSERT_OK(faro_shuffler_commit_inline(shuffler, &slot));
    ASSERT_OK(workload_finish(shuffler));

    faro_reader_t *reader;
    faro_message_t message;
    ASSERT_OK(faro_shuffler_extract(shuffler, 0, &reader));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_reader_next_inline(reader, NULL));
    ASSERT_OK(faro_reader_next_inline(reader, &message));
    ck_assert_str_eq(message.payload, "message");
    message.payload = &mark;
    ASSERT_STATUS(FARO_END, faro_reader_next_inline(reader, &message));
    ASSERT(message.payload == &mark);
    ck_assert_uint_eq(message.payload_size, 8);
    faro_reader_close(reader);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

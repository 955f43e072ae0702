/* Readers and kept messages: how long they last, and the memory that they give back. */
#include "tests/shuffler/workload.h"

static size_t memory_used(faro_context_t *ctx)
{
    return faro_memory_used(faro_buffer_manager(ctx), FARO_MEMORY_HOST);
}

static void read_after_destroy(faro_context_t *ctx)
{
    enum { LOCAL = 3 };
    const workload_t workload = {
        .partitions = LOCAL * (uint32_t)faro_size(ctx), .messages = 4000, .max_payload = 4000};
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &workload);
    uint32_t partitions[LOCAL];
    faro_reader_t *readers[LOCAL];
    faro_owned_partitions(NULL, NULL, workload.partitions, faro_size(ctx), faro_rank(ctx), LOCAL,
                          partitions);
    /* One partition goes with the shuffler, unread. */
    for (int i = 1; i < LOCAL; i++) {
        ASSERT_OK(faro_shuffler_extract(shuffler, partitions[i], &readers[i]));
    }
    ASSERT_OK(faro_shuffler_destroy(shuffler));

    /* The same id again, with enough data to reuse whatever was wrongly freed. */
    workload_t next = workload;
    next.salt = 1;
    ASSERT_OK(workload_run(ctx, &next));

    for (int i = 1; i < LOCAL; i++) {
        ASSERT_OK(workload_read(ctx, &workload, partitions[i], readers[i]));
        faro_message_t message;
        ASSERT_STATUS(FARO_END, faro_reader_next(readers[i], &message));
        faro_reader_close(readers[i]);
    }
}

RANK_TEST_AS(readers_outlive_their_shuffler, .ranks = "2")
{
    read_after_destroy(ctx);
}

RANK_TEST_AS(readers_that_outlive_their_shuffler_still_make_room, .ranks = "2",
             SETTINGS({"memory_limit", "4M"}))
{
    read_after_destroy(ctx);
}

static bool to_the_next_rank(const workload_t *workload, plan_t *plan)
{
    plan->partition = ((uint32_t)plan->source + 1) % workload->partitions;
    return workload_full_size(workload, plan);
}

/* A reader, whose shuffler is gone, of 2000 messages from the previous rank. */
static faro_reader_t *read_from_previous_rank(faro_context_t *ctx, size_t size,
                                              workload_t *workload)
{
    *workload = (workload_t){.partitions = (uint32_t)faro_size(ctx),
                             .messages = 2000,
                             .max_metadata = 5,
                             .max_payload = size,
                             .shape = to_the_next_rank};
    faro_shuffler_t *shuffler = workload_shuffled(ctx, workload);
    faro_reader_t *reader;
    ASSERT_OK(faro_shuffler_extract(shuffler, (uint32_t)faro_rank(ctx), &reader));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    return reader;
}

RANK_TEST_AS(kept_messages_outlive_reader_and_shuffler_and_count_until_released, .ranks = "1 2",
             SETTINGS({"memory_limit", "6M"}, {"mpe", "tag"}))
{
    enum { KEPT = 4, STEP = 500 };
    workload_t workload;
    faro_reader_t *reader = read_from_previous_rank(ctx, 4000, &workload);
    faro_message_t messages[KEPT];
    faro_buffer_t *holds[KEPT];
    ASSERT_STATUS(FARO_ERR_STATE, faro_reader_keep(reader, &holds[0]));
    for (int i = 0; i < KEPT; i++) {
        for (int step = 0; step < STEP; step++) {
            ASSERT_OK(faro_reader_next(reader, &messages[i]));
        }
        ASSERT_OK(faro_reader_keep(reader, &holds[i]));
    }
    faro_reader_close(reader);
    workload_t next = workload;
    next.salt = 1;
    ASSERT_OK(workload_run(ctx, &next));

    for (uint32_t i = 0; i < KEPT; i++) {
        plan_t plan;
        workload_plan(&workload, faro_size(ctx) - 1 - faro_rank(ctx), 0, (i + 1) * STEP - 1, &plan);
        workload_expect(&plan, &messages[i]);
        const size_t before = memory_used(ctx);
        faro_buffer_release(holds[i]);
        ck_assert_uint_le(memory_used(ctx) + workload.max_payload, before);
    }
}

RANK_TEST_AS(reading_frees_memory_as_it_goes_and_closing_frees_the_rest, .ranks = "1")
{
    workload_t workload;
    faro_reader_t *reader = read_from_previous_rank(ctx, 4000, &workload);
    const size_t full = memory_used(ctx);
    ck_assert_uint_ge(full, workload.messages * workload.max_payload);
    for (uint32_t i = 0; i < workload.messages / 2; i++) {
        faro_message_t message;
        ASSERT_OK(faro_reader_next(reader, &message));
    }
    ck_assert_uint_le(memory_used(ctx), full * 3 / 4);
    faro_reader_close(reader);
    ck_assert_uint_eq(memory_used(ctx), 0);
}

RANK_TEST_AS(a_read_that_finds_no_room_can_be_tried_again, .ranks = "1",
             SETTINGS({"memory_limit", "4M"}))
{
    workload_t workload;
    /* Reading may overdraw the limit, but not by 64 MiB. */
    faro_reader_t *reader = read_from_previous_rank(ctx, 35000, &workload);
    faro_buffer_t *holds[2000];
    uint32_t num_holds = 0;
    int refusals = 0;
    for (uint32_t index = 0; index < workload.messages; index++) {
        faro_message_t message;
        const faro_status_t status = faro_reader_next(reader, &message);
        if (status != FARO_OK) {
            ASSERT_FAILS(FARO_ERR_LIMIT, status, "memory_limit");
            refusals++;
            while (num_holds > 0) {
                faro_buffer_release(holds[--num_holds]);
            }
            ASSERT_OK(faro_reader_next(reader, &message));
        }
        plan_t plan;
        workload_plan(&workload, 0, 0, index, &plan);
        workload_expect(&plan, &message);
        ASSERT_OK(faro_reader_keep(reader, &holds[num_holds++]));
    }
    ck_assert_int_gt(refusals, 0);
    while (num_holds > 0) {
        faro_buffer_release(holds[--num_holds]);
    }
    faro_reader_close(reader);
}

RANK_TEST_AS(a_destroyed_shuffler_leaves_no_memory_counted, .ranks = "1")
{
    const workload_t workload = workload_small(1);
    ASSERT_OK(faro_shuffler_destroy(workload_shuffled(ctx, &workload)));
    ck_assert_uint_eq(memory_used(ctx), 0);

    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    ASSERT_OK(workload_insert(ctx, &workload, shuffler));
    faro_slot_t slot;
    ASSERT_OK(faro_shuffler_reserve(shuffler, 0, 0, FARO_MIB, &slot));
    ck_assert_uint_ge(memory_used(ctx), FARO_MIB);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ck_assert_uint_eq(memory_used(ctx), 0);
}

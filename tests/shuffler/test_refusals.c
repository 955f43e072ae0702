/* A call that is refused for its arguments or the shuffler's state changes nothing. */
#include "tests/shuffler/workload.h"

#include <faro/mpe.h>

RANK_TEST(an_insert_after_the_finish_is_refused)
{
    const workload_t workload = workload_small(1);
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_writer(shuffler, 5, &writer));
    ASSERT_OK(workload_insert(ctx, &workload, shuffler));
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));

    faro_slot_t slot;
    ASSERT_FAILS(FARO_ERR_STATE, faro_shuffler_insert(shuffler, 0, "m", 1, "p", 1), "finished");
    ASSERT_FAILS(FARO_ERR_STATE, faro_shuffler_reserve(shuffler, 0, 1, 1, &slot), "finished");
    ASSERT_FAILS(FARO_ERR_STATE, faro_writer_insert(writer, 0, "m", 1, "p", 1), "finished");
    ASSERT_STATUS(FARO_ERR_STATE, faro_shuffler_insert_finished(shuffler));

    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));
    ASSERT_FAILS(FARO_ERR_STATE, faro_shuffler_insert(shuffler, 0, "m", 1, "p", 1), "finished");
    ASSERT_OK(workload_verify(ctx, &workload, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST(a_partition_out_of_range_is_refused)
{
    const workload_t workload = workload_small(1);
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    faro_slot_t slot;
    ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_insert(shuffler, 11, "m", 1, "p", 1),
                 "partition 11");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_reserve(shuffler, UINT32_MAX, 1, 1, &slot),
                 "partition 4294967295");
    ASSERT_OK(workload_complete(ctx, &workload, shuffler));
}

RANK_TEST(an_id_still_in_use_is_refused)
{
    const workload_t workload = workload_small(77);
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &workload);
    /* Only one rank tries, so that a refusal which counted as a use would part the ranks. */
    if (faro_rank(ctx) == 0) {
        faro_shuffler_t *second = NULL;
        ASSERT_FAILS(FARO_ERR_EXISTS, workload_try_create(ctx, &workload, &second), "77");
        ck_assert_ptr_null(second);
    }
    ASSERT_OK(workload_verify(ctx, &workload, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ASSERT_OK(workload_run(ctx, &workload));
}

RANK_TEST_AS(a_partition_count_of_zero_or_past_the_maximum_is_refused, .ranks = "2",
             SETTINGS({"shuffler_max_partitions", "11"}))
{
    faro_shuffler_t *shuffler;
    ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_create(ctx, 1, 0, NULL, &shuffler), "partition");
    ASSERT_FAILS(FARO_ERR_LIMIT, faro_shuffler_create(ctx, 1, 12, NULL, &shuffler),
                 "shuffler_max_partitions");
    const workload_t workload = workload_small(1);
    ASSERT_OK(workload_run(ctx, &workload));
}

RANK_TEST_AS(four_billion_partitions_are_refused_by_default, .ranks = "1")
{
    faro_shuffler_t *shuffler;
    ASSERT_FAILS(FARO_ERR_LIMIT, faro_shuffler_create(ctx, 1, UINT32_MAX, NULL, &shuffler),
                 "shuffler_max_partitions");
}

RANK_TEST_AS(a_message_larger_than_the_limit_is_refused_naming_the_parameter, .ranks = "2",
             SETTINGS({"memory_limit", "8M"}))
{
    const workload_t workload = workload_small(1);
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    faro_slot_t slot;
    for (uint32_t partition = 0; partition < 2; partition++) {
        ASSERT_FAILS(FARO_ERR_LIMIT,
                     faro_shuffler_reserve(shuffler, partition, 0, 8 * FARO_MIB + 1, &slot),
                     "memory_limit");
        ASSERT_FAILS(FARO_ERR_LIMIT,
                     faro_shuffler_reserve(shuffler, partition, 5 * FARO_MIB, 5 * FARO_MIB, &slot),
                     "memory_limit");
    }
    ASSERT_OK(workload_complete(ctx, &workload, shuffler));
}

RANK_TEST_AS(sizes_and_writers_past_the_documented_maxima_are_refused, .ranks = "2",
             SETTINGS({"memory_limit", "128G"}))
{
    const workload_t workload = workload_small(1);
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    /* An open block puts the next calls on the fast path, whose sums must not wrap. */
    faro_slot_t slot;
    ASSERT_OK(faro_shuffler_reserve(shuffler, 0, 1, 1, &slot));
    ASSERT_OK(faro_shuffler_discard(shuffler, &slot));

    const size_t sizes[][2] = {{FARO_MAX_METADATA_SIZE + 1, 0},
                               {0, FARO_MAX_PAYLOAD_SIZE + 1},
                               {SIZE_MAX, 0},
                               {0, SIZE_MAX},
                               {16, SIZE_MAX - 15},
                               {SIZE_MAX / 2 + 1, SIZE_MAX / 2 + 1}};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(sizes); i++) {
        test_note("with %zu + %zu bytes", sizes[i][0], sizes[i][1]);
        const char *bound = i < 2 ? "FARO_MAX_" : "memory_limit";
        ASSERT_FAILS(FARO_ERR_LIMIT,
                     faro_shuffler_reserve(shuffler, 0, sizes[i][0], sizes[i][1], &slot), bound);
        ASSERT_FAILS(FARO_ERR_LIMIT,
                     faro_shuffler_insert(shuffler, 0, "m", sizes[i][0], "p", sizes[i][1]), bound);
    }
    faro_writer_t *writer;
    ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_writer(shuffler, FARO_MAX_WRITER + 1, &writer),
                 "FARO_MAX_WRITER");
    ASSERT_OK(workload_complete(ctx, &workload, shuffler));
}

RANK_TEST_AS(null_arguments_are_refused, .ranks = "1")
{
    const workload_t workload = workload_small(1);
    faro_shuffler_t *shuffler;
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_create(NULL, 1, 1, NULL, &shuffler));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_create(ctx, 1, 1, NULL, NULL));
    shuffler = workload_create(ctx, &workload);

    faro_slot_t slot;
    faro_message_t message;
    faro_reader_t *reader;
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_insert(NULL, 0, "m", 1, "p", 1));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_insert(shuffler, 0, NULL, 1, "p", 1));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_insert(shuffler, 0, "m", 1, NULL, 1));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_reserve(NULL, 0, 1, 1, &slot));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_reserve(shuffler, 0, 1, 1, NULL));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_commit(shuffler, NULL));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_writer(shuffler, 0, NULL));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_writer_insert(NULL, 0, "m", 1, "p", 1));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_writer_flush(NULL));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_insert_finished(NULL));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_wait(NULL, 0));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_extract(NULL, 0, &reader));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_reader_next(NULL, &message));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_spill(NULL, 1, NULL));
    ASSERT_OK(faro_shuffler_destroy(NULL));
    faro_reader_close(NULL);
    ASSERT_OK(workload_complete(ctx, &workload, shuffler));
}

RANK_TEST_AS(an_exchange_with_an_empty_slot_is_refused, .ranks = "1")
{
    faro_exchange_t exchange = *faro_exchange(ctx);
    exchange.receive = NULL;
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.exchange = &exchange;
    faro_shuffler_t *shuffler;
    ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_create(ctx, 1, 1, &options, &shuffler),
                 "exchange");
}

RANK_TEST_AS(extract_works_once_for_a_local_partition_after_the_finish, .ranks = "2")
{
    const workload_t workload = workload_small(1);
    const uint32_t own = (uint32_t)faro_rank(ctx);
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    faro_reader_t *reader = NULL;
    ASSERT_OK(workload_insert(ctx, &workload, shuffler));
    ASSERT_FAILS(FARO_ERR_STATE, faro_shuffler_extract(shuffler, own, &reader), "finish");
    ASSERT_STATUS(FARO_ERR_STATE, faro_shuffler_partition_size(shuffler, own, NULL, NULL));

    ASSERT_OK(workload_finish(shuffler));
    ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_extract(shuffler, 1 - own, &reader),
                 rank_name(1 - faro_rank(ctx)));
    ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_extract(shuffler, 11, &reader), "partition 11");
    ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_partition_size(shuffler, 1 - own, NULL, NULL));
    ASSERT_OK(faro_shuffler_partition_size(shuffler, own, NULL, NULL));
    ck_assert_ptr_null(reader);

    ASSERT_OK(workload_verify(ctx, &workload, shuffler));
    ASSERT_FAILS(FARO_ERR_STATE, faro_shuffler_extract(shuffler, own, &reader), "extracted");
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

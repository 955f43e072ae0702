/* Every row arrives once, in order and unchanged, in batches of a useful size. */
#include "tests/shuffler/table/sample.h"

#include <faro/statistics.h>

/* Returns the number of batches that all ranks read. */
static uint64_t shuffle(faro_context_t *ctx, sample_t sample, size_t rows, size_t batch_length)
{
    faro_table_shuffler_t *shuffler = sample_create(ctx, &sample, sample_options());
    sample_insert(ctx, shuffler, &sample, 0, rows, batch_length);
    sample_finish(shuffler);
    const tally_t tally = sample_read_all(ctx, shuffler, &sample);
    ck_assert_uint_eq(tally.rows, sum_over_ranks(ctx, rows));
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));
    return tally.batches;
}

RANK_TEST(rows_arrive_by_source_and_in_input_order)
{
    shuffle(ctx, (sample_t){.partitions = 7}, 30000, 11000);
}

RANK_TEST(dictionaries_may_differ_between_batches_and_ranks)
{
    shuffle(ctx, (sample_t){.partitions = 5, .rotates_colors = true}, 3000, 70);
}

RANK_TEST_AS(a_batch_may_be_larger_than_the_limit, .ranks = "1 3",
             SETTINGS({"memory_limit", "256K"}))
{
    shuffle(ctx, (sample_t){.partitions = 9}, 40000, 40000);
}

RANK_TEST_AS(the_least_limit_is_enough, .ranks = "2", SETTINGS({"memory_limit", "64K"}))
{
    shuffle(ctx, (sample_t){.partitions = 300, .rotates_colors = true}, 3000, 100);
}

RANK_TEST_AS(tiny_batches_are_combined, .ranks = "1 3")
{
    ck_assert_uint_eq(shuffle(ctx, (sample_t){.partitions = 16}, 2000, 1), 16);
}

RANK_TEST_AS(the_small_messages_of_many_partitions_are_combined, .ranks = "3",
             SETTINGS({"memory_limit", "8M"}))
{
    ck_assert_uint_eq(shuffle(ctx, (sample_t){.partitions = 1000}, 40000, 10000), 1000);
}

RANK_TEST(ranks_may_have_no_rows)
{
    shuffle(ctx, (sample_t){.partitions = 3}, faro_rank(ctx) == 1 ? 100 : 0, 100);
}

RANK_TEST_AS(a_rank_without_a_schema_takes_that_of_the_others, .min_ranks = 2)
{
    const sample_t sample = {.partitions = 8};
    const faro_table_options_t options = sample_options();
    faro_table_shuffler_t *shuffler = NULL;
    struct ArrowSchema schema;
    if (faro_rank(ctx) == 0) {
        ASSERT_OK(faro_table_shuffler_create(ctx, 7, 8, NULL, &options, &shuffler));
        ASSERT_FAILS(FARO_ERR_STATE, faro_table_shuffler_schema(shuffler, &schema), "wait");
        ASSERT_OK(faro_table_shuffler_insert_finished(shuffler));
        ASSERT_STATUS(FARO_ERR_TIMEOUT, faro_table_shuffler_wait(shuffler, 1));
    }
    ASSERT_OK(faro_barrier(ctx));
    if (faro_rank(ctx) > 0) {
        shuffler = sample_create(ctx, &sample, options);
        sample_insert(ctx, shuffler, &sample, 0, 500, 500);
        ASSERT_OK(faro_table_shuffler_insert_finished(shuffler));
    }
    ASSERT_OK(faro_table_shuffler_wait(shuffler, FARO_FOREVER));

    ASSERT_OK(faro_table_shuffler_schema(shuffler, &schema));
    ck_assert_str_eq(schema.children[COLOR]->name, "color");
    ck_assert_str_eq(schema.children[COLOR]->dictionary->format, "u");
    schema.release(&schema);
    ck_assert_uint_eq(sample_read_all(ctx, shuffler, &sample).rows,
                      500 * (size_t)(faro_size(ctx) - 1));
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));
}

RANK_TEST_AS(a_table_that_no_rank_describes_has_no_columns, .ranks = "1 2")
{
    faro_table_shuffler_t *shuffler;
    struct ArrowSchema schema;
    ASSERT_OK(faro_table_shuffler_create(ctx, 0, 1, NULL, NULL, &shuffler));
    sample_finish(shuffler);
    ASSERT_OK(faro_table_shuffler_schema(shuffler, &schema));
    ASSERT(strcmp(schema.format, "+s") == 0 && schema.n_children == 0);
    schema.release(&schema);
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));
}

typedef struct crew {
    faro_context_t *ctx;
    faro_table_shuffler_t *shuffler;
    sample_t sample;
} crew_t;

static void insert_as_writer(int index, void *arg)
{
    const crew_t *crew = arg;
    sample_insert(crew->ctx, crew->shuffler, &crew->sample, (uint32_t)index, 5000,
                  index % 2 == 0 ? 50 : 5000);
}

RANK_TEST_AS(many_threads_read_back_by_writer_within_a_small_limit, .ranks = "2",
             SETTINGS({"memory_limit", "2M"}))
{
    enum { THREADS = 16 };
    crew_t crew = {ctx, .sample = {.partitions = 6, .rotates_colors = true}};
    crew.shuffler = sample_create(ctx, &crew.sample, sample_options());
    test_run_threads(THREADS, insert_as_writer, &crew);
    sample_finish(crew.shuffler);
    ck_assert_uint_eq(sample_read_all(ctx, crew.shuffler, &crew.sample).rows, 2 * THREADS * 5000);
    ASSERT_OK(faro_table_shuffler_destroy(crew.shuffler));
}

RANK_TEST_AS(the_caller_may_supply_the_partitions, .ranks = "1 3")
{
    enum { ROWS = 9000 };
    const sample_t sample = {.partitions = 5};
    sample_schema_t schema;
    sample_schema_init(&schema);
    faro_table_options_t options = sample_options();
    struct ArrowArray batch = sample_batch(&sample, sample_id(faro_rank(ctx), 0, 0), ROWS);
    uint32_t partitions[ROWS];
    ASSERT_OK(faro_table_partition(&schema.root, &batch, &options, 5, partitions));

    options.num_keys = 0;
    options.rule = FARO_TABLE_RULE_SUPPLIED;
    options.owner = faro_owner_contiguous;
    faro_table_shuffler_t *shuffler = sample_create(ctx, &sample, options);
    faro_table_writer_t *writer;
    ASSERT_OK(faro_table_shuffler_thread_writer(shuffler, &writer));
    ASSERT_OK(faro_table_writer_insert(writer, &batch, partitions));
    sample_finish(shuffler);
    ck_assert_uint_eq(sample_read_all(ctx, shuffler, &sample).rows, sum_over_ranks(ctx, ROWS));
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));
}

RANK_TEST_AS(every_rank_can_see_which_partition_is_large, .ranks = "1 3")
{
    const sample_t sample = {.partitions = 6, .is_skewed = true};
    faro_table_shuffler_t *shuffler = sample_create(ctx, &sample, sample_options());
    sample_insert(ctx, shuffler, &sample, 0, 5000, 700);
    sample_finish(shuffler);
    uint64_t rows[6], bytes[6];
    ASSERT_OK(faro_table_shuffler_partition_sizes(shuffler, rows, bytes));
    for (uint32_t partition = 0; partition < sample.partitions; partition++) {
        struct ArrowArrayStream stream;
        tally_t tally = {0};
        if (partition % (uint32_t)faro_size(ctx) == (uint32_t)faro_rank(ctx)) {
            ASSERT_OK(faro_table_shuffler_extract(shuffler, partition, &stream));
            tally = sample_drain(&sample, &stream, partition);
        }
        ck_assert_uint_eq(rows[partition], sum_over_ranks(ctx, tally.rows));
        ASSERT(bytes[partition] > rows[partition] * SAMPLE_ROW_SIZE / 2 &&
               bytes[partition] < rows[partition] * SAMPLE_ROW_SIZE * 2);
    }
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));
}

RANK_TEST(a_broadcast_gives_every_rank_all_rows_by_rank)
{
    const sample_t sample = {.partitions = 1, .rotates_colors = true};
    faro_table_options_t options = FARO_TABLE_OPTIONS_INIT;
    options.owner = faro_owner_all;
    faro_table_shuffler_t *shuffler = sample_create(ctx, &sample, options);
    const size_t rows = 3000 * (size_t)faro_rank(ctx) + 1;
    sample_insert(ctx, shuffler, &sample, 0, rows, 2000);
    sample_finish(shuffler);
    struct ArrowArrayStream stream;
    ASSERT_OK(faro_table_shuffler_extract(shuffler, 0, &stream));
    ck_assert_uint_eq(sample_drain(&sample, &stream, 0).rows, sum_over_ranks(ctx, rows));
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));
}

RANK_TEST_AS(streams_batches_and_moved_columns_outlive_the_context, .ranks = "1 2",
             .finalizes = true)
{
    const sample_t sample = {.partitions = 4};
    faro_table_shuffler_t *shuffler = sample_create(ctx, &sample, sample_options());
    sample_insert(ctx, shuffler, &sample, 0, 20000, 20000);
    sample_finish(shuffler);
    const uint32_t *mine;
    ASSERT(faro_table_shuffler_local_partitions(shuffler, &mine) >= 2);
    const uint32_t second = mine[1];
    struct ArrowArrayStream begun, unread;
    struct ArrowArray batch;
    ASSERT_OK(faro_table_shuffler_extract(shuffler, mine[0], &begun));
    ASSERT_OK(faro_table_shuffler_extract(shuffler, second, &unread));
    ASSERT(begun.get_next(&begun, &batch) == 0);
    begun.release(&begun);
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));
    ASSERT_OK(faro_finalize(ctx));

    ASSERT(sample_drain(&sample, &unread, second).rows > 4000);
    int64_t last = -1;
    sample_check_values(&sample, &batch, &last);
    struct ArrowArray ids = *batch.children[ID];
    batch.children[ID]->release = NULL;
    batch.release(&batch);
    ASSERT(((const int64_t *)ids.buffers[1])[ids.length - 1] == last);
    ids.release(&ids);
}

RANK_TEST_AS(a_schema_goes_to_one_rank_and_not_to_all, .ranks = "4",
             SETTINGS({"statistics_collect", "1"}))
{
    const sample_t sample = {.partitions = 4};
    faro_table_shuffler_t *shuffler = sample_create(ctx, &sample, sample_options());
    sample_finish(shuffler);
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));

    faro_statistics_t *statistics;
    faro_traffic_t received;
    ASSERT_OK(faro_context_statistics(ctx, &statistics));
    ASSERT_OK(faro_statistics_traffic(statistics, FARO_RECEIVED, FARO_ALL, FARO_ALL, &received));
    faro_statistics_free(statistics);
    ck_assert_uint_eq(received.messages, faro_rank(ctx) == 0 ? 5 : 1);
}

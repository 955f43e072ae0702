/* The memory promise, for tables. */
#include "tests/shuffler/table/sample.h"

#include <stdlib.h>

static void expect_promise_to_hold(faro_context_t *ctx, sample_t sample, faro_owner_fn owner,
                                   size_t batch_length)
{
    const size_t limit = faro_memory_limit(faro_buffer_manager(ctx), FARO_MEMORY_HOST);
    const size_t rows = (test_sanitized() ? 2 : 10) * limit / SAMPLE_ROW_SIZE;
    faro_table_options_t options = sample_options();
    options.owner = owner;
    const size_t before = test_reset_peak();
    ASSERT_OK(faro_barrier(ctx));

    faro_table_shuffler_t *shuffler = sample_create(ctx, &sample, options);
    sample_insert(ctx, shuffler, &sample, 0, rows, batch_length);
    sample_finish(shuffler);
    const uint64_t copies = owner == faro_owner_all ? (uint64_t)faro_size(ctx) : 1;
    ck_assert_uint_eq(sample_read_all(ctx, shuffler, &sample).rows,
                      copies * sum_over_ranks(ctx, rows));
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));
    ASSERT_OK(faro_barrier(ctx));
    if (before == 0) {
        SKIP("the rows were right, but resident memory cannot be measured here");
    }
    /* Ranks that are threads share one peak, and one allowance. */
    ck_assert_uint_le(test_process_size("VmHWM:"),
                      before + (size_t)test_local_ranks() * limit + 64 * FARO_MIB);
}

#define LIMITED_TEST(sentence)                                                                     \
    RANK_TEST_AS(sentence, .ranks = "2", SETTINGS({"memory_limit", "16M"}))

LIMITED_TEST(the_promise_holds_for_a_stream_of_ten_times_the_limit)
{
    expect_promise_to_hold(ctx, (sample_t){.partitions = 1000}, NULL, 1000);
}

LIMITED_TEST(the_promise_holds_with_nine_rows_in_ten_under_one_key)
{
    expect_promise_to_hold(ctx, (sample_t){.partitions = 64, .is_skewed = true}, NULL, 65536);
}

LIMITED_TEST(the_promise_holds_for_a_broadcast)
{
    expect_promise_to_hold(ctx, (sample_t){.partitions = 1}, faro_owner_all, 65536);
}

enum { WIDE_ROW_SIZE = 1024, WIDE_ROWS = 100 * 1024, MANY_PARTITIONS = 4096 };

/* The last rank inserts 100 MiB as one batch, and all of it goes to partition 0. Returns
 * the size of the largest batch that rank 0 reads. The values are all zeros. */
static size_t shuffle_wide_rows(faro_context_t *ctx, int64_t dictionary_length)
{
    void *zeros = calloc(WIDE_ROWS, WIDE_ROW_SIZE);
    ASSERT(zeros != NULL);
    const void *buffers[] = {NULL, zeros};
    struct ArrowSchema names = {.format = "l", .release = keep_schema};
    struct ArrowSchema key = {.format = "i", .name = "key", .release = keep_schema};
    struct ArrowSchema wide = {.format = "w:1024", .name = "wide", .release = keep_schema};
    struct ArrowSchema name = {
        .format = "i", .name = "name", .dictionary = &names, .release = keep_schema};
    const struct ArrowSchema schema = {.format = "+s",
                                       .n_children = 3,
                                       .children = (struct ArrowSchema *[]){&key, &wide, &name},
                                       .release = keep_schema};
    struct ArrowArray column = {
        .length = WIDE_ROWS, .n_buffers = 2, .buffers = buffers, .release = keep_array};
    struct ArrowArray values = column;
    struct ArrowArray indices = column;
    values.length = dictionary_length;
    indices.dictionary = &values;
    struct ArrowArray batch = {.length = faro_rank(ctx) == faro_size(ctx) - 1 ? WIDE_ROWS : 0,
                               .n_buffers = 1,
                               .buffers = buffers,
                               .n_children = 3,
                               .children = (struct ArrowArray *[]){&column, &column, &indices},
                               .release = keep_array};

    faro_table_options_t options = sample_options();
    options.rule = FARO_TABLE_RULE_COLUMN;
    faro_table_shuffler_t *shuffler;
    ASSERT_OK(faro_table_shuffler_create(ctx, 7, MANY_PARTITIONS, &schema, &options, &shuffler));
    ASSERT_OK(faro_table_shuffler_insert(shuffler, &batch));
    sample_finish(shuffler);
    size_t most_rows = 0;
    if (faro_rank(ctx) == 0) {
        struct ArrowArrayStream stream;
        ASSERT_OK(faro_table_shuffler_extract(shuffler, 0, &stream));
        for (;; batch.release(&batch)) {
            ASSERT_MSG(stream.get_next(&stream, &batch) == 0, "%s", stream.get_last_error(&stream));
            if (batch.release == NULL) {
                break;
            }
            most_rows = faro_max(most_rows, (size_t)batch.length);
        }
        stream.release(&stream);
    }
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));
    free(zeros);
    return most_rows * WIDE_ROW_SIZE;
}

/* Each batch that is read was once such a copy. */
RANK_TEST_AS(pruning_copies_no_more_than_the_promise_allows, .ranks = "1", .engines = "self",
             SETTINGS({"memory_limit", "1G"}))
{
    ck_assert_uint_le(shuffle_wide_rows(ctx, 2 * (int64_t)WIDE_ROWS), 32 * FARO_MIB);
}

JOB_TEST_AS(a_rank_can_read_the_rows_of_one_with_a_far_larger_limit, .ranks = "2", .engines = "ucx")
{
    const char *limit = test_env_number("PMIX_RANK", 0) == 0 ? "64M" : "1G";
    const faro_options_t options = test_options(SETTING_LIST({"memory_limit", limit}));
    faro_context_t *ctx;
    ASSERT_OK(faro_init(&options, &ctx));
    (void)shuffle_wide_rows(ctx, 1);
    ASSERT_OK(faro_finalize(ctx));
}

RANK_TEST_AS(a_program_may_keep_more_than_the_limit, .ranks = "2", SETTINGS({"memory_limit", "2M"}))
{
    enum { ROWS = 5 * 2 * FARO_MIB / SAMPLE_ROW_SIZE, MOST_BATCHES = 1000 };
    const sample_t sample = {.partitions = 2};
    faro_table_shuffler_t *shuffler = sample_create(ctx, &sample, sample_options());
    sample_insert(ctx, shuffler, &sample, 0, ROWS, 10000);
    sample_finish(shuffler);

    struct ArrowArrayStream stream;
    struct ArrowArray batches[MOST_BATCHES];
    size_t count = 0;
    ASSERT_OK(faro_table_shuffler_extract(shuffler, (uint32_t)faro_rank(ctx), &stream));
    do {
        ASSERT(count < MOST_BATCHES);
        ASSERT_MSG(stream.get_next(&stream, &batches[count]) == 0, "%s",
                   stream.get_last_error(&stream));
    } while (batches[count++].release != NULL);
    stream.release(&stream);
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));

    int64_t last = -1;
    uint64_t rows = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        sample_check_values(&sample, &batches[i], &last);
        rows += (uint64_t)batches[i].length;
        batches[i].release(&batches[i]);
    }
    ck_assert_uint_eq(sum_over_ranks(ctx, rows), 2 * ROWS);
}

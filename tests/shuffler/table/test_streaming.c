/* Taking batches as they arrive. */
#include "tests/shuffler/table/sample.h"

enum { PARTITIONS = 6, MOST_RANKS = 8, WRITERS = 2 };

typedef struct taker {
    sample_t sample;
    faro_table_shuffler_t *shuffler;
    int64_t last[PARTITIONS][MOST_RANKS];
    uint64_t rows;
} taker_t;

static void start(faro_context_t *ctx, taker_t *taker)
{
    *taker = (taker_t){.sample = {.partitions = PARTITIONS, .rotates_colors = true}};
    memset(taker->last, 0xFF, sizeof taker->last);
    faro_table_options_t options = sample_options();
    options.streaming = true;
    taker->shuffler = sample_create(ctx, &taker->sample, options);
}

static faro_status_t take(taker_t *taker, int64_t timeout_ms)
{
    uint32_t partition;
    int source;
    struct ArrowArray batch;
    const faro_status_t status =
        faro_table_shuffler_take(taker->shuffler, timeout_ms, &partition, &source, &batch);
    if (status != FARO_OK) {
        return status;
    }
    ASSERT(sample_source(*(const int64_t *)batch.children[ID]->buffers[1]) == source);
    sample_check_partition(&taker->sample, &batch, sample_options(), partition);
    sample_check_values(&taker->sample, &batch, &taker->last[partition][source]);
    ASSERT(sample_source(taker->last[partition][source]) == source);
    taker->rows += (uint64_t)batch.length;
    batch.release(&batch);
    return FARO_OK;
}

static void take_the_rest(taker_t *taker)
{
    faro_status_t status;
    do {
        status = take(taker, FARO_FOREVER);
    } while (status == FARO_OK);
    ASSERT_STATUS(FARO_END, status);
}

RANK_TEST_WITH(batches_are_taken_between_inserts_with_their_own_dictionaries,
               {"memory_limit", "4M"})
{
    enum { BATCHES = 12, LENGTH = 9000 };
    taker_t taker;
    start(ctx, &taker);
    for (size_t i = 0; i < BATCHES; i++) {
        struct ArrowArray batch =
            sample_batch(&taker.sample, sample_id(faro_rank(ctx), 0, i * LENGTH), LENGTH);
        ASSERT_OK(faro_table_shuffler_insert(taker.shuffler, &batch));
        faro_status_t status;
        do {
            status = take(&taker, 0);
        } while (status == FARO_OK);
        ASSERT_STATUS(FARO_ERR_TIMEOUT, status);
    }
    ASSERT_OK(faro_table_shuffler_insert_finished(taker.shuffler));
    take_the_rest(&taker);
    ck_assert_uint_eq(sum_over_ranks(ctx, taker.rows), sum_over_ranks(ctx, BATCHES * LENGTH));
    struct ArrowArrayStream stream;
    ASSERT_FAILS(FARO_ERR_STATE, faro_table_shuffler_extract(taker.shuffler, 0, &stream), "taken");
    ASSERT_OK(faro_table_shuffler_destroy(taker.shuffler));
}

RANK_TEST(flushed_rows_arrive_before_any_rank_has_finished)
{
    taker_t taker;
    start(ctx, &taker);
    faro_table_writer_t *writer;
    ASSERT_OK(faro_table_shuffler_writer(taker.shuffler, 0, &writer));
    sample_insert(ctx, taker.shuffler, &taker.sample, 0, 200, 200);
    ASSERT_OK(faro_table_writer_flush(writer));
    while (sum_over_ranks(ctx, taker.rows) < 200 * (uint64_t)faro_size(ctx)) {
        const faro_status_t status = take(&taker, 1);
        ASSERT(status == FARO_OK || status == FARO_ERR_TIMEOUT);
    }
    ASSERT_OK(faro_table_shuffler_insert_finished(taker.shuffler));
    ASSERT_STATUS(FARO_END, take(&taker, FARO_FOREVER));
    ASSERT_OK(faro_table_shuffler_destroy(taker.shuffler));
}

/* Each writer sends its dictionary once, and then their rows alternate. */
RANK_TEST_AS(writers_that_alternate_keep_their_own_dictionaries, .ranks = "1",
             SETTINGS({"memory_limit", "8M"}))
{
    enum { ROUNDS = 4, LENGTH = 13 * 1000 };
    taker_t taker;
    start(ctx, &taker);
    for (size_t i = 0; i < ROUNDS * WRITERS; i++) {
        faro_table_writer_t *writer;
        ASSERT_OK(faro_table_shuffler_writer(taker.shuffler, i % WRITERS, &writer));
        struct ArrowArray batch =
            sample_batch(&taker.sample, sample_id(0, i % WRITERS, i * LENGTH), LENGTH);
        ASSERT_OK(faro_table_writer_insert(writer, &batch, NULL));
        do {
            memset(taker.last, 0xFF, sizeof taker.last);
        } while (take(&taker, 0) == FARO_OK);
    }
    ASSERT_OK(faro_table_shuffler_insert_finished(taker.shuffler));
    take_the_rest(&taker);
    ck_assert_uint_eq(taker.rows, ROUNDS * WRITERS * LENGTH);
    ASSERT_OK(faro_table_shuffler_destroy(taker.shuffler));
}

RANK_TEST_AS(a_failure_ends_a_take_though_a_rank_has_not_come, .ranks = "3")
{
    taker_t taker = {0};
    if (faro_rank(ctx) < 2) {
        start(ctx, &taker);
        if (faro_rank(ctx) == 1) {
            ASSERT_OK(faro_table_shuffler_shutdown(taker.shuffler, "no more coffee"));
        }
        ASSERT_FAILS(FARO_ERR_CANCELLED, take(&taker, FARO_FOREVER), "no more coffee");
    }
    ASSERT_OK(faro_barrier(ctx));
    ASSERT_OK(faro_table_shuffler_destroy(taker.shuffler));
}

/* A mistake on one rank is an error on every rank, which names the column. */
#include "tests/shuffler/table/sample.h"

#include <errno.h>

static const sample_t sample = {.partitions = 4};

/* All that a rank gives to a table shuffler. */
typedef struct input {
    sample_schema_t schema;
    faro_table_options_t options;
    const char *keys[2];
    uint32_t partitions;
    struct ArrowArray batch;
    const uint32_t *supplied;
} input_t;

static faro_status_t try_shuffle(faro_context_t *ctx, input_t *input)
{
    faro_table_shuffler_t *shuffler = NULL;
    faro_table_writer_t *writer;
    faro_status_t status = faro_table_shuffler_create(
        ctx, 7, input->partitions, &input->schema.root, &input->options, &shuffler);
    if (status == FARO_OK) {
        status = faro_table_shuffler_thread_writer(shuffler, &writer);
    }
    if (status == FARO_OK) {
        status = faro_table_writer_insert(writer, &input->batch, input->supplied);
        ASSERT(input->batch.release == NULL);
    } else {
        input->batch.release(&input->batch);
    }
    if (status == FARO_OK) {
        status = faro_table_shuffler_insert_finished(shuffler);
    }
    if (status == FARO_OK) {
        status = faro_table_shuffler_wait(shuffler, FARO_FOREVER);
    }
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));
    return status;
}

static input_t *sound_input(faro_context_t *ctx, input_t *input)
{
    *input = (input_t){.options = sample_options(),
                       .keys = {"key", "id"},
                       .partitions = sample.partitions,
                       .batch = sample_batch(&sample, sample_id(faro_rank(ctx), 0, 0), 100)};
    input->options.keys = input->keys;
    sample_schema_init(&input->schema);
    return input;
}

/* The last rank runs `mistake` on its `in`. */
#define EXPECT_ALL_TO_FAIL(mistake, status, ...)                                                   \
    do {                                                                                           \
        input_t in;                                                                                \
        sound_input(ctx, &in);                                                                     \
        if (faro_rank(ctx) == faro_size(ctx) - 1) {                                                \
            mistake;                                                                               \
        }                                                                                          \
        ASSERT_FAILS(status, try_shuffle(ctx, &in), __VA_ARGS__);                                  \
    } while (0)

static void expect_id_to_work_again(faro_context_t *ctx)
{
    input_t input;
    ASSERT_OK(try_shuffle(ctx, sound_input(ctx, &input)));
}

RANK_TEST_AS(a_key_that_cannot_be_used_fails_every_rank, .ranks = "1 3")
{
    EXPECT_ALL_TO_FAIL(in.keys[0] = "Key", FARO_ERR_NOT_FOUND, "no column \"Key\"", "\"tags\"");
    EXPECT_ALL_TO_FAIL(in.keys[0] = "tags", FARO_ERR_NOT_SUPPORTED, "column \"tags\"", "list");
    EXPECT_ALL_TO_FAIL(in.schema.columns[ID].name = "key", FARO_ERR_INVALID, "\"key\" names more");
    EXPECT_ALL_TO_FAIL(in.options.num_keys = 0, FARO_ERR_INVALID, "at least one key");
    EXPECT_ALL_TO_FAIL((in.options.rule = FARO_TABLE_RULE_ICEBERG, in.options.num_keys = 2),
                       FARO_ERR_INVALID, "iceberg takes one key");
    EXPECT_ALL_TO_FAIL((in.options.rule = FARO_TABLE_RULE_COLUMN, in.keys[0] = "text"),
                       FARO_ERR_NOT_SUPPORTED, "column \"text\"", "not an integer");
    expect_id_to_work_again(ctx);
}

RANK_TEST_AS(a_schema_that_is_not_sound_fails_every_rank, .ranks = "1 3")
{
    EXPECT_ALL_TO_FAIL(in.schema.tag.format = "q", FARO_ERR_NOT_SUPPORTED, "column \"tags\"",
                       "\"q\"");
    EXPECT_ALL_TO_FAIL(in.schema.columns[ID].format = "d:10", FARO_ERR_INVALID, "column \"id\"");
    EXPECT_ALL_TO_FAIL(in.schema.columns[TAGS].n_children = 0, FARO_ERR_INVALID, "column \"tags\"");
    EXPECT_ALL_TO_FAIL(in.schema.columns[COLOR].format = "g", FARO_ERR_INVALID, "indices");
    EXPECT_ALL_TO_FAIL(in.schema.children[NUM_COLUMNS] = &in.schema.columns[TAGS], FARO_ERR_LIMIT,
                       "column \"tags\"", "nested");
    EXPECT_ALL_TO_FAIL(in.schema.root = in.schema.columns[ID], FARO_ERR_INVALID, "struct");
    expect_id_to_work_again(ctx);
}

/* One pair of metadata, as Arrow encodes it. */
static const char extension[] = "\1\0\0\0\24\0\0\0ARROW:extension:name\4\0\0\0euro";
static const char remark[] = "\1\0\0\0\6\0\0\0remark\2\0\0\0hi";

RANK_TEST_AS(ranks_that_differ_all_fail, .ranks = "2 4")
{
    const faro_status_t mismatch = FARO_ERR_MISMATCH;
    EXPECT_ALL_TO_FAIL(in.schema.columns[ID].format = "g", mismatch,
                       "column \"id\" is int64 for rank 0, but float64 for rank");
    EXPECT_ALL_TO_FAIL(in.schema.tag.format = "f", mismatch, "\"tags\"", "list<item: float32>");
    EXPECT_ALL_TO_FAIL(in.schema.columns[TEXT].name = "words", mismatch, "\"text\"", "\"words\"");
    EXPECT_ALL_TO_FAIL(in.schema.columns[ID].flags = 0, mismatch, "\"id\"", "int64 not null");
    EXPECT_ALL_TO_FAIL(in.schema.columns[COLOR].flags |= ARROW_FLAG_DICTIONARY_ORDERED, mismatch,
                       "\"color\"", "ordered");
    EXPECT_ALL_TO_FAIL(in.schema.columns[ID].metadata = extension, mismatch, "\"id\"", "euro");
    EXPECT_ALL_TO_FAIL((in.schema.root.n_children--, in.batch.n_children--), mismatch,
                       "rank 0 has a column \"tags\"");
    EXPECT_ALL_TO_FAIL(in.keys[0] = "id", mismatch, "on \"key\"", "on \"id\"");
    EXPECT_ALL_TO_FAIL(in.options.rule = FARO_TABLE_RULE_ICEBERG, mismatch,
                       "rule iceberg on \"key\"");
    EXPECT_ALL_TO_FAIL(in.partitions = 5, mismatch, "5 partitions");
    expect_id_to_work_again(ctx);
}

RANK_TEST_AS(metadata_and_the_name_of_a_list_item_may_differ, .ranks = "2")
{
    input_t input;
    sound_input(ctx, &input);
    if (faro_rank(ctx) == 1) {
        input.schema.root.metadata = input.schema.columns[ID].metadata = remark;
        input.schema.tag.name = "element";
    }
    ASSERT_OK(try_shuffle(ctx, &input));
}

RANK_TEST_AS(a_count_that_one_rank_refuses_leaves_none_waiting, .ranks = "2")
{
    input_t input;
    sound_input(ctx, &input)->partitions = faro_rank(ctx) == 0 ? 4 : 0;
    ASSERT(try_shuffle(ctx, &input) < 0);
    ASSERT_CONTAINS(faro_error_message(), "partition");
    expect_id_to_work_again(ctx);
}

RANK_TEST_AS(a_batch_that_is_not_sound_fails_every_rank, .ranks = "1 3")
{
    static const int32_t falling[104] = {[50] = 1};
    static const int8_t indices[103] = {[102] = 5};
    static const uint8_t no_bits[13];
    static const uint32_t supplied[100];
    const faro_status_t invalid = FARO_ERR_INVALID;
    EXPECT_ALL_TO_FAIL(in.batch.n_children = 2, invalid, "2 columns, but the schema has 5");
    EXPECT_ALL_TO_FAIL(in.batch.children[KEY]->length--, invalid, "column \"key\"", "shorter");
    EXPECT_ALL_TO_FAIL(in.batch.children[ID]->offset = -1, invalid, "column \"id\"", "negative");
    EXPECT_ALL_TO_FAIL(in.batch.children[ID]->buffers[1] = NULL, invalid, "column \"id\"", "lacks");
    EXPECT_ALL_TO_FAIL(in.batch.children[TEXT]->buffers[1] = falling, invalid, "\"text\"",
                       "ascend");
    EXPECT_ALL_TO_FAIL(in.batch.children[COLOR]->buffers[1] = indices, invalid, "\"color\"",
                       "index");
    EXPECT_ALL_TO_FAIL(in.batch.children[COLOR]->dictionary->buffers[1] = falling + 48, invalid,
                       "column \"color\"", "ascend");
    EXPECT_ALL_TO_FAIL(in.batch.children[TAGS]->children[0]->length = 1, invalid,
                       "column \"tags\"");
    EXPECT_ALL_TO_FAIL((in.batch.buffers[0] = no_bits, in.batch.null_count = -1), invalid, "null");
    EXPECT_ALL_TO_FAIL(in.supplied = supplied, invalid, "comes with partitions");
    expect_id_to_work_again(ctx);
}

RANK_TEST_AS(a_partition_out_of_range_is_named, .ranks = "1")
{
    static const uint32_t supplied[100] = {[99] = 4};
    EXPECT_ALL_TO_FAIL((in.options.rule = FARO_TABLE_RULE_COLUMN, in.keys[0] = "id"),
                       FARO_ERR_INVALID, "column \"id\" has the partition 4 in row 4");
    EXPECT_ALL_TO_FAIL((in.options.rule = FARO_TABLE_RULE_SUPPLIED, in.options.num_keys = 0,
                        in.supplied = supplied),
                       FARO_ERR_INVALID, "row 99", "partition 4");
}

typedef struct source {
    sample_schema_t schema;
    int batches_left;
    int error;
} source_t;

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema)
{
    *schema = ((source_t *)stream->private_data)->schema.root;
    return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *batch)
{
    source_t *source = stream->private_data;
    *batch = source->batches_left-- > 0 ? sample_batch(&sample, 0, 10) : (struct ArrowArray){0};
    return batch->release != NULL ? 0 : source->error;
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    (void)stream;
    return "the tape has torn";
}

static void release_stream(struct ArrowArrayStream *stream)
{
    stream->release = NULL;
}

/* Only rank 0 has the error, and the format for its ids. */
static faro_status_t shuffle_stream(faro_context_t *ctx, int error, const char *format)
{
    source_t source = {.batches_left = 3};
    sample_schema_init(&source.schema);
    if (faro_rank(ctx) == 0) {
        source.error = error;
        source.schema.columns[ID].format = format;
    }
    struct ArrowArrayStream stream = {get_schema, get_next, get_last_error, release_stream,
                                      &source};
    faro_table_shuffler_t *shuffler = sample_create(ctx, &sample, sample_options());
    faro_status_t status = faro_table_shuffler_insert_stream(shuffler, &stream);
    ASSERT(stream.release == NULL);
    if (status == FARO_OK) {
        status = faro_table_shuffler_insert_finished(shuffler);
    }
    if (status == FARO_OK) {
        status = faro_table_shuffler_wait(shuffler, FARO_FOREVER);
    }
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));
    return status;
}

RANK_TEST_AS(a_stream_that_fails_or_has_another_schema_fails_every_rank, .ranks = "1 3")
{
    ASSERT_FAILS(FARO_ERR_SYSTEM, shuffle_stream(ctx, EIO, "l"), "the tape has torn");
    ASSERT_FAILS(FARO_ERR_MISMATCH, shuffle_stream(ctx, 0, "g"), "\"id\"", "the input stream");
    ASSERT_OK(shuffle_stream(ctx, 0, "l"));
}

RANK_TEST_AS(calls_out_of_turn_are_refused_and_lose_nothing, .ranks = "1")
{
    faro_table_shuffler_t *shuffler = sample_create(ctx, &sample, sample_options()), *twin;
    struct ArrowArrayStream stream;
    struct ArrowArray batch;
    ASSERT_STATUS(FARO_ERR_EXISTS, faro_table_shuffler_create(ctx, 7, 1, NULL, NULL, &twin));
    ASSERT_FAILS(FARO_ERR_INVALID, faro_table_shuffler_create(ctx, 1U << 30, 1, NULL, NULL, &twin),
                 "FARO_MAX_TABLE_ID");
    sample_insert(ctx, shuffler, &sample, 0, 10, 10);
    ASSERT_STATUS(FARO_ERR_STATE, faro_table_shuffler_extract(shuffler, 0, &stream));
    ASSERT_FAILS(FARO_ERR_STATE, faro_table_shuffler_take(shuffler, 0, NULL, NULL, &batch),
                 "streaming");
    sample_finish(shuffler);
    batch = sample_batch(&sample, 10, 10);
    ASSERT_STATUS(FARO_ERR_STATE, faro_table_shuffler_insert(shuffler, &batch));
    ASSERT(batch.release == NULL);
    ASSERT_STATUS(FARO_ERR_INVALID, faro_table_shuffler_extract(shuffler, 4, &stream));
    ck_assert_uint_eq(sample_read_all(ctx, shuffler, &sample).rows, 10);
    ASSERT(faro_table_shuffler_extract(shuffler, 0, &stream) < 0);
    ASSERT_OK(faro_table_shuffler_destroy(shuffler));
}

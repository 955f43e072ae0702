/* Making and checking the sample table. It uses none of the library's own code for arrays. */
#include "tests/shuffler/table/sample.h"

#include <stdlib.h>

enum { NUM_COLORS = 5, LONGEST_TEXT = 80, MOST_TAGS = 3, SLICED_OFF = 3 };

static const char colors[] = "rgbcmrgbcm";
static const int32_t color_offsets[] = {0, 1, 2, 3, 4, 5};

void keep_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

void keep_array(struct ArrowArray *array)
{
    array->release = NULL;
}

static struct ArrowSchema field(const char *name, const char *format)
{
    return (struct ArrowSchema){
        .format = format, .name = name, .flags = ARROW_FLAG_NULLABLE, .release = keep_schema};
}

void sample_schema_init(sample_schema_t *schema)
{
    *schema = (sample_schema_t){.root = field("", "+s"),
                                .columns = {field("id", "l"), field("key", "l"), field("text", "u"),
                                            field("color", "c"), field("tags", "+l")},
                                .color_names = field("", "u"),
                                .tag = field("item", "i")};
    for (size_t i = 0; i < NUM_COLUMNS; i++) {
        schema->children[i] = &schema->columns[i];
    }
    schema->children[NUM_COLUMNS] = &schema->tag;
    schema->root.n_children = NUM_COLUMNS;
    schema->root.children = schema->children;
    schema->columns[COLOR].dictionary = &schema->color_names;
    schema->columns[TAGS].n_children = 1;
    schema->columns[TAGS].children = &schema->children[NUM_COLUMNS];
}

faro_table_options_t sample_options(void)
{
    static const char *const keys[] = {"key"};
    faro_table_options_t options = FARO_TABLE_OPTIONS_INIT;
    options.keys = keys;
    options.num_keys = 1;
    return options;
}

faro_table_shuffler_t *sample_create(faro_context_t *ctx, const sample_t *sample,
                                     faro_table_options_t options)
{
    sample_schema_t schema;
    sample_schema_init(&schema);
    faro_table_shuffler_t *shuffler;
    ASSERT_OK(
        faro_table_shuffler_create(ctx, 7, sample->partitions, &schema.root, &options, &shuffler));
    return shuffler;
}

typedef struct row {
    int64_t key;
    bool has_text;
    size_t text_size;
    char letter;
    size_t color;
    size_t num_tags;
} row_t;

static row_t row_of(const sample_t *sample, int64_t id)
{
    const uint64_t bits = (uint64_t)id * UINT64_C(0x9E3779B97F4A7C15) >> 20;
    return (row_t){.key = sample->is_skewed && id % 10 != 0 ? -1 : (int64_t)(bits % 100003),
                   .has_text = bits % 7 != 0,
                   .text_size = bits % 7 != 0 ? bits / 7 % LONGEST_TEXT : 0,
                   .letter = (char)('a' + bits % 26),
                   .color = bits % NUM_COLORS,
                   .num_tags = bits % (MOST_TAGS + 1)};
}

typedef struct storage {
    struct ArrowArray columns[NUM_COLUMNS], color_names, tag;
    struct ArrowArray *children[NUM_COLUMNS + 1];
    const void *buffers[NUM_COLUMNS + 3][3];
    int64_t *ids, *keys;
    uint8_t *validity;
    int32_t *text_offsets, *tag_offsets, *tags;
    char *text;
    int8_t *indices;
} storage_t;

static void release_batch(struct ArrowArray *batch)
{
    storage_t *storage = batch->private_data;
    void *const blocks[] = {storage->ids,          storage->keys,        storage->validity,
                            storage->text_offsets, storage->tag_offsets, storage->tags,
                            storage->text,         storage->indices,     storage};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(blocks); i++) {
        free(blocks[i]);
    }
    batch->release = NULL;
}

static void *allocate(size_t count, size_t size)
{
    void *block = calloc(faro_max(count, 1), size);
    ASSERT(block != NULL);
    return block;
}

static storage_t *fill_storage(const sample_t *sample, int64_t first, size_t length, size_t turn)
{
    size_t text_size = 1;
    for (size_t i = 0; i < length; i++) {
        text_size += row_of(sample, first + (int64_t)i).text_size;
    }
    storage_t *s = allocate(1, sizeof *s);
    *s = (storage_t){.ids = allocate(length, sizeof *s->ids),
                     .keys = allocate(length, sizeof *s->keys),
                     .validity = allocate((length + 7) / 8, 1),
                     .text_offsets = allocate(length + 1, sizeof *s->text_offsets),
                     .tag_offsets = allocate(length + 1, sizeof *s->tag_offsets),
                     .tags = allocate(length * MOST_TAGS, sizeof *s->tags),
                     .text = allocate(text_size, 1),
                     .indices = allocate(length, 1)};
    for (size_t i = 0; i < length; i++) {
        s->ids[i] = first + (int64_t)i;
        const row_t row = row_of(sample, s->ids[i]);
        s->keys[i] = row.key;
        s->validity[i / 8] |= (uint8_t)(row.has_text << i % 8);
        memset(s->text + s->text_offsets[i], row.letter, row.text_size);
        s->text_offsets[i + 1] = s->text_offsets[i] + (int32_t)row.text_size;
        s->indices[i] = (int8_t)((row.color + NUM_COLORS - turn) % NUM_COLORS);
        s->tag_offsets[i + 1] = s->tag_offsets[i];
        for (size_t tag = 0; tag < row.num_tags; tag++) {
            s->tags[s->tag_offsets[i + 1]++] = row.letter + (int32_t)tag;
        }
    }
    return s;
}

static struct ArrowArray array(size_t length, const void **buffers, const void *validity,
                               const void *values, const void *data)
{
    buffers[0] = validity;
    buffers[1] = values;
    buffers[2] = data;
    return (struct ArrowArray){.length = (int64_t)length,
                               .null_count = validity != NULL ? -1 : 0,
                               .n_buffers = 1 + (values != NULL) + (data != NULL),
                               .buffers = buffers,
                               .release = keep_array};
}

struct ArrowArray sample_batch(const sample_t *sample, int64_t first, size_t count)
{
    const size_t length = SLICED_OFF + count;
    const size_t turn = sample->rotates_colors ? (size_t)first % 13 % NUM_COLORS : 0;
    storage_t *s = fill_storage(sample, first - SLICED_OFF, length, turn);
    const void *(*buffers)[3] = s->buffers;
    s->columns[ID] = array(length, *buffers++, NULL, s->ids, NULL);
    s->columns[KEY] = array(length, *buffers++, NULL, s->keys, NULL);
    s->columns[TEXT] = array(length, *buffers++, s->validity, s->text_offsets, s->text);
    s->columns[COLOR] = array(length, *buffers++, NULL, s->indices, NULL);
    s->columns[TAGS] = array(length, *buffers++, NULL, s->tag_offsets, NULL);
    s->color_names = array(NUM_COLORS, *buffers++, NULL, color_offsets, colors + turn);
    s->tag = array((size_t)s->tag_offsets[length], *buffers++, NULL, s->tags, NULL);
    for (size_t i = 0; i < NUM_COLUMNS; i++) {
        s->children[i] = &s->columns[i];
    }
    s->children[NUM_COLUMNS] = &s->tag;
    s->columns[COLOR].dictionary = &s->color_names;
    s->columns[TAGS].n_children = 1;
    s->columns[TAGS].children = &s->children[NUM_COLUMNS];

    struct ArrowArray batch = array(count, *buffers, NULL, NULL, NULL);
    batch.offset = SLICED_OFF;
    batch.n_children = NUM_COLUMNS;
    batch.children = s->children;
    batch.release = release_batch;
    batch.private_data = s;
    return batch;
}

void sample_insert(faro_context_t *ctx, faro_table_shuffler_t *shuffler, const sample_t *sample,
                   uint32_t writer, size_t rows, size_t batch_length)
{
    faro_table_writer_t *handle;
    ASSERT_OK(faro_table_shuffler_writer(shuffler, writer, &handle));
    for (size_t row = 0; row < rows; row += batch_length) {
        struct ArrowArray batch = sample_batch(sample, sample_id(faro_rank(ctx), writer, row),
                                               faro_min(batch_length, rows - row));
        ASSERT_OK(faro_table_writer_insert(handle, &batch, NULL));
        ASSERT(batch.release == NULL);
    }
}

void sample_finish(faro_table_shuffler_t *shuffler)
{
    ASSERT_OK(faro_table_shuffler_insert_finished(shuffler));
    ASSERT_OK(faro_table_shuffler_wait(shuffler, FARO_FOREVER));
}

/* Returns whether the text is null. */
static bool check_row(const row_t *row, struct ArrowArray *const *columns, size_t i)
{
    ASSERT(((const int64_t *)columns[KEY]->buffers[1])[i] == row->key);

    const uint8_t *validity = columns[TEXT]->buffers[0];
    const int32_t *offsets = columns[TEXT]->buffers[1];
    ASSERT(row->has_text == (validity == NULL || (validity[i / 8] >> i % 8 & 1) != 0));
    ASSERT((size_t)(offsets[i + 1] - offsets[i]) == row->text_size);
    char text[LONGEST_TEXT];
    memset(text, row->letter, sizeof text);
    ASSERT(memcmp((const char *)columns[TEXT]->buffers[2] + offsets[i], text, row->text_size) == 0);

    const struct ArrowArray *names = columns[COLOR]->dictionary;
    const int8_t *indices = columns[COLOR]->buffers[1];
    ASSERT(names->length == NUM_COLORS);
    ASSERT(((const char *)names->buffers[2])[indices[i]] == colors[row->color]);

    offsets = columns[TAGS]->buffers[1];
    const int32_t *tags = columns[TAGS]->children[0]->buffers[1];
    ASSERT((size_t)(offsets[i + 1] - offsets[i]) == row->num_tags);
    for (int32_t at = offsets[i]; at < offsets[i + 1]; at++) {
        ASSERT(tags[at] == row->letter + at - offsets[i]);
    }
    return !row->has_text;
}

void sample_check_values(const sample_t *sample, const struct ArrowArray *batch, int64_t *last)
{
    ASSERT(batch->length > 0 && batch->offset == 0 && batch->n_children == NUM_COLUMNS);
    const int64_t *ids = batch->children[ID]->buffers[1];
    int64_t nulls = 0;
    for (size_t i = 0; i < (size_t)batch->length; i++) {
        ASSERT_MSG(ids[i] > *last, "the id %lx follows %lx", ids[i], *last);
        *last = ids[i];
        const row_t row = row_of(sample, ids[i]);
        nulls += check_row(&row, batch->children, i);
    }
    ASSERT(batch->children[TEXT]->null_count == nulls);
}

void sample_check_partition(const sample_t *sample, const struct ArrowArray *batch,
                            faro_table_options_t options, uint32_t partition)
{
    sample_schema_t schema;
    sample_schema_init(&schema);
    uint32_t *partitions = allocate((size_t)batch->length, sizeof *partitions);
    ASSERT_OK(faro_table_partition(&schema.root, batch, &options, sample->partitions, partitions));
    for (int64_t i = 0; i < batch->length; i++) {
        ASSERT(partitions[i] == partition);
    }
    free(partitions);
}

tally_t sample_drain(const sample_t *sample, struct ArrowArrayStream *stream, uint32_t partition)
{
    tally_t tally = {0};
    for (int64_t last = -1;; tally.batches++) {
        struct ArrowArray batch;
        ASSERT_MSG(stream->get_next(stream, &batch) == 0, "%s", stream->get_last_error(stream));
        if (batch.release == NULL) {
            break;
        }
        sample_check_values(sample, &batch, &last);
        sample_check_partition(sample, &batch, sample_options(), partition);
        tally.rows += (uint64_t)batch.length;
        batch.release(&batch);
    }
    stream->release(stream);
    return tally;
}

uint64_t sum_over_ranks(faro_context_t *ctx, uint64_t number)
{
    uint64_t sum;
    ASSERT_OK(
        faro_comm_allreduce(faro_comm_engine(ctx), &number, &sum, 1, FARO_UINT64, FARO_REDUCE_SUM));
    return sum;
}

tally_t sample_read_all(faro_context_t *ctx, faro_table_shuffler_t *shuffler,
                        const sample_t *sample)
{
    tally_t total = {0};
    const uint32_t *partitions;
    const size_t count = faro_table_shuffler_local_partitions(shuffler, &partitions);
    for (size_t i = 0; i < count; i++) {
        struct ArrowArrayStream stream;
        ASSERT_OK(faro_table_shuffler_extract(shuffler, partitions[i], &stream));
        const tally_t tally = sample_drain(sample, &stream, partitions[i]);
        total.rows += tally.rows;
        total.batches += tally.batches;
    }
    return (tally_t){sum_over_ranks(ctx, total.rows), sum_over_ranks(ctx, total.batches)};
}

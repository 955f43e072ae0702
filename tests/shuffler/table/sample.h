/*
 * A sample table whose every value follows from its row's id, and checks of what comes back. An id
 * is made of a source rank, a writer and a row number, so it ascends in the order of reading.
 *
 *     id: int64, key: int64, text: string, color: dictionary<int8, string>, tags: list<int32>
 */
#ifndef FARO_TESTS_SHUFFLER_TABLE_SAMPLE_H
#define FARO_TESTS_SHUFFLER_TABLE_SAMPLE_H

#include "opal/util/util.h"
#include "tests/support/harness.h"

enum { ID, KEY, TEXT, COLOR, TAGS, NUM_COLUMNS };
/* On average. */
enum { SAMPLE_ROW_SIZE = 70 };

/* It needs no release, may be changed, and must not move. */
typedef struct sample_schema {
    struct ArrowSchema root, columns[NUM_COLUMNS], color_names, tag;
    struct ArrowSchema *children[NUM_COLUMNS + 1];
} sample_schema_t;

void sample_schema_init(sample_schema_t *schema);
/* The `release` of structs that own nothing. */
void keep_schema(struct ArrowSchema *schema);
void keep_array(struct ArrowArray *array);

typedef struct sample {
    uint32_t partitions;
    /* Nine rows in ten have one key. */
    bool is_skewed;
    /* The dictionary's order changes from batch to batch. */
    bool rotates_colors;
} sample_t;

static inline int64_t sample_id(int rank, uint32_t writer, size_t row)
{
    return (int64_t)rank << 48 | (int64_t)writer << 32 | (int64_t)row;
}

static inline int sample_source(int64_t id)
{
    return (int)(id >> 48);
}

/* The key is the column "key". */
faro_table_options_t sample_options(void);
faro_table_shuffler_t *sample_create(faro_context_t *ctx, const sample_t *sample,
                                     faro_table_options_t options);

/* Rows with ids from `first` on. It is a slice of a longer batch. */
struct ArrowArray sample_batch(const sample_t *sample, int64_t first, size_t count);

/* Inserts `rows` rows through a numbered writer. */
void sample_insert(faro_context_t *ctx, faro_table_shuffler_t *shuffler, const sample_t *sample,
                   uint32_t writer, size_t rows, size_t batch_length);

void sample_finish(faro_table_shuffler_t *shuffler);

/* Checks every value of a received batch, and that its ids ascend from above `*last`, which it
 * moves on. */
void sample_check_values(const sample_t *sample, const struct ArrowArray *batch, int64_t *last);
/* Checks that the options' rule sends every row to this partition. */
void sample_check_partition(const sample_t *sample, const struct ArrowArray *batch,
                            faro_table_options_t options, uint32_t partition);

typedef struct tally {
    uint64_t rows;
    uint64_t batches;
} tally_t;

/* Reads a stream to its end, checks it, and releases it. */
tally_t sample_drain(const sample_t *sample, struct ArrowArrayStream *stream, uint32_t partition);
/* The same for all local partitions. It is collective, and gives the sum over the ranks. */
tally_t sample_read_all(faro_context_t *ctx, faro_table_shuffler_t *shuffler,
                        const sample_t *sample);

uint64_t sum_over_ranks(faro_context_t *ctx, uint64_t number);

#endif

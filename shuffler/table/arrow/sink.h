/*
 * Copying rows of arrays into new buffers, in two passes: measure, and once there is room, append.
 * Messages, staged batches and combined batches are all made this way.
 *
 * Sinks lie in an array that mirrors the fields. Nothing here enters a dictionary's values: they
 * are copied as an array of their own.
 */
#ifndef FARO_SHUFFLER_TABLE_ARROW_SINK_H
#define FARO_SHUFFLER_TABLE_ARROW_SINK_H

#include "shuffler/table/arrow/array.h"

enum {
    FARO_SINK_VALIDITY,
    /* Values, offsets, views or type ids. */
    FARO_SINK_VALUES,
    /* The bytes of strings, the sizes of list views, or the offsets of a dense union. */
    FARO_SINK_DATA,
    FARO_SINK_BUFFERS
};

/* What has been measured for, or appended to, one field. */
typedef struct faro_sink {
    size_t length;
    /* The bytes of strings. */
    size_t data_size;
    /* Room for them, all of which an append may write to. */
    size_t data_capacity;
    bool has_validity;
    char *buffers[FARO_SINK_BUFFERS];
} faro_sink_t;

/* The rows go by address. Copying them would have to wait for every store before it, and those of
 * the last call have mostly missed the cache. */
typedef void faro_sink_fn(const faro_field_t *field, const struct ArrowArray *array,
                          const faro_rows_t *rows, faro_sink_t *sink);

/* Adds what the rows need to the sinks' lengths, sizes and `has_validity`. */
faro_sink_fn faro_sink_measure;

/* Adds the `data_size` that row i of a range of strings or views needs to sizes[bins[i]]. One pass
 * in order is faster than measuring each bin's picks. */
void faro_array_tally_strings(const faro_field_t *field, const struct ArrowArray *array,
                              faro_rows_t range, const uint32_t *bins, size_t *sizes);

/* Starts to load the place where about `count` more rows of a flat array will be written. */
void faro_sink_prefetch(const faro_field_t *field, const faro_sink_t *sink, size_t count);

/* Writes the rows behind what the sinks hold, and moves their lengths and sizes on. */
faro_sink_fn faro_sink_append;

/* Calls `visit` on each child of a nested array, in order, with the rows that `rows` consist of.
 * Null list views have none. The run ends of a run-end encoded array are left out. */
void faro_sink_visit_children(const faro_field_t *field, const struct ArrowArray *array,
                              const faro_rows_t *rows, faro_sink_t *sink, faro_sink_fn *visit);

/* Finds the run of the `*next`th of some slots, and moves on over all that follow in that run. */
size_t faro_rows_next_run(const faro_field_t *field, const struct ArrowArray *array,
                          faro_rows_t slots, size_t *next);

/* The sizes of one field's buffers. */
void faro_sink_sizes(const faro_field_t *field, const faro_sink_t *sink,
                     size_t sizes[FARO_SINK_BUFFERS]);

/* The sum of those over a field and all below it. */
size_t faro_sinks_size(const faro_field_t *field, const faro_sink_t *sinks);

/* The first field whose offsets or run ends are too narrow for what was measured, or NULL. */
const faro_field_t *faro_sinks_find_overflow(const faro_field_t *field, const faro_sink_t *sinks);

/* Measures from nothing. */
static inline void faro_sinks_measure_anew(const faro_field_t *field,
                                           const struct ArrowArray *array, faro_rows_t rows,
                                           faro_sink_t *sinks)
{
    memset(sinks, 0, field->span * sizeof *sinks);
    faro_sink_measure(field, array, &rows, sinks);
}

#endif

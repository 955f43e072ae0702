/*
 * Reading Arrow arrays. A *row* is counted from the array's offset, and a *slot* from the start of
 * its buffers. Buffers need not be aligned. Except for the checks, all of this believes the array.
 */
#ifndef FARO_SHUFFLER_TABLE_ARROW_ARRAY_H
#define FARO_SHUFFLER_TABLE_ARROW_ARRAY_H

#include "shuffler/table/arrow/schema.h"

#include <faro/text.h>

/* No array is longer, so lengths can be added and scaled without overflow. */
#define FARO_MAX_ARRAY_LENGTH ((size_t)1 << 40)

enum { FARO_INLINE_VIEW_SIZE = 12 };

/* Where speculative store bypass is off, as in many virtual machines, no load passes a store whose
 * address is not yet known. So a loop whose stores depend on its loads does the loads of this many
 * rows first. */
enum { FARO_LOADS_AHEAD = 4 };

typedef struct faro_view {
    int32_t size;
    /* A value of up to FARO_INLINE_VIEW_SIZE bytes takes the place of these three. */
    char prefix[4];
    int32_t buffer;
    int32_t offset;
} faro_view_t;

/* Some rows of an array: `first + picks[i]`, or without picks, a range. */
typedef struct faro_rows {
    const uint32_t *picks;
    size_t first;
    size_t count;
} faro_rows_t;

/* Does nothing for NULL, or for an array that was released or moved. */
static inline void faro_array_release(struct ArrowArray *array)
{
    if (array != NULL && array->release != NULL) {
        array->release(array);
    }
}

static inline faro_rows_t faro_range(size_t first, size_t count)
{
    return (faro_rows_t){NULL, first, count};
}

static inline faro_rows_t faro_all_rows(const struct ArrowArray *array)
{
    return faro_range(0, (size_t)array->length);
}

static inline size_t faro_rows_at(faro_rows_t rows, size_t i)
{
    return rows.first + (rows.picks != NULL ? rows.picks[i] : i);
}

static inline faro_rows_t faro_array_slots(const struct ArrowArray *array, faro_rows_t rows)
{
    rows.first += (size_t)array->offset;
    return rows;
}

static inline bool faro_bit(const void *bits, size_t slot)
{
    return (((const uint8_t *)bits)[slot / 8] >> slot % 8 & 1) != 0;
}

/* A signed integer of 1, 2, 4 or 8 bytes. */
static FARO_ALWAYS_INLINE int64_t faro_load_signed(const void *buffer, size_t width, size_t slot)
{
    const char *bytes = (const char *)buffer + slot * width;
    int64_t large;
    int32_t medium;
    int16_t small;
    switch (width) {
    case sizeof large:
        memcpy(&large, bytes, sizeof large);
        return large;
    case sizeof medium:
        memcpy(&medium, bytes, sizeof medium);
        return medium;
    case sizeof small:
        memcpy(&small, bytes, sizeof small);
        return small;
    default:
        return (int8_t)*bytes;
    }
}

/* An offset or a size. A negative one becomes huge. */
static FARO_ALWAYS_INLINE size_t faro_load_size(const void *buffer, size_t width, size_t slot)
{
    return (size_t)faro_load_signed(buffer, width, slot);
}

/* An offset, a size, a run end or an index. */
static FARO_ALWAYS_INLINE void faro_store_size(void *buffer, size_t width, size_t slot, size_t size)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tables need little-endian integers");
    char *bytes = (char *)buffer + slot * width;
    if (width == 4) {
        memcpy(bytes, &size, 4);
    } else if (width == 8) {
        memcpy(bytes, &size, 8);
    } else {
        memcpy(bytes, &size, width);
    }
}

/* An integer of the field's type, such as a dictionary's index, widened by its sign. */
static FARO_ALWAYS_INLINE uint64_t faro_load_integer(const faro_field_t *field, const void *buffer,
                                                     size_t slot)
{
    const uint64_t value = (uint64_t)faro_load_signed(buffer, field->width, slot);
    return field->kind == FARO_VALUE_UNSIGNED ? value & UINT64_MAX >> (64 - 8 * field->width)
                                              : value;
}

static inline faro_view_t faro_load_view(const struct ArrowArray *array, size_t slot)
{
    faro_view_t view;
    memcpy(&view, (const char *)array->buffers[1] + slot * sizeof view, sizeof view);
    return view;
}

/* The buffers that hold a view array's long values. */
typedef struct faro_view_data {
    const void *const *buffers;
    const void *sizes;
    /* 0 if none can hold anything. */
    size_t count;
} faro_view_data_t;

static inline size_t faro_view_data_size(faro_view_data_t data, size_t buffer)
{
    return faro_load_size(data.sizes, sizeof(int64_t), buffer);
}

static inline faro_view_data_t faro_array_view_data(const struct ArrowArray *array)
{
    faro_view_data_t data = {array->buffers + 2, array->buffers[array->n_buffers - 1],
                             (size_t)array->n_buffers - 3};
    data.count -= data.count == 1 && faro_view_data_size(data, 0) == 0;
    return data;
}

/* All ones for a view whose value lies in a data buffer, and else 0. Long and short values often
 * alternate at random, so a branch on it would be mispredicted. */
static inline uint32_t faro_view_long_mask(faro_view_t view)
{
    return -(uint32_t)((uint32_t)view.size > FARO_INLINE_VIEW_SIZE);
}

/* NULL if the array has no nulls of its own. */
static inline const void *faro_array_validity(const faro_field_t *field,
                                              const struct ArrowArray *array)
{
    return faro_field_has_validity(field) && array->null_count != 0 ? array->buffers[0] : NULL;
}

static inline bool faro_is_valid(const void *validity, size_t slot)
{
    return validity == NULL || faro_bit(validity, slot);
}

/* The bytes of a valid value whose layout is fixed, binary or view. */
static FARO_ALWAYS_INLINE faro_text_t faro_array_value(const faro_field_t *field,
                                                       const struct ArrowArray *array, size_t slot)
{
    const char *values = array->buffers[1];
    if (field->layout == FARO_LAYOUT_FIXED) {
        return (faro_text_t){field->width > 0 ? values + slot * field->width : "", field->width};
    }
    if (field->layout == FARO_LAYOUT_BINARY) {
        const size_t start = faro_load_size(values, field->width, slot);
        const size_t size = faro_load_size(values, field->width, slot + 1) - start;
        return (faro_text_t){size > 0 ? (const char *)array->buffers[2] + start : "", size};
    }
    const faro_view_t view = faro_load_view(array, slot);
    return (faro_text_t){view.size <= FARO_INLINE_VIEW_SIZE
                             ? values + slot * sizeof view + offsetof(faro_view_t, prefix)
                             : (const char *)array->buffers[2 + view.buffer] + view.offset,
                         (size_t)view.size};
}

static inline size_t faro_array_run_end(const faro_field_t *field, const struct ArrowArray *array,
                                        size_t run)
{
    const struct ArrowArray *ends = array->children[0];
    return faro_load_size(ends->buffers[1], field[1].width, (size_t)ends->offset + run);
}

/* The run that a slot of a run-end encoded array lies in, or the number of runs if in none. */
size_t faro_array_find_run(const faro_field_t *field, const struct ArrowArray *array, size_t slot);

/* Whether two arrays lie in the same memory. It reads no values. */
bool faro_array_is_identical(const faro_field_t *field, const struct ArrowArray *a,
                             const struct ArrowArray *b);

/* Whether two arrays have equal values. It knows only fixed, binary and view layouts, and gives
 * false for the others. */
bool faro_array_is_equal(const faro_field_t *field, const struct ArrowArray *a,
                         const struct ArrowArray *b);

/* Starts to load a range of a flat array's values into the cache. */
void faro_array_prefetch(const faro_field_t *field, const struct ArrowArray *array, size_t first,
                         size_t count);

/* The same for picked rows. */
void faro_array_prefetch_picks(const faro_field_t *field, const struct ArrowArray *array,
                               const faro_rows_t *rows);

/* Checks that a record batch has the tree of structs and buffers that the schema asks for. */
faro_status_t faro_batch_check_shape(const faro_schema_t *schema, const struct ArrowArray *batch);

/* Checks all else that reading a range of a field's rows depends on, except the values of
 * dictionaries, and the sizes of buffers, which Arrow's interface does not give. Both name the
 * column in a failure. */
faro_status_t faro_array_check(const faro_schema_t *schema, const faro_field_t *field,
                               const struct ArrowArray *array, faro_rows_t range);

#endif

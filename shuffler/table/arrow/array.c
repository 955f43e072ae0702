/* Searching, comparing and prefetching arrays. */
#include "shuffler/table/arrow/array.h"

size_t faro_array_find_run(const faro_field_t *field, const struct ArrowArray *array, size_t slot)
{
    size_t low = 0;
    for (size_t high = (size_t)array->children[0]->length; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (faro_array_run_end(field, array, middle) <= slot) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static bool share_memory(const struct ArrowArray *a, const struct ArrowArray *b, bool is_view)
{
    if (a->length != b->length || a->offset != b->offset || a->n_buffers != b->n_buffers ||
        (a->null_count == 0) != (b->null_count == 0)) {
        return false;
    }
    /* A view array's last buffer has the sizes of the others, and is made for each export. */
    for (int64_t i = 0; i < a->n_buffers - is_view; i++) {
        if (a->buffers[i] != b->buffers[i]) {
            return false;
        }
    }
    return true;
}

bool faro_array_is_identical(const faro_field_t *field, const struct ArrowArray *a,
                             const struct ArrowArray *b)
{
    if (!share_memory(a, b, field->layout == FARO_LAYOUT_VIEW)) {
        return false;
    }
    const faro_field_t *child = field + 1;
    for (size_t i = 0; i < field->num_children; i++, child = faro_field_sibling(child)) {
        if (!faro_array_is_identical(child, a->children[i], b->children[i])) {
            return false;
        }
    }
    return !field->is_dictionary || faro_array_is_identical(child, a->dictionary, b->dictionary);
}

bool faro_array_is_equal(const faro_field_t *field, const struct ArrowArray *a,
                         const struct ArrowArray *b)
{
    if (field->span > 1 || !faro_field_is_flat(field) || a->length != b->length) {
        return false;
    }
    const void *validity_a = faro_array_validity(field, a);
    const void *validity_b = faro_array_validity(field, b);
    for (size_t row = 0; row < (size_t)a->length; row++) {
        const size_t slot_a = (size_t)a->offset + row, slot_b = (size_t)b->offset + row;
        const bool is_valid = faro_is_valid(validity_a, slot_a);
        if (is_valid != faro_is_valid(validity_b, slot_b)) {
            return false;
        }
        if (!is_valid) {
            continue;
        }
        const faro_text_t value_a = faro_array_value(field, a, slot_a);
        const faro_text_t value_b = faro_array_value(field, b, slot_b);
        if (value_a.size != value_b.size || memcmp(value_a.data, value_b.data, value_a.size) != 0) {
            return false;
        }
    }
    return true;
}

static void prefetch(const char *buffer, size_t start, size_t end)
{
    for (size_t at = start; at < end; at += FARO_CACHE_LINE) {
        __builtin_prefetch(buffer + at, 0, 2);
    }
}

/* A null view may hold anything. */
static FARO_ALWAYS_INLINE const void *long_value(faro_view_data_t data, faro_view_t view)
{
    const uint32_t mask = faro_view_long_mask(view);
    const size_t buffer = faro_min((uint32_t)view.buffer & mask, data.count - 1);
    return (const void *)((uintptr_t)data.buffers[buffer] + ((uint32_t)view.offset & mask));
}

void faro_array_prefetch(const faro_field_t *field, const struct ArrowArray *array, size_t first,
                         size_t count)
{
    if (!faro_field_is_flat(field) || count == 0) {
        return;
    }
    first += (size_t)array->offset;
    const size_t end = first + count;
    prefetch(array->buffers[1], first * field->width, end * field->width);
    if (field->layout == FARO_LAYOUT_BINARY) {
        prefetch(array->buffers[2], faro_load_size(array->buffers[1], field->width, first),
                 faro_load_size(array->buffers[1], field->width, end));
    } else if (field->layout == FARO_LAYOUT_VIEW) {
        /* Neighbouring values mostly share a line, so every second one is enough. */
        const faro_view_data_t data = faro_array_view_data(array);
        for (size_t slot = first; slot < end && data.count > 0; slot += 2) {
            __builtin_prefetch(long_value(data, faro_load_view(array, slot)), 0, 2);
        }
    }
}

void faro_array_prefetch_picks(const faro_field_t *field, const struct ArrowArray *array,
                               const faro_rows_t *rows)
{
    const size_t first = (size_t)array->offset + rows->first;
    if (field->layout == FARO_LAYOUT_BINARY && array->buffers[2] != NULL) {
        for (size_t i = 0; i < rows->count; i++) {
            __builtin_prefetch(
                (const char *)array->buffers[2] +
                faro_load_size(array->buffers[1], field->width, first + rows->picks[i]));
        }
    } else if (field->layout == FARO_LAYOUT_VIEW && faro_array_view_data(array).count > 0) {
        const faro_view_data_t data = faro_array_view_data(array);
        for (size_t i = 0; i < rows->count; i++) {
            const char *value = long_value(data, faro_load_view(array, first + rows->picks[i]));
            __builtin_prefetch(value);
            __builtin_prefetch((const void *)((uintptr_t)value + 63));
        }
    } else if (faro_field_is_flat(field) && field->width > 0) {
        for (size_t i = 0; i < rows->count; i++) {
            __builtin_prefetch((const char *)array->buffers[1] +
                               (first + rows->picks[i]) * field->width);
        }
    }
}

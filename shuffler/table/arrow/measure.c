/* How much room rows need. */
#include "shuffler/table/arrow/kernels.h"
#include "shuffler/table/arrow/sink.h"

static size_t measure_strings(const faro_field_t *field, const struct ArrowArray *array,
                              faro_rows_t slots)
{
    const char *offsets = (const char *)array->buffers[1] + slots.first * field->width;
    return slots.picks != NULL
               ? faro_kernels()->sum_sizes(offsets, field->width, slots.picks, slots.count)
               : faro_load_size(offsets, field->width, slots.count) -
                     faro_load_size(offsets, field->width, 0);
}

static FARO_ALWAYS_INLINE size_t long_size(const struct ArrowArray *array, const void *validity,
                                           size_t slot)
{
    const faro_view_t view = faro_load_view(array, slot);
    return (uint32_t)view.size & faro_view_long_mask(view) &
           -(uint32_t)faro_is_valid(validity, slot);
}

static size_t measure_views(const faro_field_t *field, const struct ArrowArray *array,
                            faro_rows_t slots)
{
    if (faro_array_view_data(array).count == 0) {
        return 0;
    }
    const void *validity = faro_array_validity(field, array);
    size_t total = 0;
    for (size_t i = 0; i < slots.count; i++) {
        total += long_size(array, validity, faro_rows_at(slots, i));
    }
    return total;
}

void faro_array_tally_strings(const faro_field_t *field, const struct ArrowArray *array,
                              faro_rows_t range, const uint32_t *bins, size_t *restrict sizes)
{
    const size_t first = (size_t)array->offset + range.first;
    if (field->layout == FARO_LAYOUT_BINARY) {
        const void *offsets = array->buffers[1];
        for (size_t i = 0, start = faro_load_size(offsets, field->width, first); i < range.count;
             i++) {
            const size_t end = faro_load_size(offsets, field->width, first + i + 1);
            sizes[bins[i]] += end - start;
            start = end;
        }
    } else if (faro_array_view_data(array).count > 0) {
        const void *validity = faro_array_validity(field, array);
        for (size_t i = 0; i < range.count; i++) {
            sizes[bins[i]] += long_size(array, validity, first + i);
        }
    }
}

void faro_sink_measure(const faro_field_t *field, const struct ArrowArray *array,
                       const faro_rows_t *rows, faro_sink_t *sink)
{
    if (rows->count == 0) {
        return;
    }
    sink->length += rows->count;
    sink->has_validity |= faro_array_validity(field, array) != NULL;
    if (field->layout == FARO_LAYOUT_BINARY) {
        sink->data_size += measure_strings(field, array, faro_array_slots(array, *rows));
    } else if (field->layout == FARO_LAYOUT_VIEW) {
        sink->data_size += measure_views(field, array, faro_array_slots(array, *rows));
    } else if (field->num_children > 0) {
        faro_sink_visit_children(field, array, rows, sink, faro_sink_measure);
    }
    if (field->layout == FARO_LAYOUT_RUN_END) {
        sink[1].length = sink[2].length;
    }
}

void faro_sink_sizes(const faro_field_t *field, const faro_sink_t *sink,
                     size_t sizes[FARO_SINK_BUFFERS])
{
    const size_t bitmap = (sink->length + 7) / 8;
    size_t values = sink->length * field->width;
    size_t data = 0;
    switch (field->layout) {
    case FARO_LAYOUT_BITS:
        values = bitmap;
        break;
    case FARO_LAYOUT_BINARY:
        values += field->width;
        data = sink->data_size;
        break;
    case FARO_LAYOUT_VIEW:
        data = sink->data_size;
        break;
    case FARO_LAYOUT_LIST:
        values += field->width;
        break;
    case FARO_LAYOUT_LIST_VIEW:
        data = values;
        break;
    case FARO_LAYOUT_FIXED_LIST:
        values = 0;
        break;
    case FARO_LAYOUT_DENSE_UNION:
        data = sink->length * sizeof(int32_t);
        break;
    default:
        break;
    }
    sizes[FARO_SINK_VALIDITY] = sink->has_validity ? bitmap : 0;
    sizes[FARO_SINK_VALUES] = values;
    sizes[FARO_SINK_DATA] = data;
}

size_t faro_sinks_size(const faro_field_t *field, const faro_sink_t *sinks)
{
    size_t total = 0;
    for (const faro_field_t *f = field; f < faro_field_sibling(field); f = faro_field_next(f)) {
        size_t sizes[FARO_SINK_BUFFERS];
        faro_sink_sizes(f, &sinks[f - field], sizes);
        total += sizes[FARO_SINK_VALIDITY] + sizes[FARO_SINK_VALUES] + sizes[FARO_SINK_DATA];
    }
    return total;
}

static bool fits(size_t count, size_t width)
{
    return count >> (8 * width - 1) == 0;
}

static bool overflows(const faro_field_t *field, const faro_sink_t *sink)
{
    size_t size;
    switch (field->layout) {
    case FARO_LAYOUT_FIXED:
        return __builtin_mul_overflow(sink->length, field->width, &size) ||
               size > FARO_MAX_ARRAY_LENGTH;
    case FARO_LAYOUT_BINARY:
        return !fits(sink->data_size, field->width);
    case FARO_LAYOUT_VIEW:
        return !fits(sink->data_size, sizeof(int32_t));
    case FARO_LAYOUT_LIST:
    case FARO_LAYOUT_LIST_VIEW:
        return !fits(sink[1].length, field->width);
    case FARO_LAYOUT_DENSE_UNION:
        return !fits(sink->length, sizeof(int32_t));
    case FARO_LAYOUT_RUN_END:
        return !fits(sink->length, field[1].width);
    default:
        return false;
    }
}

const faro_field_t *faro_sinks_find_overflow(const faro_field_t *field, const faro_sink_t *sinks)
{
    for (const faro_field_t *f = field; f < faro_field_sibling(field); f = faro_field_next(f)) {
        const faro_sink_t *sink = &sinks[f - field];
        if (sink->length > FARO_MAX_ARRAY_LENGTH || sink->data_size > FARO_MAX_ARRAY_LENGTH ||
            overflows(f, sink)) {
            return f;
        }
    }
    return NULL;
}

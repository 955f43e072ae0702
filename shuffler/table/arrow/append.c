/* Writing rows into sinks that have room for them. */
#include "shuffler/table/arrow/kernels.h"
#include "shuffler/table/arrow/sink.h"

/* Up to 8 bits, from the `i`th of the slots. Without a source, all are set. */
static FARO_ALWAYS_INLINE unsigned load_bits(const uint8_t *source, faro_rows_t slots, size_t i,
                                             size_t count)
{
    const unsigned mask = (1U << count) - 1;
    if (source == NULL) {
        return mask;
    }
    if (slots.picks == NULL) {
        const size_t slot = slots.first + i;
        return (source[slot / 8] | (unsigned)source[(slot + count - 1) / 8] << 8) >> slot % 8 &
               mask;
    }
    unsigned bits = 0;
    for (size_t j = 0; j < count; j++) {
        bits |= (unsigned)faro_bit(source, slots.first + slots.picks[i + j]) << j;
    }
    return bits;
}

/* The bits beyond the last are left clear. */
static FARO_ALWAYS_INLINE void append_bits(const void *source, faro_rows_t slots, char *target,
                                           size_t length)
{
    uint8_t *next = (uint8_t *)target + length / 8;
    size_t i = 0;
    if (length % 8 != 0) {
        i = faro_min(8 - length % 8, slots.count);
        *next++ |= (uint8_t)(load_bits(source, slots, 0, i) << length % 8);
    }
    for (; i + 8 <= slots.count; i += 8) {
        *next++ = (uint8_t)load_bits(source, slots, i, 8);
    }
    if (i < slots.count) {
        *next = (uint8_t)load_bits(source, slots, i, slots.count - i);
    }
}

static FARO_ALWAYS_INLINE void append_values(const char *source, size_t width, faro_rows_t slots,
                                             faro_sink_t *sink)
{
    if (width == 0) {
        return;
    }
    char *target = sink->buffers[FARO_SINK_VALUES] + sink->length * width;
    source += slots.first * width;
    if (slots.picks == NULL) {
        memcpy(target, source, slots.count * width);
    } else {
        faro_kernels()->gather(source, width, slots.picks, slots.count, target);
    }
}

/* Writes the offsets of lists, or of a range of strings, and returns the last. */
static FARO_ALWAYS_INLINE size_t append_offsets(const faro_field_t *field,
                                                const struct ArrowArray *array, faro_rows_t slots,
                                                size_t end, faro_sink_t *sink)
{
    const size_t width = field->width;
    const char *source = (const char *)array->buffers[1] + slots.first * width;
    char *target = sink->buffers[FARO_SINK_VALUES] + (sink->length + 1) * width;
    if (slots.picks == NULL) {
        const size_t shift = end - faro_load_size(source, width, 0);
        faro_kernels()->shift(source + width, width, slots.count, shift, target);
        return faro_load_size(source, width, slots.count) + shift;
    }
    for (size_t i = 0; i < slots.count; i++) {
        end += faro_load_size(source, width, slots.picks[i] + (size_t)1) -
               faro_load_size(source, width, slots.picks[i]);
        faro_store_size(target, width, i, end);
    }
    return end;
}

static void append_strings(const faro_field_t *field, const struct ArrowArray *array,
                           faro_rows_t slots, faro_sink_t *sink)
{
    const size_t width = field->width;
    const char *offsets = array->buffers[1];
    const size_t data_end = faro_load_size(offsets, width, (size_t)(array->offset + array->length));
    if (slots.picks != NULL && data_end > 0) {
        const size_t data_size = data_end - faro_load_size(offsets, width, (size_t)array->offset);
        const faro_strings_t strings = {.offsets = offsets + slots.first * width,
                                        .width = width,
                                        .data = array->buffers[2],
                                        .data_end = data_end,
                                        .data_size = data_size,
                                        .length = (size_t)array->length};
        faro_kernels()->gather_strings(&strings, slots.picks, slots.count, sink);
        return;
    }
    const size_t end = append_offsets(field, array, slots, sink->data_size, sink);
    if (end > sink->data_size) {
        memcpy(sink->buffers[FARO_SINK_DATA] + sink->data_size,
               (const char *)array->buffers[2] + faro_load_size(offsets, width, slots.first),
               end - sink->data_size);
    }
    sink->data_size = end;
}

static void append_views(const faro_field_t *field, const struct ArrowArray *array,
                         faro_rows_t slots, faro_sink_t *sink)
{
    const void *validity = faro_array_validity(field, array);
    if (validity == NULL && faro_array_view_data(array).count == 0) {
        append_values(array->buffers[1], field->width, slots, sink);
    } else {
        faro_kernels()->gather_views(array, validity, &slots, sink);
    }
}

static void append_list_views(const faro_field_t *field, const struct ArrowArray *array,
                              faro_rows_t slots, faro_sink_t *sink)
{
    const void *validity = faro_array_validity(field, array);
    size_t end = sink[1].length;
    for (size_t i = 0; i < slots.count; i++) {
        const size_t slot = faro_rows_at(slots, i);
        const size_t size = faro_is_valid(validity, slot)
                                ? faro_load_size(array->buffers[2], field->width, slot)
                                : 0;
        faro_store_size(sink->buffers[FARO_SINK_VALUES], field->width, sink->length + i, end);
        faro_store_size(sink->buffers[FARO_SINK_DATA], field->width, sink->length + i, size);
        end += size;
    }
}

static void append_union_offsets(const faro_field_t *field, size_t count, faro_sink_t *sink)
{
    size_t lengths[FARO_NUM_TYPE_IDS];
    const faro_field_t *child = field + 1;
    for (size_t i = 0; i < field->num_children; i++, child = faro_field_sibling(child)) {
        lengths[i] = sink[child - field].length;
    }
    const uint8_t *type_ids = (const uint8_t *)sink->buffers[FARO_SINK_VALUES];
    for (size_t row = sink->length; row < sink->length + count; row++) {
        faro_store_size(sink->buffers[FARO_SINK_DATA], sizeof(int32_t), row,
                        lengths[field->child_of_type_id[type_ids[row]]]++);
    }
}

static void append_run_ends(const faro_field_t *field, const struct ArrowArray *array,
                            faro_rows_t slots, faro_sink_t *sink)
{
    faro_sink_t *ends = sink + 1;
    for (size_t next = 0; next < slots.count;) {
        (void)faro_rows_next_run(field, array, slots, &next);
        faro_store_size(ends->buffers[FARO_SINK_VALUES], field[1].width, ends->length++,
                        sink->length + next);
    }
}

static void prefetch_to_write(const char *start, size_t size)
{
    for (size_t at = 0; at < size; at += FARO_CACHE_LINE) {
        __builtin_prefetch(start + at, 1);
    }
}

void faro_sink_prefetch(const faro_field_t *field, const faro_sink_t *sink, size_t count)
{
    enum { TYPICAL_STRING = 32 };
    if (faro_field_is_flat(field)) {
        prefetch_to_write(sink->buffers[FARO_SINK_VALUES] + sink->length * field->width,
                          count * field->width);
        prefetch_to_write(sink->buffers[FARO_SINK_DATA] + sink->data_size,
                          faro_min(sink->data_capacity - sink->data_size, count * TYPICAL_STRING));
    }
}

void faro_sink_append(const faro_field_t *field, const struct ArrowArray *array,
                      const faro_rows_t *rows, faro_sink_t *sink)
{
    if (rows->count == 0) {
        return;
    }
    const faro_rows_t slots = faro_array_slots(array, *rows);
    if (sink->has_validity) {
        append_bits(faro_array_validity(field, array), slots, sink->buffers[FARO_SINK_VALIDITY],
                    sink->length);
    }
    switch (field->layout) {
    case FARO_LAYOUT_NULL:
    case FARO_LAYOUT_FIXED_LIST:
    case FARO_LAYOUT_STRUCT:
        break;
    case FARO_LAYOUT_BITS:
        append_bits(array->buffers[1], slots, sink->buffers[FARO_SINK_VALUES], sink->length);
        break;
    case FARO_LAYOUT_FIXED:
        append_values(array->buffers[1], field->width, slots, sink);
        break;
    case FARO_LAYOUT_BINARY:
        append_strings(field, array, slots, sink);
        break;
    case FARO_LAYOUT_VIEW:
        append_views(field, array, slots, sink);
        break;
    case FARO_LAYOUT_LIST:
        (void)append_offsets(field, array, slots, sink[1].length, sink);
        break;
    case FARO_LAYOUT_LIST_VIEW:
        append_list_views(field, array, slots, sink);
        break;
    case FARO_LAYOUT_SPARSE_UNION:
        append_values(array->buffers[0], field->width, slots, sink);
        break;
    case FARO_LAYOUT_DENSE_UNION:
        append_values(array->buffers[0], field->width, slots, sink);
        append_union_offsets(field, slots.count, sink);
        break;
    case FARO_LAYOUT_RUN_END:
        append_run_ends(field, array, slots, sink);
        break;
    }
    sink->length += rows->count;
    if (field->num_children > 0) {
        faro_sink_visit_children(field, array, rows, sink, faro_sink_append);
    }
}

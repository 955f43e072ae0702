/* The kernels' code. A file that includes it defines KERNELS, the table's name; KERNEL_TARGET, the
 * attribute for its instruction set; and VECTOR_SIZE. Loops are inlined for each constant width. */
#include "shuffler/table/arrow/kernels.h"

#define KERNEL static KERNEL_TARGET
#define LOOP static KERNEL_TARGET FARO_ALWAYS_INLINE

typedef uint32_t narrow_vector_t __attribute__((vector_size(VECTOR_SIZE), aligned(1), may_alias));
typedef uint64_t wide_vector_t __attribute__((vector_size(VECTOR_SIZE), aligned(1), may_alias));

/* Offsets ascend from 0 if none of them, and no difference, has its sign bit set. */
LOOP bool ascend_at(const char *offsets, size_t width, size_t count)
{
    const size_t lanes = VECTOR_SIZE / width;
    wide_vector_t signs = {0};
    size_t i = 0;
    for (; i + lanes <= count; i += lanes) {
        const wide_vector_t starts = *(const wide_vector_t *)(offsets + i * width);
        const wide_vector_t ends = *(const wide_vector_t *)(offsets + (i + 1) * width);
        if (width == 4) {
            signs |= ends | (wide_vector_t)((narrow_vector_t)ends - (narrow_vector_t)starts);
        } else {
            signs |= ends | (ends - starts);
        }
    }
    uint64_t all = 0;
    for (size_t lane = 0; lane < VECTOR_SIZE / sizeof all; lane++) {
        all |= signs[lane] | (width == 4 ? signs[lane] << 32 : 0);
    }
    for (; i < count; i++) {
        const size_t end = faro_load_size(offsets, width, i + 1);
        all |= end | (end - faro_load_size(offsets, width, i));
    }
    return (all | faro_load_size(offsets, width, 0)) <= INT64_MAX;
}

KERNEL bool ascend(const char *offsets, size_t width, size_t count)
{
    return width == 4 ? ascend_at(offsets, 4, count) : ascend_at(offsets, 8, count);
}

LOOP void shift_at(const char *offsets, size_t width, size_t count, size_t amount, char *target)
{
    const size_t lanes = VECTOR_SIZE / width;
    size_t i = 0;
    for (; i + lanes <= count; i += lanes) {
        const size_t at = i * width;
        if (width == 4) {
            *(narrow_vector_t *)(target + at) =
                *(const narrow_vector_t *)(offsets + at) + (uint32_t)amount;
        } else {
            *(wide_vector_t *)(target + at) = *(const wide_vector_t *)(offsets + at) + amount;
        }
    }
    for (; i < count; i++) {
        faro_store_size(target, width, i, faro_load_size(offsets, width, i) + amount);
    }
}

KERNEL void shift(const char *offsets, size_t width, size_t count, size_t amount, char *target)
{
    if (width == 4) {
        shift_at(offsets, 4, count, amount, target);
    } else {
        shift_at(offsets, 8, count, amount, target);
    }
}

LOOP size_t sum_sizes_at(const char *offsets, size_t width, const uint32_t *picks, size_t count)
{
    size_t total = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const size_t pick = picks[i];
        total += faro_load_size(offsets, width, pick + 1) - faro_load_size(offsets, width, pick);
    }
    return total;
}

KERNEL size_t sum_sizes(const char *offsets, size_t width, const uint32_t *picks, size_t count)
{
    return width == 4 ? sum_sizes_at(offsets, 4, picks, count)
                      : sum_sizes_at(offsets, 8, picks, count);
}

LOOP void gather_at(const char *values, size_t width, const uint32_t *picks, size_t count,
                    char *target)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        memcpy(target + i * width, values + picks[i] * width, width);
    }
}

KERNEL void gather(const char *values, size_t width, const uint32_t *picks, size_t count,
                   char *target)
{
    switch (width) {
    case 1:
        gather_at(values, 1, picks, count, target);
        break;
    case 2:
        gather_at(values, 2, picks, count, target);
        break;
    case 4:
        gather_at(values, 4, picks, count, target);
        break;
    case 8:
        gather_at(values, 8, picks, count, target);
        break;
    case 16:
        gather_at(values, 16, picks, count, target);
        break;
    default:
        gather_at(values, width, picks, count, target);
    }
}

/* Copies a short value with moves of `move` bytes, whatever its size, where both sides have that
 * much room. The next value overwrites the excess. That saves a call and a mispredicted branch. */
LOOP void copy_value(char *target, size_t target_room, const char *source, size_t source_room,
                     size_t size, size_t move)
{
    if (FARO_UNLIKELY((size > move) | (target_room < move) | (source_room < move))) {
        memcpy(target, source, size);
    } else if (move < VECTOR_SIZE) {
        memcpy(target, source, move);
    } else {
#pragma GCC unroll 4
        for (size_t at = 0; at < move; at += VECTOR_SIZE) {
            *(wide_vector_t *)(target + at) = *(const wide_vector_t *)(source + at);
        }
    }
}

LOOP void gather_strings_at(faro_strings_t strings, size_t width, size_t move,
                            const uint32_t *picks, size_t count, faro_sink_t *sink)
{
    char *const offsets = sink->buffers[FARO_SINK_VALUES] + (sink->length + 1) * width;
    char *const data = sink->buffers[FARO_SINK_DATA];
    const size_t capacity = sink->data_capacity;
    size_t end = sink->data_size;
    for (size_t i = 0; i < count; i++) {
        const size_t pick = picks[i];
        const size_t start = faro_load_size(strings.offsets, width, pick);
        const size_t size = faro_load_size(strings.offsets, width, pick + 1) - start;
        copy_value(data + end, capacity - end, strings.data + start, strings.data_end - start, size,
                   move);
        end += size;
        faro_store_size(offsets, width, i, end);
    }
    sink->data_size = end;
}

LOOP void gather_strings_by_size(const faro_strings_t *strings, size_t width, const uint32_t *picks,
                                 size_t count, faro_sink_t *sink)
{
    if (strings->data_size <= 3 * strings->length) {
        gather_strings_at(*strings, width, 8, picks, count, sink);
    } else if (strings->data_size <= 16 * strings->length) {
        gather_strings_at(*strings, width, 32, picks, count, sink);
    } else {
        gather_strings_at(*strings, width, 64, picks, count, sink);
    }
}

KERNEL void gather_strings(const faro_strings_t *strings, const uint32_t *picks, size_t count,
                           faro_sink_t *sink)
{
    if (strings->width == 4) {
        gather_strings_by_size(strings, 4, picks, count, sink);
    } else {
        gather_strings_by_size(strings, 8, picks, count, sink);
    }
}

/* A sink has one data buffer, with only the values that its rows use. */
KERNEL void gather_views(const struct ArrowArray *array, const void *validity, faro_rows_t slots,
                         faro_sink_t *sink)
{
    const char *const source = array->buffers[1];
    const void *const *const buffers = array->buffers + 2;
    const void *const sizes = array->buffers[array->n_buffers - 1];
    char *const data = sink->buffers[FARO_SINK_DATA];
    const size_t capacity = sink->data_capacity;
    char *target = sink->buffers[FARO_SINK_VALUES] + sink->length * sizeof(faro_view_t);
    size_t end = sink->data_size;
    for (size_t i = 0; i < slots.count; i++, target += sizeof(faro_view_t)) {
        const size_t slot = faro_rows_at(slots, i);
        if (!faro_is_valid(validity, slot)) {
            memset(target, 0, sizeof(faro_view_t));
            continue;
        }
        faro_view_t view;
        memcpy(&view, source + slot * sizeof view, sizeof view);
        memcpy(target, source + slot * sizeof view, sizeof view);
        if (view.size > FARO_INLINE_VIEW_SIZE) {
            const size_t start = (size_t)view.offset;
            copy_value(data + end, capacity - end, (const char *)buffers[view.buffer] + start,
                       faro_load_size(sizes, sizeof(int64_t), (size_t)view.buffer) - start,
                       (size_t)view.size, 64);
            const int32_t place[] = {0, (int32_t)end};
            memcpy(target + offsetof(faro_view_t, buffer), place, sizeof place);
            end += (size_t)view.size;
        }
    }
    sink->data_size = end;
}

const faro_kernels_t KERNELS = {ascend, shift, sum_sizes, gather, gather_strings, gather_views};

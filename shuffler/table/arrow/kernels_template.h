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

/* A value to copy, and how much may be read from its start. */
typedef struct piece {
    const char *start;
    size_t size;
    size_t room;
} piece_t;

/* Copies a short value with moves of `move` bytes, whatever its size, where both sides have that
 * much room. The next value overwrites the excess. That saves a call and a mispredicted branch. */
LOOP void copy_piece(piece_t piece, size_t move, char *target, size_t room)
{
    if (FARO_UNLIKELY(piece.size > move || piece.room < move || room < move)) {
        faro_copy(target, piece.start, piece.size);
    } else if (move < VECTOR_SIZE) {
        memcpy(target, piece.start, move);
    } else {
#pragma GCC unroll 4
        for (size_t at = 0; at < move; at += VECTOR_SIZE) {
            *(wide_vector_t *)(target + at) = *(const wide_vector_t *)(piece.start + at);
        }
    }
}

/* A sink's data, in variables that no store through a `char *` can change. */
typedef struct output {
    char *data;
    size_t end;
    size_t capacity;
} output_t;

LOOP void copy_pieces(const piece_t *pieces, size_t count, size_t move, output_t *output)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        copy_piece(pieces[i], move, output->data + output->end, output->capacity - output->end);
        output->end += pieces[i].size;
    }
}

/* Takes up to FARO_LOADS_AHEAD rows. */
LOOP void gather_few_strings(faro_strings_t strings, size_t width, size_t move,
                             const uint32_t *picks, size_t count, char *offsets, output_t *output)
{
    piece_t pieces[FARO_LOADS_AHEAD];
    size_t end = output->end;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const size_t pick = picks[i];
        const size_t start = faro_load_size(strings.offsets, width, pick);
        const size_t size = faro_load_size(strings.offsets, width, pick + 1) - start;
        pieces[i] = (piece_t){strings.data + start, size, strings.data_end - start};
        end += size;
        faro_store_size(offsets, width, i, end);
    }
    copy_pieces(pieces, count, move, output);
}

LOOP void gather_strings_at(faro_strings_t strings, size_t width, size_t move,
                            const uint32_t *picks, size_t count, faro_sink_t *sink)
{
    char *const offsets = sink->buffers[FARO_SINK_VALUES] + (sink->length + 1) * width;
    output_t output = {sink->buffers[FARO_SINK_DATA], sink->data_size, sink->data_capacity};
    size_t i = 0;
    for (; i + FARO_LOADS_AHEAD <= count; i += FARO_LOADS_AHEAD) {
        gather_few_strings(strings, width, move, picks + i, FARO_LOADS_AHEAD, offsets + i * width,
                           &output);
    }
    for (; i < count; i++) {
        gather_few_strings(strings, width, move, picks + i, 1, offsets + i * width, &output);
    }
    sink->data_size = output.end;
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

/* Each vector holds whole views, whose sizes are every fourth lane. */
LOOP bool views_are_short(const char *views, size_t count)
{
    enum { PER_VECTOR = VECTOR_SIZE / sizeof(faro_view_t) };
    narrow_vector_t are_long = {0};
    size_t i = 0;
    for (; i + PER_VECTOR <= count; i += PER_VECTOR) {
        are_long |= (narrow_vector_t)(*(const narrow_vector_t *)(views + i * sizeof(faro_view_t)) >
                                      FARO_INLINE_VIEW_SIZE);
    }
    bool any = false;
    for (size_t view = 0; view < PER_VECTOR; view++) {
        any |= are_long[4 * view] != 0;
    }
    for (; i < count; i++) {
        any |= faro_load_size(views, sizeof(int32_t), 4 * i) > FARO_INLINE_VIEW_SIZE;
    }
    return !any;
}

/* A negative number, or an end beyond its buffer, sets the sign bit of `faults`. */
KERNEL bool views_are_sound(const struct ArrowArray *array, size_t first, size_t count)
{
    const faro_view_data_t data = faro_array_view_data(array);
    if (data.count == 0) {
        return views_are_short((const char *)array->buffers[1] + first * sizeof(faro_view_t),
                               count);
    }
    const int64_t last = (int64_t)data.count - 1;
    int64_t faults = 0;
    for (size_t slot = first; slot < first + count; slot++) {
        const faro_view_t view = faro_load_view(array, slot);
        const size_t buffer = faro_min((uint32_t)view.buffer, (size_t)last);
        const int64_t room = (int64_t)faro_view_data_size(data, buffer) - view.offset - view.size;
        faults |= (view.size | view.buffer | view.offset | (last - view.buffer) | room) &
                  (int32_t)faro_view_long_mask(view);
    }
    return faults >= 0;
}

typedef struct views {
    const char *views;
    const void *validity;
    faro_view_data_t data;
} views_t;

/* A sink has one data buffer, with only the values that its rows use. A short value goes through
 * the same steps as a long one, as if it were the empty start of the first buffer. */
LOOP void gather_few_views(views_t source, faro_rows_t slots, size_t first, size_t count,
                           char *views, output_t *output)
{
    piece_t pieces[FARO_LOADS_AHEAD];
    size_t end = output->end;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const size_t slot = faro_rows_at(slots, first + i);
        const uint64_t if_valid = -(uint64_t)faro_is_valid(source.validity, slot);
        /* The size and the prefix; then the buffer and the offset. */
        const uint64_t head = faro_load_size(source.views, sizeof head, 2 * slot) & if_valid;
        const uint64_t tail = faro_load_size(source.views, sizeof tail, 2 * slot + 1) & if_valid;
        const uint64_t if_long = -(uint64_t)((uint32_t)head > FARO_INLINE_VIEW_SIZE);
        faro_store_size(views, sizeof head, 2 * (first + i), head);
        faro_store_size(views, sizeof tail, 2 * (first + i) + 1,
                        (tail & ~if_long) | (end << 32 & if_long));

        const size_t buffer = (uint32_t)(tail & if_long), start = (tail & if_long) >> 32;
        const char *data = source.data.buffers[buffer];
        pieces[i] = (piece_t){data != NULL ? data + start : "", (uint32_t)(head & if_long),
                              faro_view_data_size(source.data, buffer) - start};
        end += pieces[i].size;
    }
    copy_pieces(pieces, count, 64, output);
}

LOOP void gather_views_from(const struct ArrowArray *array, const void *validity, faro_rows_t slots,
                            faro_sink_t *sink)
{
    static const void *const no_buffers[] = {NULL};
    static const int64_t no_sizes[] = {0};
    views_t source = {array->buffers[1], validity, faro_array_view_data(array)};
    if (source.data.count == 0) {
        source.data = (faro_view_data_t){no_buffers, no_sizes, 1};
    }
    char *const views = sink->buffers[FARO_SINK_VALUES] + sink->length * sizeof(faro_view_t);
    output_t output = {sink->buffers[FARO_SINK_DATA], sink->data_size, sink->data_capacity};
    size_t i = 0;
    for (; i + FARO_LOADS_AHEAD <= slots.count; i += FARO_LOADS_AHEAD) {
        gather_few_views(source, slots, i, FARO_LOADS_AHEAD, views, &output);
    }
    for (; i < slots.count; i++) {
        gather_few_views(source, slots, i, 1, views, &output);
    }
    sink->data_size = output.end;
}

KERNEL void gather_views(const struct ArrowArray *array, const void *validity,
                         const faro_rows_t *slots, faro_sink_t *sink)
{
    if (validity == NULL && slots->picks != NULL) {
        gather_views_from(array, NULL, *slots, sink);
    } else {
        gather_views_from(array, validity, *slots, sink);
    }
}

const faro_kernels_t KERNELS = {.ascend = ascend,
                                .shift = shift,
                                .sum_sizes = sum_sizes,
                                .views_are_sound = views_are_sound,
                                .gather = gather,
                                .gather_strings = gather_strings,
                                .gather_views = gather_views};

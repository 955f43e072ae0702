/*
 * Copying any range of a type's packed bytes. A seek costs a division and a binary search at each
 * level of the tree, whatever the offset.
 *
 * Places in memory are offsets from the caller's address, in unsigned arithmetic that may wrap on
 * the way down: only the place of a byte of data is known to fit a ptrdiff_t.
 */
#include "mca/comm/base/datatype/tree.h"
#include "opal/util/util.h"

/* A copy between two scattered layouts goes through this much of the stack. */
enum { BOUNCE_SIZE = 8192 };

/* One side is the packed stream, which advances. */
typedef struct copy {
    const char *source;
    char *target;
    bool is_gather;
} copy_t;

static FARO_ALWAYS_INLINE void move_runs(char *target, ptrdiff_t target_step, const char *source,
                                         ptrdiff_t source_step, size_t size, size_t count)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
        memcpy(target + i * target_step, source + i * source_step, size);
    }
}

/* Copies `count` runs of `size` bytes, which lie `step` apart from `place` on. */
static void copy_runs(copy_t *copy, size_t place, ptrdiff_t step, size_t size, size_t count)
{
    const char *source = copy->source;
    char *target = copy->target;
    ptrdiff_t source_step = (ptrdiff_t)size;
    ptrdiff_t target_step = (ptrdiff_t)size;
    if (copy->is_gather) {
        source += (ptrdiff_t)place;
        source_step = step;
        copy->target += size * count;
    } else {
        target += (ptrdiff_t)place;
        target_step = step;
        copy->source += size * count;
    }
    /* A constant size makes each copy one load and one store. */
    if (size == 4) {
        move_runs(target, target_step, source, source_step, 4, count);
    } else if (size == 8) {
        move_runs(target, target_step, source, source_step, 8, count);
    } else {
        move_runs(target, target_step, source, source_step, size, count);
    }
}

/* The same, for `size` bytes from `offset` of the runs: the first and last may be cut. */
static void copy_run_range(copy_t *copy, size_t place, ptrdiff_t step, size_t run_size,
                           size_t offset, size_t size)
{
    place += offset / run_size * (size_t)step;
    offset %= run_size;
    if (offset > 0) {
        const size_t head = faro_min(size, run_size - offset);
        copy_runs(copy, place + offset, 0, head, 1);
        place += (size_t)step;
        size -= head;
    }
    const size_t whole = size / run_size;
    if (whole > 0) {
        copy_runs(copy, place, step, run_size, whole);
    }
    if (size % run_size > 0) {
        copy_runs(copy, place + whole * (size_t)step, 0, size % run_size, 1);
    }
}

static const faro_type_block_t *find_block(const faro_datatype_t *type, size_t offset)
{
    size_t low = 0;
    size_t high = offset > 0 ? type->num_blocks - 1 : 0;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (type->blocks[middle].packed_end <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return &type->blocks[low];
}

static void copy_elements(copy_t *copy, const faro_datatype_t *type, size_t place, size_t offset,
                          size_t size);

/* The range lies within the one element at `place`. */
static void copy_element(copy_t *copy, const faro_datatype_t *type, size_t place, size_t offset,
                         size_t size)
{
    const faro_type_block_t *const first = type->blocks;
    const faro_type_block_t *const last = &first[type->num_blocks - 1];
    if (first == last && faro_datatype_is_run(first->element)) {
        place += (size_t)first->displacement + (size_t)first->element->data.low;
        copy_run_range(copy, place, type->stride, first->packed_end, offset, size);
        return;
    }

    place += offset / last->packed_end * (size_t)type->stride;
    offset %= last->packed_end;
    for (const faro_type_block_t *block = find_block(type, offset); size > 0;) {
        const size_t block_start = block == first ? 0 : block[-1].packed_end;
        const size_t part = faro_min(size, block->packed_end - offset);
        copy_elements(copy, block->element, place + (size_t)block->displacement,
                      offset - block_start, part);
        size -= part;
        offset += part;
        if (block++ == last) {
            block = first;
            offset = 0;
            place += (size_t)type->stride;
        }
    }
}

static void copy_elements(copy_t *copy, const faro_datatype_t *type, size_t place, size_t offset,
                          size_t size)
{
    if (faro_datatype_is_run(type)) {
        copy_runs(copy, place + (size_t)type->data.low + offset, 0, size, 1);
        return;
    }
    if (type->is_dense) {
        copy_run_range(copy, place + (size_t)type->data.low, type->extent, type->size, offset,
                       size);
        return;
    }
    place += offset / type->size * (size_t)type->extent;
    for (offset %= type->size; size > 0; offset = 0) {
        const size_t part = faro_min(size, type->size - offset);
        copy_element(copy, type, place, offset, part);
        place += (size_t)type->extent;
        size -= part;
    }
}

void faro_datatype_gather(const faro_datatype_t *type, const void *address, size_t offset,
                          size_t size, void *packed)
{
    if (size > 0) {
        copy_t copy = {.source = address, .target = packed, .is_gather = true};
        copy_elements(&copy, type, 0, offset, size);
    }
}

void faro_datatype_scatter(const faro_datatype_t *type, void *address, size_t offset, size_t size,
                           const void *packed)
{
    if (size > 0) {
        copy_t copy = {.source = packed, .target = address, .is_gather = false};
        copy_elements(&copy, type, 0, offset, size);
    }
}

void faro_datatype_copy(const faro_datatype_t *target_type, void *target, size_t target_offset,
                        const faro_datatype_t *source_type, const void *source,
                        size_t source_offset, size_t size)
{
    if (size == 0) {
        return;
    }
    if (faro_datatype_is_run(source_type)) {
        faro_datatype_scatter(target_type, target, target_offset, size,
                              (const char *)source + source_type->data.low + source_offset);
        return;
    }
    if (faro_datatype_is_run(target_type)) {
        faro_datatype_gather(source_type, source, source_offset, size,
                             (char *)target + target_type->data.low + target_offset);
        return;
    }
    char bounce[BOUNCE_SIZE];
    for (size_t at = 0; at < size; at += sizeof bounce) {
        const size_t part = faro_min(size - at, sizeof bounce);
        faro_datatype_gather(source_type, source, source_offset + at, part, bounce);
        faro_datatype_scatter(target_type, target, target_offset + at, part, bounce);
    }
}

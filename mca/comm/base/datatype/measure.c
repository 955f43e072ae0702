/* What follows from a type's layout: its size, bounds, density and signature, with no overflow. */
#include "mca/comm/base/datatype/tree.h"
#include "opal/util/util.h"

#include <stdalign.h>

/* Signatures are computed modulo this prime, at a fixed point. */
#define PRIME ((UINT64_C(1) << 61) - 1)
#define POINT UINT64_C(0x1d8e4e27c47d124f)

#define SCALAR(name, c_type)                                                                       \
    [name] = {.size = sizeof(c_type),                                                              \
              .extent = sizeof(c_type),                                                            \
              .data = {0, sizeof(c_type)},                                                         \
              .alignment = alignof(c_type),                                                        \
              .is_dense = true,                                                                    \
              .signature = {(name) + 1, POINT},                                                    \
              .scalar = (name)}

static faro_datatype_t scalars[] = {
    SCALAR(FARO_BYTE, unsigned char), SCALAR(FARO_INT8, int8_t),     SCALAR(FARO_UINT8, uint8_t),
    SCALAR(FARO_INT16, int16_t),      SCALAR(FARO_UINT16, uint16_t), SCALAR(FARO_INT32, int32_t),
    SCALAR(FARO_UINT32, uint32_t),    SCALAR(FARO_INT64, int64_t),   SCALAR(FARO_UINT64, uint64_t),
    SCALAR(FARO_FLOAT, float),        SCALAR(FARO_DOUBLE, double),
};

faro_datatype_t *faro_datatype_scalar(comm_engine_t *engine, faro_scalar_t scalar)
{
    (void)engine;
    return (size_t)scalar < FARO_ARRAY_SIZE(scalars) ? &scalars[scalar] : NULL;
}

faro_status_t faro_datatype_fail_overflow(void)
{
    return faro_fail(FARO_ERR_LIMIT,
                     "the datatype's size or bounds overflow: the most is %td bytes", PTRDIFF_MAX);
}

static const faro_signature_t no_scalars = {0, 1};

static uint64_t multiply(uint64_t a, uint64_t b)
{
    return __extension__(uint64_t)((unsigned __int128)a * b % PRIME);
}

static faro_signature_t concatenate(faro_signature_t first, faro_signature_t second)
{
    return (faro_signature_t){(first.value + multiply(first.shift, second.value)) % PRIME,
                              multiply(first.shift, second.shift)};
}

static faro_signature_t repeat(faro_signature_t signature, size_t count)
{
    faro_signature_t result = no_scalars;
    for (; count > 0; count >>= 1) {
        if (count & 1) {
            result = concatenate(result, signature);
        }
        signature = concatenate(signature, signature);
    }
    return result;
}

/* The smallest span around those that were added. It needs the flag: with a negative extent,
 * low > high is a span like any other. */
typedef struct hull {
    faro_bounds_t span;
    bool is_set;
} hull_t;

/* Widens `span` to cover `count` copies of itself, `step` apart. False on overflow. */
static bool spread(faro_bounds_t *span, size_t count, ptrdiff_t step)
{
    ptrdiff_t reach;
    ptrdiff_t *const edge = step < 0 ? &span->low : &span->high;
    return !__builtin_mul_overflow(count - 1, step, &reach) &&
           !__builtin_add_overflow(*edge, reach, edge);
}

/* Includes `span`, which is an element's, for every element of every repeat of a block. */
static bool include(hull_t *hull, faro_bounds_t span, const faro_datatype_t *type,
                    const faro_type_block_t *block)
{
    if (!spread(&span, block->length, block->element->extent) ||
        !spread(&span, type->repeats, type->stride) ||
        __builtin_add_overflow(span.low, block->displacement, &span.low) ||
        __builtin_add_overflow(span.high, block->displacement, &span.high)) {
        return false;
    }
    if (!hull->is_set || span.low < hull->span.low) {
        hull->span.low = span.low;
    }
    if (!hull->is_set || span.high > hull->span.high) {
        hull->span.high = span.high;
    }
    hull->is_set = true;
    return true;
}

static bool set_bounds(faro_datatype_t *type, faro_bounds_t bounds)
{
    type->lower_bound = bounds.low;
    if (__builtin_sub_overflow(bounds.high, bounds.low, &type->extent)) {
        return false;
    }
    if (type->has_markers) {
        return true;
    }
    const size_t padding = -(size_t)type->extent & (type->alignment - 1);
    return !__builtin_add_overflow(type->extent, padding, &type->extent) &&
           !__builtin_add_overflow(bounds.high, padding, &bounds.high);
}

static bool measure_bounds(faro_datatype_t *type)
{
    hull_t plain = {0}, marked = {0}, data = {0};
    type->alignment = 1;
    for (size_t i = 0; i < type->num_blocks && type->repeats > 0; i++) {
        const faro_type_block_t *block = &type->blocks[i];
        const faro_datatype_t *element = block->element;
        if (block->length == 0 || (element->size == 0 && !element->has_markers)) {
            continue;
        }
        const faro_bounds_t bounds = {element->lower_bound, element->lower_bound + element->extent};
        if (!include(element->has_markers ? &marked : &plain, bounds, type, block) ||
            (element->size > 0 && !include(&data, element->data, type, block))) {
            return false;
        }
        type->alignment = faro_max(type->alignment, element->alignment);
    }
    type->data = data.span;
    type->has_markers = marked.is_set;
    return set_bounds(type, marked.is_set ? marked.span : plain.span);
}

static void drop_empty_blocks(faro_datatype_t *type)
{
    size_t kept = 0;
    for (size_t i = 0; i < type->num_blocks && type->repeats > 0; i++) {
        if (type->blocks[i].length > 0 && type->blocks[i].element->size > 0) {
            type->blocks[kept++] = type->blocks[i];
        }
    }
    type->num_blocks = kept;
}

static bool measure_size(faro_datatype_t *type)
{
    ptrdiff_t size = 0;
    faro_signature_t signature = no_scalars;
    for (size_t i = 0; i < type->num_blocks; i++) {
        faro_type_block_t *block = &type->blocks[i];
        ptrdiff_t block_size;
        if (__builtin_mul_overflow(block->length, block->element->size, &block_size) ||
            __builtin_add_overflow(size, block_size, &size)) {
            return false;
        }
        block->packed_end = (size_t)size;
        signature = concatenate(signature, repeat(block->element->signature, block->length));
        if (block->element->depth >= type->depth) {
            type->depth = block->element->depth + 1;
        }
    }
    if (__builtin_mul_overflow(size, type->repeats, &size)) {
        return false;
    }
    type->size = (size_t)size;
    type->signature = repeat(signature, type->repeats);
    return true;
}

static bool is_dense(const faro_datatype_t *type)
{
    size_t packed = 0;
    for (size_t i = 0; i < type->num_blocks; i++) {
        const faro_type_block_t *block = &type->blocks[i];
        const faro_datatype_t *element = block->element;
        const size_t start = (size_t)block->displacement + (size_t)element->data.low;
        if (!(block->length == 1 ? element->is_dense : faro_datatype_is_run(element)) ||
            start != (size_t)type->data.low + packed) {
            return false;
        }
        packed = block->packed_end;
    }
    return type->repeats <= 1 || type->stride == (ptrdiff_t)packed;
}

faro_status_t faro_datatype_measure(faro_datatype_t *type)
{
    if (!measure_bounds(type)) {
        return faro_datatype_fail_overflow();
    }
    drop_empty_blocks(type);
    if (!measure_size(type)) {
        return faro_datatype_fail_overflow();
    }
    if (type->depth > FARO_DATATYPE_MAX_DEPTH) {
        return faro_fail(FARO_ERR_LIMIT, "datatypes nest at most %d deep", FARO_DATATYPE_MAX_DEPTH);
    }
    type->is_dense = is_dense(type);
    return FARO_OK;
}

faro_status_t faro_datatype_measure_array(const faro_datatype_t *type, size_t count, size_t *size)
{
    faro_bounds_t data = type->data;
    ptrdiff_t total;
    if (__builtin_mul_overflow(count, type->size, &total) ||
        (total > 0 && !spread(&data, count, type->extent))) {
        const faro_status_t status = faro_datatype_fail_overflow();
        return faro_fail_while(status, "%zu elements are too many", count);
    }
    *size = (size_t)total;
    return FARO_OK;
}

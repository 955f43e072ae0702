/* The data of a reduction. A long one takes a round for each segment, so it needs little memory. */
#include "mca/comm/base/collective/round.h"

/* A multiple of every element's size. */
#define SEGMENT_SIZE FARO_MIB

/* Computes out[i] = first[i] op second[i]. `out` is one of the two. */
typedef void (*reduce_fn)(faro_reduce_op_t op, const void *first, const void *second, void *out,
                          size_t count);

#define DEFINE_REDUCTION(name, type, combined)                                                     \
    static void name(faro_reduce_op_t op, const void *first, const void *second, void *out,        \
                     size_t count)                                                                 \
    {                                                                                              \
        typedef type element_t;                                                                    \
        for (size_t i = 0; i < count; i++) {                                                       \
            const element_t a = ((const element_t *)first)[i];                                     \
            const element_t b = ((const element_t *)second)[i];                                    \
            ((element_t *)out)[i] = (combined);                                                    \
        }                                                                                          \
    }

#define IS_ORDERING (op == FARO_REDUCE_MIN || op == FARO_REDUCE_MAX)
#define EXTREME ((op == FARO_REDUCE_MIN ? b < a : b > a) ? b : a)
#define INTEGER ((element_t)(IS_ORDERING ? (uint64_t)EXTREME : wrap(op, (uint64_t)a, (uint64_t)b)))
#define REAL (IS_ORDERING ? EXTREME : a + b)
#define BEATS (op == FARO_REDUCE_MINLOC ? b.value < a.value : b.value > a.value)
#define LOCATED (BEATS || (b.value == a.value && b.location < a.location) ? b : a)

/* Sums wrap, signed ones too. */
static uint64_t wrap(faro_reduce_op_t op, uint64_t a, uint64_t b)
{
    switch (op) {
    case FARO_REDUCE_BAND:
        return a & b;
    case FARO_REDUCE_BOR:
        return a | b;
    case FARO_REDUCE_BXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

DEFINE_REDUCTION(reduce_int8, int8_t, INTEGER)
DEFINE_REDUCTION(reduce_uint8, uint8_t, INTEGER)
DEFINE_REDUCTION(reduce_int16, int16_t, INTEGER)
DEFINE_REDUCTION(reduce_uint16, uint16_t, INTEGER)
DEFINE_REDUCTION(reduce_int32, int32_t, INTEGER)
DEFINE_REDUCTION(reduce_uint32, uint32_t, INTEGER)
DEFINE_REDUCTION(reduce_int64, int64_t, INTEGER)
DEFINE_REDUCTION(reduce_uint64, uint64_t, INTEGER)
DEFINE_REDUCTION(reduce_float, float, REAL)
DEFINE_REDUCTION(reduce_double, double, REAL)
DEFINE_REDUCTION(reduce_int64_loc, faro_int64_loc_t, LOCATED)
DEFINE_REDUCTION(reduce_double_loc, faro_double_loc_t, LOCATED)

static const struct {
    size_t size;
    reduce_fn plain;
    reduce_fn located;
} scalars[] = {
    [FARO_BYTE] = {1, reduce_uint8, NULL},
    [FARO_INT8] = {1, reduce_int8, NULL},
    [FARO_UINT8] = {1, reduce_uint8, NULL},
    [FARO_INT16] = {2, reduce_int16, NULL},
    [FARO_UINT16] = {2, reduce_uint16, NULL},
    [FARO_INT32] = {4, reduce_int32, NULL},
    [FARO_UINT32] = {4, reduce_uint32, NULL},
    [FARO_INT64] = {8, reduce_int64, reduce_int64_loc},
    [FARO_UINT64] = {8, reduce_uint64, NULL},
    [FARO_FLOAT] = {sizeof(float), reduce_float, NULL},
    [FARO_DOUBLE] = {sizeof(double), reduce_double, reduce_double_loc},
};

static bool is_located(unsigned op)
{
    return op == FARO_REDUCE_MINLOC || op == FARO_REDUCE_MAXLOC;
}

static size_t element_size(unsigned scalar, unsigned op)
{
    return is_located(op) ? sizeof(faro_int64_loc_t) : scalars[scalar].size;
}

faro_status_t faro_reduce_element_size(faro_scalar_t scalar, faro_reduce_op_t op, size_t *size)
{
    if ((unsigned)scalar >= FARO_ARRAY_SIZE(scalars) || (unsigned)op > FARO_REDUCE_BXOR) {
        return faro_fail(FARO_ERR_INVALID, "there is no reduction %d of scalar %d", (int)op,
                         (int)scalar);
    }
    if (is_located(op) && scalars[scalar].located == NULL) {
        return faro_fail(FARO_ERR_INVALID, "minloc and maxloc take FARO_INT64 or FARO_DOUBLE");
    }
    if (op >= FARO_REDUCE_BAND && (scalar == FARO_FLOAT || scalar == FARO_DOUBLE)) {
        return faro_fail(FARO_ERR_INVALID, "a bitwise reduction takes integers");
    }
    *size = element_size(scalar, op);
    return FARO_OK;
}

/* What does not fit the first round waits in the output. */
static faro_status_t begin(faro_collective_t *collective, const void *input, size_t size)
{
    const faro_status_t status =
        faro_partial_append(&collective->partial, input, faro_min(size, SEGMENT_SIZE));
    if (status == FARO_OK && size > SEGMENT_SIZE) {
        memmove(collective->output, input, size);
    }
    return status;
}

static faro_status_t merge(faro_collective_t *collective, const faro_partial_t *theirs,
                           bool theirs_first)
{
    const faro_call_signature_t *signature = &collective->signature;
    faro_partial_t *partial = &collective->partial;
    if (theirs->size != partial->size) {
        return faro_collective_fail_damaged();
    }
    const reduce_fn reduce = is_located(signature->op) ? scalars[signature->scalar].located
                                                       : scalars[signature->scalar].plain;
    reduce((faro_reduce_op_t)signature->op, theirs_first ? theirs->bytes : partial->bytes,
           theirs_first ? partial->bytes : theirs->bytes, partial->bytes,
           partial->size / element_size(signature->scalar, signature->op));
    return FARO_OK;
}

static faro_status_t end_round(faro_collective_t *collective)
{
    const faro_call_signature_t *signature = &collective->signature;
    faro_partial_t *partial = &collective->partial;
    const size_t start = collective->state.round * SEGMENT_SIZE;
    const size_t left = signature->count * element_size(signature->scalar, signature->op) - start;
    if (partial->size != faro_min(left, SEGMENT_SIZE)) {
        return faro_collective_fail_damaged();
    }
    if (collective->output == NULL) {
        return left <= SEGMENT_SIZE
                   ? FARO_OK
                   : faro_fail(FARO_ERR_STATE, "the caller of a long allreduce gave up on it");
    }
    char *segment = (char *)collective->output + start;
    faro_copy(segment, partial->bytes, partial->size);
    if (left <= SEGMENT_SIZE) {
        return FARO_OK;
    }
    partial->size = faro_min(left - SEGMENT_SIZE, SEGMENT_SIZE);
    memcpy(partial->bytes, segment + SEGMENT_SIZE, partial->size);
    return FARO_ERR_AGAIN;
}

const faro_collective_ops_t faro_reduce_ops = {begin, merge, end_round};

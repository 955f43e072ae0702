/* The data of collectives: reducing elements, and gathering records. */
#include "mca/comm/base/collective/collective.h"

#include <stdlib.h>

/* An allgather's partial is a run of these, each followed by its bytes, in any order. */
typedef struct record {
    uint64_t rank;
    uint64_t size;
} record_t;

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
    *size = is_located(op) ? sizeof(faro_int64_loc_t) : scalars[scalar].size;
    return FARO_OK;
}

static faro_status_t append(faro_partial_t *partial, const void *bytes, size_t size)
{
    if (size == 0) {
        return FARO_OK;
    }
    char *grown = realloc(partial->bytes, partial->size + size);
    if (grown == NULL) {
        return faro_fail_no_memory("the data of a collective");
    }
    memcpy(grown + partial->size, bytes, size);
    partial->bytes = grown;
    partial->size += size;
    return FARO_OK;
}

static faro_status_t fail_damaged(void)
{
    return faro_fail(FARO_ERR_CORRUPT, "the data of a collective arrived damaged");
}

faro_status_t faro_partial_create(const faro_collective_call_t *call, faro_partial_t *partial)
{
    faro_status_t status = FARO_OK;
    if (call->signature.kind == FARO_COLLECTIVE_ALLGATHER) {
        const record_t record = {(uint64_t)call->signature.rank, call->input_size};
        status = append(partial, &record, sizeof record);
    }
    return status == FARO_OK ? append(partial, call->input, call->input_size) : status;
}

faro_status_t faro_partial_merge(const faro_call_signature_t *signature, faro_partial_t *partial,
                                 const faro_partial_t *theirs, bool theirs_first)
{
    if (signature->kind == FARO_COLLECTIVE_ALLGATHER) {
        return append(partial, theirs->bytes, theirs->size);
    }
    if (theirs->size != partial->size) {
        return fail_damaged();
    }
    const reduce_fn reduce = is_located(signature->op) ? scalars[signature->scalar].located
                                                       : scalars[signature->scalar].plain;
    reduce((faro_reduce_op_t)signature->op, theirs_first ? theirs->bytes : partial->bytes,
           theirs_first ? partial->bytes : theirs->bytes, partial->bytes, signature->count);
    return FARO_OK;
}

faro_status_t faro_partial_replace(const faro_call_signature_t *signature, faro_partial_t *partial,
                                   const faro_partial_t *theirs)
{
    if (signature->kind != FARO_COLLECTIVE_ALLGATHER && theirs->size != partial->size) {
        return fail_damaged();
    }
    partial->size = 0;
    return append(partial, theirs->bytes, theirs->size);
}

/* Reads the record at `*at`, and moves past it. Returns its bytes, or NULL if it is none. */
static const char *next_record(const faro_partial_t *partial, size_t num_ranks, size_t *at,
                               record_t *record)
{
    if (partial->size - *at < sizeof *record) {
        return NULL;
    }
    memcpy(record, partial->bytes + *at, sizeof *record);
    const size_t start = *at + sizeof *record;
    if (record->rank >= num_ranks || record->size > partial->size - start) {
        return NULL;
    }
    *at = start + record->size;
    return partial->bytes + start;
}

/* False unless the partial has exactly one record for each rank. */
static bool find_offsets(const faro_partial_t *partial, size_t num_ranks, size_t *offsets)
{
    memset(offsets, 0xff, (num_ranks + 1) * sizeof *offsets);
    size_t at = 0;
    for (size_t i = 0; i < num_ranks; i++) {
        record_t record;
        if (next_record(partial, num_ranks, &at, &record) == NULL ||
            offsets[record.rank + 1] != SIZE_MAX) {
            return false;
        }
        offsets[record.rank + 1] = record.size;
    }
    offsets[0] = 0;
    for (size_t rank = 0; rank < num_ranks; rank++) {
        offsets[rank + 1] += offsets[rank];
    }
    return at == partial->size;
}

/* The result is one block: the struct, the offsets, the data. */
static faro_status_t gather(const faro_partial_t *partial, size_t num_ranks,
                            faro_gathered_t **output)
{
    const size_t head_size = faro_align_up(
        sizeof(faro_gathered_t) + (num_ranks + 1) * sizeof(size_t), _Alignof(max_align_t));
    faro_gathered_t *gathered = malloc(head_size + partial->size);
    if (gathered == NULL) {
        return faro_fail_no_memory("the result of an allgather");
    }
    size_t *offsets = (size_t *)(gathered + 1);
    char *data = (char *)gathered + head_size;
    if (!find_offsets(partial, num_ranks, offsets)) {
        free(gathered);
        return fail_damaged();
    }
    size_t at = 0;
    record_t record;
    for (const char *bytes; (bytes = next_record(partial, num_ranks, &at, &record)) != NULL;) {
        memcpy(data + offsets[record.rank], bytes, record.size);
    }
    *gathered = (faro_gathered_t){.data = data, .offsets = offsets};
    *output = gathered;
    return FARO_OK;
}

faro_status_t faro_partial_output(const faro_call_signature_t *signature,
                                  const faro_partial_t *partial, int num_ranks, void *output)
{
    if (signature->kind == FARO_COLLECTIVE_ALLGATHER) {
        return gather(partial, (size_t)num_ranks, output);
    }
    faro_copy(output, partial->bytes, partial->size);
    return FARO_OK;
}

void faro_gathered_free(faro_gathered_t *gathered)
{
    free(gathered);
}

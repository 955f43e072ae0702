/* The table behind engine->datatypes: queries, and checked packing, unpacking and reshaping. */
#include "mca/comm/base/datatype/tree.h"

static void type_free(comm_engine_t *engine, faro_datatype_t *type)
{
    (void)engine;
    faro_datatype_release(type);
}

static size_t type_size(comm_engine_t *engine, const faro_datatype_t *type)
{
    (void)engine;
    return type != NULL ? type->size : 0;
}

static void type_bounds(comm_engine_t *engine, const faro_datatype_t *type, ptrdiff_t *lower_bound,
                        ptrdiff_t *extent)
{
    (void)engine;
    if (lower_bound != NULL) {
        *lower_bound = type != NULL ? type->lower_bound : 0;
    }
    if (extent != NULL) {
        *extent = type != NULL ? type->extent : 0;
    }
}

static bool type_is_contiguous(comm_engine_t *engine, const faro_datatype_t *type)
{
    (void)engine;
    return type != NULL && (type->size == 0 || (faro_datatype_is_run(type) && type->data.low == 0));
}

static bool type_match(comm_engine_t *engine, const faro_datatype_t *a, const faro_datatype_t *b)
{
    (void)engine;
    return a != NULL && b != NULL && a->size == b->size && a->signature.value == b->signature.value;
}

static faro_status_t packed_size_of(comm_engine_t *engine, size_t count,
                                    const faro_datatype_t *type, size_t *size)
{
    (void)engine;
    if (type == NULL || size == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the %s is NULL", type == NULL ? "datatype" : "output");
    }
    return faro_datatype_measure_array(type, count, size);
}

static faro_status_t check_elements(comm_engine_t *engine, const void *address, size_t count,
                                    const faro_datatype_t *type, size_t *size)
{
    const faro_status_t status = packed_size_of(engine, count, type, size);
    if (status == FARO_OK && *size > 0 && address == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the address of %zu elements is NULL", count);
    }
    return status;
}

static faro_status_t check_stream(const void *packed, size_t packed_size, const size_t *position,
                                  size_t size)
{
    if (position == NULL || (packed == NULL && size > 0)) {
        return faro_fail(FARO_ERR_INVALID, "the %s is NULL",
                         position == NULL ? "position" : "packed buffer");
    }
    if (*position > packed_size || size > packed_size - *position) {
        return faro_fail(FARO_ERR_INVALID,
                         "%zu bytes at position %zu do not fit a packed buffer of %zu", size,
                         *position, packed_size);
    }
    return FARO_OK;
}

static faro_status_t pack(comm_engine_t *engine, const void *source, size_t count,
                          const faro_datatype_t *type, void *packed, size_t packed_size,
                          size_t *position)
{
    size_t size = 0;
    faro_status_t status = check_elements(engine, source, count, type, &size);
    if (status == FARO_OK) {
        status = check_stream(packed, packed_size, position, size);
    }
    if (status == FARO_OK && size > 0) {
        char *target = (char *)packed + *position;
        status = faro_datatype_module_pack(type, source, count, target);
        if (status == FARO_ERR_NOT_SUPPORTED) {
            faro_datatype_gather(type, source, 0, size, target);
            status = FARO_OK;
        }
    }
    if (status != FARO_OK) {
        return faro_fail_while(status, "cannot pack");
    }
    *position += size;
    return FARO_OK;
}

static faro_status_t unpack(comm_engine_t *engine, const void *packed, size_t packed_size,
                            size_t *position, void *target, size_t count,
                            const faro_datatype_t *type)
{
    size_t size = 0;
    faro_status_t status = check_elements(engine, target, count, type, &size);
    if (status == FARO_OK) {
        status = check_stream(packed, packed_size, position, size);
    }
    if (status == FARO_OK && size > 0) {
        const char *source = (const char *)packed + *position;
        status = faro_datatype_module_unpack(type, source, target, count);
        if (status == FARO_ERR_NOT_SUPPORTED) {
            faro_datatype_scatter(type, target, 0, size, source);
            status = FARO_OK;
        }
    }
    if (status != FARO_OK) {
        return faro_fail_while(status, "cannot unpack");
    }
    *position += size;
    return FARO_OK;
}

static faro_status_t reshape(comm_engine_t *engine, const void *source, size_t source_count,
                             const faro_datatype_t *source_type, void *target, size_t target_count,
                             const faro_datatype_t *target_type)
{
    size_t source_size = 0;
    size_t target_size = 0;
    faro_status_t status = check_elements(engine, source, source_count, source_type, &source_size);
    if (status != FARO_OK) {
        return faro_fail_while(status, "cannot reshape from this source");
    }
    status = check_elements(engine, target, target_count, target_type, &target_size);
    if (status != FARO_OK) {
        return faro_fail_while(status, "cannot reshape to this target");
    }
    if (source_size != target_size) {
        return faro_fail(FARO_ERR_INVALID, "cannot reshape %zu bytes to a layout that holds %zu",
                         source_size, target_size);
    }
    faro_datatype_copy(target_type, target, 0, source_type, source, 0, source_size);
    return FARO_OK;
}

const faro_datatype_table_t faro_datatype_table = {
    .struct_size = sizeof(faro_datatype_table_t),
    .scalar = faro_datatype_scalar,
    .contiguous = faro_datatype_contiguous,
    .vector = faro_datatype_vector,
    .hvector = faro_datatype_hvector,
    .indexed = faro_datatype_indexed,
    .indexed_block = faro_datatype_indexed_block,
    .structure = faro_datatype_structure,
    .resized = faro_datatype_resized,
    .free = type_free,
    .size = type_size,
    .bounds = type_bounds,
    .is_contiguous = type_is_contiguous,
    .match = type_match,
    .packed_size = packed_size_of,
    .pack = pack,
    .unpack = unpack,
    .reshape = reshape,
};

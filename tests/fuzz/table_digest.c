/* A digest of one Arrow value. */
#include "table_digest.h"

#include "fuzz.h"
#include "shuffler/table/arrow/array.h"

static uint64_t mix(uint64_t digest, uint64_t word)
{
    return (digest + word + 1) * UINT64_C(0x9E3779B97F4A7C15) ^ digest >> 29;
}

static uint64_t digest_bytes(faro_text_t bytes)
{
    uint64_t digest = 1;
    for (size_t i = 0; i < bytes.size; i++) {
        digest = mix(digest, ((const uint8_t *)bytes.data)[i]);
    }
    return digest;
}

static uint64_t digest_list(const faro_field_t *field, const struct ArrowArray *array, size_t slot,
                            size_t *effort)
{
    size_t start = slot * field->width, size = field->width;
    if (field->layout != FARO_LAYOUT_FIXED_LIST) {
        start = faro_load_size(array->buffers[1], field->width, slot);
        size = field->layout == FARO_LAYOUT_LIST
                   ? faro_load_size(array->buffers[1], field->width, slot + 1) - start
                   : faro_load_size(array->buffers[2], field->width, slot);
    }
    uint64_t digest = 1;
    for (size_t i = 0; i < size && *effort != 0; i++) {
        digest = mix(digest, table_digest(field + 1, array->children[0], start + i, effort));
    }
    return digest;
}

static uint64_t digest_children(const faro_field_t *field, const struct ArrowArray *array,
                                size_t slot, size_t *effort)
{
    const bool is_struct = field->layout == FARO_LAYOUT_STRUCT;
    const uint8_t type_id = is_struct ? 0 : ((const uint8_t *)array->buffers[0])[slot];
    const size_t row = field->layout == FARO_LAYOUT_DENSE_UNION
                           ? faro_load_size(array->buffers[1], sizeof(int32_t), slot)
                           : slot;
    uint64_t digest = 1 + (uint64_t)type_id;
    const faro_field_t *child = field + 1;
    for (size_t i = 0; i < field->num_children; i++, child = faro_field_sibling(child)) {
        if (is_struct || field->child_of_type_id[type_id] == i) {
            digest = mix(digest, table_digest(child, array->children[i], row, effort));
        }
    }
    return digest;
}

uint64_t table_digest(const faro_field_t *field, const struct ArrowArray *array, size_t row,
                      size_t *effort)
{
    REQUIRE(row < (size_t)array->length);
    const size_t slot = (size_t)array->offset + row;
    if (*effort == 0 || --*effort == 0 || !faro_is_valid(faro_array_validity(field, array), slot)) {
        return 0;
    }
    if (field->is_dictionary) {
        return table_digest(field + 1, array->dictionary,
                            faro_load_integer(field, array->buffers[1], slot), effort);
    }
    size_t run = 0;
    switch (field->layout) {
    case FARO_LAYOUT_NULL:
        return 0;
    case FARO_LAYOUT_BITS:
        return 1 + (uint64_t)faro_bit(array->buffers[1], slot);
    case FARO_LAYOUT_FIXED:
    case FARO_LAYOUT_BINARY:
    case FARO_LAYOUT_VIEW:
        return digest_bytes(faro_array_value(field, array, slot));
    case FARO_LAYOUT_LIST:
    case FARO_LAYOUT_LIST_VIEW:
    case FARO_LAYOUT_FIXED_LIST:
        return digest_list(field, array, slot, effort);
    case FARO_LAYOUT_RUN_END:
        while (faro_array_run_end(field, array, run) <= slot) {
            run++;
        }
        return table_digest(field + 2, array->children[1], run, effort);
    default:
        return digest_children(field, array, slot, effort);
    }
}

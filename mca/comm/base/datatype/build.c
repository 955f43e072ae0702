/* The datatype constructors: each checks its arguments and states them as repeated blocks. */
#include "mca/comm/base/datatype/tree.h"

#include <stdlib.h>

/* A constructor's arguments. Where an array is NULL, every block has the single value. */
typedef struct recipe {
    size_t repeats;
    ptrdiff_t stride;
    size_t num_blocks;
    const size_t *lengths;
    size_t length;
    const ptrdiff_t *displacements;
    faro_datatype_t *const *elements;
    faro_datatype_t *element;
    /* Whether the stride and displacements count extents of the element, not bytes. */
    bool in_extents;
} recipe_t;

static faro_status_t fail_null(const char *argument)
{
    return faro_fail(FARO_ERR_INVALID, "cannot make a datatype: `%s` is NULL", argument);
}

static faro_status_t to_bytes(const recipe_t *recipe, ptrdiff_t value, ptrdiff_t *bytes)
{
    const ptrdiff_t unit = recipe->in_extents ? recipe->element->extent : 1;
    return __builtin_mul_overflow(value, unit, bytes) ? faro_datatype_fail_overflow() : FARO_OK;
}

static faro_status_t fill_block(const faro_datatypes_t *owner, const recipe_t *recipe, size_t index,
                                faro_type_block_t *block)
{
    block->element = recipe->elements != NULL ? recipe->elements[index] : recipe->element;
    if (block->element == NULL) {
        return faro_fail(FARO_ERR_INVALID, "cannot make a datatype: element %zu is NULL", index);
    }
    if (!faro_datatype_is_of(block->element, owner)) {
        return faro_fail(FARO_ERR_INVALID,
                         "cannot make a datatype: element %zu belongs to another engine", index);
    }
    block->length = recipe->lengths != NULL ? recipe->lengths[index] : recipe->length;
    return to_bytes(recipe, recipe->displacements != NULL ? recipe->displacements[index] : 0,
                    &block->displacement);
}

static faro_status_t fill(const faro_datatypes_t *owner, const recipe_t *recipe,
                          faro_datatype_t *node)
{
    node->repeats = recipe->repeats;
    node->num_blocks = recipe->num_blocks;
    faro_status_t status =
        to_bytes(recipe, recipe->repeats > 1 ? recipe->stride : 0, &node->stride);
    for (size_t i = 0; i < recipe->num_blocks && status == FARO_OK; i++) {
        status = fill_block(owner, recipe, i, &node->blocks[i]);
    }
    return status == FARO_OK ? faro_datatype_measure(node) : status;
}

static faro_status_t build(comm_engine_t *engine, const recipe_t *recipe, faro_datatype_t **type)
{
    if (type == NULL) {
        return fail_null("type");
    }
    size_t size;
    if (__builtin_mul_overflow(recipe->num_blocks, sizeof(faro_type_block_t), &size) ||
        size > PTRDIFF_MAX / 2) {
        return faro_fail(FARO_ERR_LIMIT, "cannot make a datatype of %zu blocks",
                         recipe->num_blocks);
    }
    faro_datatype_t *node = calloc(1, sizeof *node + size);
    if (node == NULL) {
        return faro_fail_no_memory("a datatype");
    }
    node->blocks = (faro_type_block_t *)(node + 1);

    faro_datatypes_t *owner = faro_comm_datatypes(engine);
    const faro_status_t status = fill(owner, recipe, node);
    if (status != FARO_OK) {
        free(node);
        return status;
    }
    faro_datatypes_add(owner, node);
    *type = node;
    return FARO_OK;
}

static faro_status_t build_strided(comm_engine_t *engine, size_t count, size_t block_length,
                                   ptrdiff_t stride, bool in_extents, faro_datatype_t *element,
                                   faro_datatype_t **type)
{
    const recipe_t recipe = {.repeats = count,
                             .stride = stride,
                             .num_blocks = 1,
                             .length = block_length,
                             .element = element,
                             .in_extents = in_extents};
    return element != NULL ? build(engine, &recipe, type) : fail_null("element");
}

static faro_status_t build_indexed(comm_engine_t *engine, size_t count, const size_t *lengths,
                                   size_t length, const ptrdiff_t *displacements,
                                   faro_datatype_t *element, faro_datatype_t **type)
{
    if (count > 0 && displacements == NULL) {
        return fail_null("displacements");
    }
    const recipe_t recipe = {.repeats = 1,
                             .num_blocks = count,
                             .lengths = lengths,
                             .length = length,
                             .displacements = displacements,
                             .element = element,
                             .in_extents = true};
    return element != NULL ? build(engine, &recipe, type) : fail_null("element");
}

faro_status_t faro_datatype_contiguous(comm_engine_t *engine, size_t count,
                                       faro_datatype_t *element, faro_datatype_t **type)
{
    return build_strided(engine, 1, count, 0, false, element, type);
}

faro_status_t faro_datatype_vector(comm_engine_t *engine, size_t count, size_t block_length,
                                   ptrdiff_t stride, faro_datatype_t *element,
                                   faro_datatype_t **type)
{
    return build_strided(engine, count, block_length, stride, true, element, type);
}

faro_status_t faro_datatype_hvector(comm_engine_t *engine, size_t count, size_t block_length,
                                    ptrdiff_t stride, faro_datatype_t *element,
                                    faro_datatype_t **type)
{
    return build_strided(engine, count, block_length, stride, false, element, type);
}

faro_status_t faro_datatype_indexed(comm_engine_t *engine, size_t count,
                                    const size_t *block_lengths, const ptrdiff_t *displacements,
                                    faro_datatype_t *element, faro_datatype_t **type)
{
    if (count > 0 && block_lengths == NULL) {
        return fail_null("block_lengths");
    }
    return build_indexed(engine, count, block_lengths, 0, displacements, element, type);
}

faro_status_t faro_datatype_indexed_block(comm_engine_t *engine, size_t count, size_t block_length,
                                          const ptrdiff_t *displacements, faro_datatype_t *element,
                                          faro_datatype_t **type)
{
    return build_indexed(engine, count, NULL, block_length, displacements, element, type);
}

faro_status_t faro_datatype_structure(comm_engine_t *engine, size_t count,
                                      const size_t *block_lengths, const ptrdiff_t *displacements,
                                      faro_datatype_t *const *elements, faro_datatype_t **type)
{
    if (count > 0 && (block_lengths == NULL || displacements == NULL || elements == NULL)) {
        return fail_null(block_lengths == NULL   ? "block_lengths"
                         : displacements == NULL ? "displacements"
                                                 : "elements");
    }
    const recipe_t recipe = {.repeats = 1,
                             .num_blocks = count,
                             .lengths = block_lengths,
                             .displacements = displacements,
                             .elements = elements};
    return build(engine, &recipe, type);
}

faro_status_t faro_datatype_resized(comm_engine_t *engine, faro_datatype_t *element,
                                    ptrdiff_t lower_bound, ptrdiff_t extent, faro_datatype_t **type)
{
    ptrdiff_t upper_bound;
    if (__builtin_add_overflow(lower_bound, extent, &upper_bound)) {
        return faro_datatype_fail_overflow();
    }
    const faro_status_t status = faro_datatype_contiguous(engine, 1, element, type);
    if (status == FARO_OK) {
        (*type)->lower_bound = lower_bound;
        (*type)->extent = extent;
        (*type)->has_markers = true;
    }
    return status;
}

/* Sinks that own their buffers and grow, and the arrays that sinks can be read as. */
#ifndef FARO_SHUFFLER_TABLE_ARROW_BUILDER_H
#define FARO_SHUFFLER_TABLE_ARROW_BUILDER_H

#include "shuffler/table/arrow/sink.h"

/* A tree of these mirrors the fields, and shows sinks as Arrow arrays. The first is the root. */
typedef struct faro_array_node {
    struct ArrowArray array;
    const void *buffers[FARO_SINK_BUFFERS + 1];
    /* A view array's list of its data buffers' sizes. */
    int64_t data_size;
} faro_array_node_t;

/* Makes a tree for a field and all below it, which `free` frees. */
faro_status_t faro_array_tree_create(const faro_field_t *field, faro_array_node_t **tree);

/* Points the tree at what the sinks hold. It leaves the arrays' `dictionary` alone, and does not
 * count their nulls. */
void faro_array_tree_show(const faro_field_t *field, const faro_sink_t *sinks,
                          faro_array_node_t *tree);

typedef struct faro_builder {
    const faro_field_t *field;
    /* The field's span, which is still needed when the schema has gone. */
    size_t num_sinks;
    faro_sink_t *sinks;
    /* What the sinks will hold after the next append. */
    faro_sink_t *planned;
    size_t (*capacities)[FARO_SINK_BUFFERS];
    /* Their sum. */
    size_t capacity;
    faro_array_node_t *tree;
} faro_builder_t;

faro_status_t faro_builder_create(const faro_field_t *field, faro_builder_t **builder);
/* NULL is ignored. */
void faro_builder_destroy(faro_builder_t *builder);

/* Measures rows for the next append. Returns the size that the builder's buffers would then have,
 * or SIZE_MAX if offsets or run ends would overflow. */
size_t faro_builder_plan(faro_builder_t *builder, const struct ArrowArray *array, faro_rows_t rows);

/* Appends the rows that were just planned. A buffer that must grow gets `growth` times the size
 * that it needs. */
faro_status_t faro_builder_append(faro_builder_t *builder, const struct ArrowArray *array,
                                  faro_rows_t rows, double growth);

/* Its rows, until the next change. */
const struct ArrowArray *faro_builder_show(faro_builder_t *builder);

/* Drops the rows, and keeps the buffers. */
void faro_builder_clear(faro_builder_t *builder);

static inline size_t faro_builder_length(const faro_builder_t *builder)
{
    return builder != NULL ? builder->sinks->length : 0;
}

#endif

/* A received array, either rows or a dictionary's values, and the memory that it lies in. It needs
 * neither the schema nor the context, so its exports may outlive both. */
#ifndef FARO_SHUFFLER_TABLE_RECEIVE_BATCH_H
#define FARO_SHUFFLER_TABLE_RECEIVE_BATCH_H

#include "shuffler/table/arrow/builder.h"

#include <faro/buffer.h>

typedef struct faro_table_batch faro_table_batch_t;

struct faro_table_batch {
    atomic_size_t references;
    faro_array_node_t *tree;

    /* It owns either a message, or the builder that combined several. */
    faro_buffer_t *hold;
    faro_text_t payload;
    faro_builder_t *builder;

    /* Those that its own fields use, in preorder. */
    size_t num_dictionaries;
    faro_table_batch_t *dictionaries[];
};

/* Makes a batch with no rows yet, which keeps the dictionaries that it needs. `current` has an
 * entry for each of the schema's; FARO_ERR_CORRUPT if one that is needed is NULL. */
faro_status_t faro_table_batch_create(const faro_field_t *field, faro_table_batch_t *const *current,
                                      faro_table_batch_t **batch);

/* Whether the batch keeps just these dictionaries. */
bool faro_table_batch_uses(const faro_table_batch_t *batch, const faro_field_t *field,
                           faro_table_batch_t *const *current);

/* Points the batch's arrays at the sinks' buffers, and counts their nulls. */
void faro_table_batch_fill(faro_table_batch_t *batch, const faro_field_t *field,
                           const faro_sink_t *sinks);

faro_table_batch_t *faro_table_batch_retain(faro_table_batch_t *batch);
/* NULL is ignored. */
void faro_table_batch_release(faro_table_batch_t *batch);

/* The array has a reference of its own. */
faro_status_t faro_table_batch_export(faro_table_batch_t *batch, struct ArrowArray *array);

#endif

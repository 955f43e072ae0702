/* Growing a builder's buffers, and showing sinks as arrays. */
#include "shuffler/table/arrow/builder.h"

#include <stdlib.h>

/* No buffer is NULL, and an empty array's one offset reads as zero. */
enum { LEAST_CAPACITY = 16 };

faro_status_t faro_array_tree_create(const faro_field_t *field, faro_array_node_t **tree)
{
    faro_array_node_t *nodes = calloc(field->span, sizeof *nodes + sizeof(struct ArrowArray *));
    if (nodes == NULL) {
        return faro_fail_no_memory("a table's arrays");
    }
    struct ArrowArray **children = (struct ArrowArray **)(nodes + field->span);
    for (const faro_field_t *f = field; f < faro_field_sibling(field); f = faro_field_next(f)) {
        faro_array_node_t *node = &nodes[f - field];
        node->array = (struct ArrowArray){
            .n_children = (int64_t)f->num_children, .buffers = node->buffers, .children = children};
        const faro_field_t *child = f + 1;
        for (size_t i = 0; i < f->num_children; i++, child = faro_field_sibling(child)) {
            *children++ = &nodes[child - field].array;
        }
    }
    *tree = nodes;
    return FARO_OK;
}

void faro_array_tree_show(const faro_field_t *field, const faro_sink_t *sinks,
                          faro_array_node_t *tree)
{
    for (const faro_field_t *f = field; f < faro_field_sibling(field); f = faro_field_next(f)) {
        const faro_sink_t *sink = &sinks[f - field];
        faro_array_node_t *node = &tree[f - field];
        const void **next = node->buffers;
        if (faro_field_has_validity(f)) {
            *next++ = sink->has_validity ? sink->buffers[FARO_SINK_VALIDITY] : NULL;
        }
        *next++ = sink->buffers[FARO_SINK_VALUES];
        *next++ = sink->buffers[FARO_SINK_DATA];
        *next = &node->data_size;
        node->data_size = (int64_t)sink->data_size;
        node->array.length = (int64_t)sink->length;
        node->array.null_count = sink->has_validity ? -1 : 0;
        node->array.n_buffers = faro_field_num_buffers(f) + (f->layout == FARO_LAYOUT_VIEW);
    }
}

faro_status_t faro_builder_create(const faro_field_t *field, faro_builder_t **builder)
{
    faro_builder_t *self = calloc(
        1, sizeof *self + field->span * (2 * sizeof *self->sinks + sizeof *self->capacities));
    if (self == NULL) {
        return faro_fail_no_memory("a table's columns");
    }
    const faro_status_t status = faro_array_tree_create(field, &self->tree);
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    self->field = field;
    self->num_sinks = field->span;
    self->sinks = (faro_sink_t *)(self + 1);
    self->planned = self->sinks + field->span;
    self->capacities = (void *)(self->planned + field->span);
    *builder = self;
    return FARO_OK;
}

void faro_builder_destroy(faro_builder_t *builder)
{
    if (builder == NULL) {
        return;
    }
    for (size_t i = 0; i < builder->num_sinks; i++) {
        for (size_t j = 0; j < FARO_SINK_BUFFERS; j++) {
            free(builder->sinks[i].buffers[j]);
        }
    }
    free(builder->tree);
    free(builder);
}

size_t faro_builder_plan(faro_builder_t *builder, const struct ArrowArray *array, faro_rows_t rows)
{
    memcpy(builder->planned, builder->sinks, builder->num_sinks * sizeof *builder->sinks);
    faro_sink_measure(builder->field, array, &rows, builder->planned);
    return faro_sinks_find_overflow(builder->field, builder->planned) == NULL
               ? faro_sinks_size(builder->field, builder->planned)
               : SIZE_MAX;
}

static faro_status_t make_room(faro_builder_t *builder, size_t index, double growth)
{
    const faro_field_t *field = builder->field + index;
    faro_sink_t *sink = &builder->sinks[index];
    size_t *capacities = builder->capacities[index];
    size_t sizes[FARO_SINK_BUFFERS];
    faro_sink_sizes(field, &builder->planned[index], sizes);
    const size_t num_used = (size_t)faro_field_num_buffers(field) + !faro_field_has_validity(field);
    for (size_t i = !builder->planned[index].has_validity; i < num_used; i++) {
        if (sink->buffers[i] != NULL && sizes[i] <= capacities[i]) {
            continue;
        }
        const size_t capacity = (size_t)((double)sizes[i] * growth) + LEAST_CAPACITY;
        char *buffer = realloc(sink->buffers[i], capacity);
        if (buffer == NULL) {
            return faro_fail_no_memory("a table's columns");
        }
        if (sink->buffers[i] == NULL) {
            memset(buffer, 0, LEAST_CAPACITY);
        }
        builder->capacity += capacity - capacities[i];
        sink->buffers[i] = buffer;
        capacities[i] = capacity;
    }
    sink->data_capacity = capacities[FARO_SINK_DATA];

    if (builder->planned[index].has_validity && !sink->has_validity) {
        char *validity = sink->buffers[FARO_SINK_VALIDITY];
        memset(validity, 0xFF, sink->length / 8);
        if (sink->length % 8 != 0) {
            validity[sink->length / 8] = (char)((1 << sink->length % 8) - 1);
        }
        sink->has_validity = true;
    }
    return FARO_OK;
}

faro_status_t faro_builder_append(faro_builder_t *builder, const struct ArrowArray *array,
                                  faro_rows_t rows, double growth)
{
    const faro_field_t *root = builder->field;
    for (const faro_field_t *f = root; f < faro_field_sibling(root); f = faro_field_next(f)) {
        const faro_status_t status = make_room(builder, (size_t)(f - root), growth);
        if (status != FARO_OK) {
            return status;
        }
    }
    faro_sink_append(root, array, &rows, builder->sinks);
    return FARO_OK;
}

const struct ArrowArray *faro_builder_show(faro_builder_t *builder)
{
    faro_array_tree_show(builder->field, builder->sinks, builder->tree);
    return &builder->tree->array;
}

void faro_builder_clear(faro_builder_t *builder)
{
    for (size_t i = 0; i < builder->num_sinks; i++) {
        faro_sink_t *sink = &builder->sinks[i];
        sink->length = sink->data_size = 0;
        sink->has_validity = false;
    }
}

/* The lifetime of received arrays. */
#include "shuffler/table/receive/batch.h"

#include <stdlib.h>

faro_status_t faro_table_batch_create(const faro_field_t *field, faro_table_batch_t *const *current,
                                      faro_table_batch_t **batch)
{
    size_t count = 0;
    for (const faro_field_t *f = field; f < faro_field_sibling(field); f = faro_field_next(f)) {
        if (f->is_dictionary && current[f->dictionary] == NULL) {
            return faro_fail(FARO_ERR_CORRUPT, "it comes before its dictionary");
        }
        count += f->is_dictionary;
    }
    faro_table_batch_t *self = malloc(sizeof *self + count * sizeof self->dictionaries[0]);
    if (self == NULL) {
        return faro_fail_no_memory("a batch");
    }
    *self = (faro_table_batch_t){.references = 1};
    const faro_status_t status = faro_array_tree_create(field, &self->tree);
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    for (const faro_field_t *f = field; f < faro_field_sibling(field); f = faro_field_next(f)) {
        if (f->is_dictionary) {
            faro_table_batch_t *dictionary = faro_table_batch_retain(current[f->dictionary]);
            self->dictionaries[self->num_dictionaries++] = dictionary;
            self->tree[f - field].array.dictionary = &dictionary->tree->array;
        }
    }
    *batch = self;
    return FARO_OK;
}

bool faro_table_batch_uses(const faro_table_batch_t *batch, const faro_field_t *field,
                           faro_table_batch_t *const *current)
{
    size_t next = 0;
    for (const faro_field_t *f = field; next < batch->num_dictionaries; f = faro_field_next(f)) {
        if (f->is_dictionary && batch->dictionaries[next++] != current[f->dictionary]) {
            return false;
        }
    }
    return true;
}

static size_t count_nulls(const char *validity, size_t length)
{
    size_t nulls = 0;
    for (size_t word = 0; word < length / 64; word++) {
        nulls += (size_t)__builtin_popcountll(~faro_load_size(validity, sizeof(uint64_t), word));
    }
    for (size_t slot = length / 64 * 64; slot < length; slot++) {
        nulls += !faro_bit(validity, slot);
    }
    return nulls;
}

void faro_table_batch_fill(faro_table_batch_t *batch, const faro_field_t *field,
                           const faro_sink_t *sinks)
{
    faro_array_tree_show(field, sinks, batch->tree);
    for (const faro_field_t *f = field; f < faro_field_sibling(field); f = faro_field_next(f)) {
        const faro_sink_t *sink = &sinks[f - field];
        struct ArrowArray *array = &batch->tree[f - field].array;
        if (f->layout == FARO_LAYOUT_NULL) {
            array->null_count = array->length;
        } else if (sink->has_validity) {
            array->null_count =
                (int64_t)count_nulls(sink->buffers[FARO_SINK_VALIDITY], sink->length);
        }
    }
}

faro_table_batch_t *faro_table_batch_retain(faro_table_batch_t *batch)
{
    atomic_fetch_add(&batch->references, 1);
    return batch;
}

void faro_table_batch_release(faro_table_batch_t *batch)
{
    if (batch == NULL || atomic_fetch_sub(&batch->references, 1) > 1) {
        return;
    }
    for (size_t i = 0; i < batch->num_dictionaries; i++) {
        faro_table_batch_release(batch->dictionaries[i]);
    }
    faro_buffer_release(batch->hold);
    faro_builder_destroy(batch->builder);
    free(batch->tree);
    free(batch);
}

/* The structs of one exported array. A consumer may move any of them out and release it later, so
 * each has a reference. */
typedef struct exported {
    atomic_size_t references;
    faro_table_batch_t *batch;
    struct ArrowArray *next_array;
    struct ArrowArray **next_pointer;
    struct ArrowArray arrays[];
} exported_t;

static void release_exported(struct ArrowArray *array)
{
    exported_t *exported = array->private_data;
    for (int64_t i = 0; i < array->n_children; i++) {
        faro_array_release(array->children[i]);
    }
    faro_array_release(array->dictionary);
    array->release = NULL;
    if (atomic_fetch_sub(&exported->references, 1) == 1) {
        faro_table_batch_release(exported->batch);
        free(exported);
    }
}

static size_t count_arrays(const struct ArrowArray *array)
{
    size_t count = 1 + (array->dictionary != NULL ? count_arrays(array->dictionary) : 0);
    for (int64_t i = 0; i < array->n_children; i++) {
        count += count_arrays(array->children[i]);
    }
    return count;
}

static struct ArrowArray *copy_array(const struct ArrowArray *source, exported_t *exported)
{
    struct ArrowArray *copy = exported->next_array++;
    *copy = *source;
    copy->release = release_exported;
    copy->private_data = exported;
    copy->children = exported->next_pointer;
    exported->next_pointer += source->n_children;
    for (int64_t i = 0; i < source->n_children; i++) {
        copy->children[i] = copy_array(source->children[i], exported);
    }
    if (source->dictionary != NULL) {
        copy->dictionary = copy_array(source->dictionary, exported);
    }
    return copy;
}

faro_status_t faro_table_batch_export(faro_table_batch_t *batch, struct ArrowArray *array)
{
    const size_t count = count_arrays(&batch->tree->array);
    exported_t *exported = malloc(sizeof *exported + count * (sizeof *array + sizeof array));
    if (exported == NULL) {
        return faro_fail_no_memory("a batch");
    }
    atomic_init(&exported->references, count);
    exported->batch = faro_table_batch_retain(batch);
    exported->next_array = exported->arrays;
    exported->next_pointer = (struct ArrowArray **)(exported->arrays + count);
    *array = *copy_array(&batch->tree->array, exported);
    return FARO_OK;
}

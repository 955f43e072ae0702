/* Noticing that a dictionary has changed, and sending it whole or pruned. */
#include "shuffler/table/send/dictionaries.h"

#include <stdlib.h>

/* A smaller dictionary is not worth pruning. */
#define LEAST_PRUNED (64 * FARO_KIB)

typedef struct dictionary {
    const struct ArrowArray *values;
    size_t size;
    bool is_pruned;
    /* The clock's reading when it last changed. */
    uint64_t version;
} dictionary_t;

struct faro_dictionaries {
    const faro_outlet_t *outlet;
    struct ArrowArray batch;
    /* One for each of the schema's dictionaries. */
    dictionary_t *current;
    dictionary_t *examined;
    bool are_pruned;

    uint64_t clock;
    /* For each partition, the clock's reading when it was last brought up to date. */
    uint64_t *sent;

    faro_sink_t *sinks;
    /* For pruning: each old index's new one plus 1. It is all zero between calls. */
    uint32_t *renumbered;
    size_t num_renumbered;
};

faro_status_t faro_dictionaries_create(const faro_outlet_t *outlet,
                                       faro_dictionaries_t **dictionaries)
{
    const faro_schema_t *schema = outlet->schema;
    faro_dictionaries_t *self =
        calloc(1, sizeof *self + 2 * schema->num_dictionaries * sizeof *self->current +
                      schema->num_fields * sizeof *self->sinks +
                      outlet->num_partitions * sizeof *self->sent);
    if (self == NULL) {
        return faro_fail_no_memory("a table's dictionaries");
    }
    self->outlet = outlet;
    self->current = (dictionary_t *)(self + 1);
    self->examined = self->current + schema->num_dictionaries;
    self->sinks = (faro_sink_t *)(self->examined + schema->num_dictionaries);
    self->sent = (uint64_t *)(self->sinks + schema->num_fields);
    *dictionaries = self;
    return FARO_OK;
}

void faro_dictionaries_destroy(faro_dictionaries_t *dictionaries)
{
    if (dictionaries != NULL) {
        faro_array_release(&dictionaries->batch);
        free(dictionaries->renumbered);
        free(dictionaries);
    }
}

/* `rows` is the length of the batch. A dictionary that cannot be one message must be pruned. */
static bool should_prune(const faro_dictionaries_t *self, const faro_field_t *field,
                         const dictionary_t *dictionary, size_t rows)
{
    const size_t length = (size_t)dictionary->values->length;
    return (field->flags & ARROW_FLAG_DICTIONARY_ORDERED) == 0 && length < UINT32_MAX &&
           ((length > rows && dictionary->size >= LEAST_PRUNED) ||
            dictionary->size > faro_memory_limit(self->outlet->memory, FARO_MEMORY_HOST) / 2);
}

/* `rows` is 0 within another dictionary's values, whose indices are never renumbered. */
static faro_status_t examine_one(faro_dictionaries_t *self, const faro_field_t *field,
                                 const struct ArrowArray *values, size_t rows)
{
    const dictionary_t *current = &self->current[field->dictionary];
    dictionary_t *examined = &self->examined[field->dictionary];
    *examined = *current;
    examined->values = values;

    bool is_same =
        current->values != NULL && faro_array_is_identical(field + 1, current->values, values);
    if (!is_same) {
        const faro_status_t status =
            faro_array_check(self->outlet->schema, field + 1, values, faro_all_rows(values));
        if (status != FARO_OK) {
            return status;
        }
        is_same =
            current->values != NULL && faro_array_is_equal(field + 1, current->values, values);
    }
    if (!is_same) {
        faro_sinks_measure_anew(field + 1, values, faro_all_rows(values), self->sinks);
        examined->size = faro_sinks_size(field + 1, self->sinks);
    }
    /* One that partitions have whole stays so, as for the short last batch of a table. */
    examined->is_pruned =
        rows > 0 && (!is_same || current->is_pruned) && should_prune(self, field, examined, rows);
    if (!is_same || examined->is_pruned != current->is_pruned) {
        examined->version = ++self->clock;
    }
    return FARO_OK;
}

static faro_status_t examine_all(faro_dictionaries_t *self, const faro_field_t *field,
                                 const struct ArrowArray *array, size_t rows)
{
    if (field->is_dictionary) {
        const faro_status_t status = examine_one(self, field, array->dictionary, rows);
        return status == FARO_OK ? examine_all(self, field + 1, array->dictionary, 0) : status;
    }
    faro_status_t status = FARO_OK;
    const faro_field_t *child = field + 1;
    for (size_t i = 0; i < field->num_children && status == FARO_OK; i++) {
        status = examine_all(self, child, array->children[i], rows);
        child = faro_field_sibling(child);
    }
    return status;
}

faro_status_t faro_dictionaries_examine(faro_dictionaries_t *dictionaries,
                                        const struct ArrowArray *batch, bool *differ)
{
    const uint64_t before = dictionaries->clock;
    const faro_status_t status = examine_all(dictionaries, dictionaries->outlet->schema->fields,
                                             batch, (size_t)batch->length);
    *differ = dictionaries->clock != before;
    /* Until they are adopted, partitions are brought up to date with the current ones. */
    dictionaries->clock = before;
    return status;
}

void faro_dictionaries_adopt(faro_dictionaries_t *dictionaries, struct ArrowArray *batch)
{
    dictionaries->are_pruned = false;
    for (size_t i = 0; i < dictionaries->outlet->schema->num_dictionaries; i++) {
        dictionaries->current[i] = dictionaries->examined[i];
        dictionaries->are_pruned |= dictionaries->current[i].is_pruned;
        dictionaries->clock = faro_max(dictionaries->clock, dictionaries->current[i].version);
    }
    faro_array_release(&dictionaries->batch);
    dictionaries->batch = *batch;
    batch->release = NULL;
}

bool faro_dictionaries_are_pruned(const faro_dictionaries_t *dictionaries)
{
    return dictionaries->are_pruned;
}

faro_status_t faro_dictionaries_send_whole(faro_dictionaries_t *dictionaries, uint32_t partition)
{
    const faro_outlet_t *outlet = dictionaries->outlet;
    const uint64_t sent = dictionaries->sent[partition];
    /* Backwards, so that one comes before another whose values use it. */
    for (size_t i = outlet->schema->num_dictionaries; sent < dictionaries->clock && i-- > 0;) {
        const dictionary_t *dictionary = &dictionaries->current[i];
        if (dictionary->is_pruned || dictionary->version <= sent) {
            continue;
        }
        const faro_status_t status = faro_outlet_send(
            outlet, partition, outlet->schema->dictionaries[i] + 1, dictionary->values,
            faro_all_rows(dictionary->values), dictionaries->sinks);
        if (status != FARO_OK) {
            return status;
        }
    }
    dictionaries->sent[partition] = dictionaries->clock;
    return FARO_OK;
}

/* Numbers the values in the order of their first use, lists them in `used`, and returns how many
 * there are. */
static size_t renumber(const faro_field_t *field, faro_sink_t *indices, uint32_t *renumbered,
                       uint32_t *used)
{
    const char *validity = indices->has_validity ? indices->buffers[FARO_SINK_VALIDITY] : NULL;
    char *values = indices->buffers[FARO_SINK_VALUES];
    uint32_t count = 0;
    for (size_t slot = 0; slot < indices->length; slot++) {
        size_t index = 0;
        if (faro_is_valid(validity, slot)) {
            const uint64_t old = faro_load_integer(field, values, slot);
            if (renumbered[old] == 0) {
                used[count++] = (uint32_t)old;
                renumbered[old] = count;
            }
            index = renumbered[old] - 1;
        }
        faro_store_size(values, field->width, slot, index);
    }
    for (size_t i = 0; i < count; i++) {
        renumbered[used[i]] = 0;
    }
    return count;
}

static faro_status_t send_pruned(faro_dictionaries_t *self, uint32_t partition,
                                 const faro_field_t *field, faro_sink_t *indices)
{
    const struct ArrowArray *values = self->current[field->dictionary].values;
    const size_t length = (size_t)values->length;
    if (self->num_renumbered <= length) {
        free(self->renumbered);
        self->renumbered = calloc(length + 1, sizeof *self->renumbered);
        self->num_renumbered = self->renumbered != NULL ? length + 1 : 0;
    }
    uint32_t *used = malloc((faro_min(length, indices->length) + 1) * sizeof *used);
    if (self->renumbered == NULL || used == NULL) {
        free(used);
        return faro_fail_no_memory("pruning a dictionary");
    }
    const faro_rows_t rows = {used, 0, renumber(field, indices, self->renumbered, used)};
    const faro_status_t status =
        faro_outlet_send(self->outlet, partition, field + 1, values, rows, self->sinks);
    free(used);
    return status;
}

faro_status_t faro_dictionaries_send_pruned(faro_dictionaries_t *dictionaries, uint32_t partition,
                                            faro_builder_t *rows)
{
    const faro_schema_t *schema = dictionaries->outlet->schema;
    faro_status_t status = FARO_OK;
    for (size_t i = 0; i < schema->num_dictionaries && status == FARO_OK; i++) {
        const faro_field_t *field = schema->dictionaries[i];
        if (dictionaries->current[i].is_pruned) {
            status =
                send_pruned(dictionaries, partition, field, &rows->sinks[field - schema->fields]);
        }
    }
    return status;
}

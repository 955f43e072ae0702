/* From messages to record batches. */
#include "shuffler/table/receive/assembler.h"

#include "shuffler/table/format/message.h"

#include <stdlib.h>

/* A smaller message shares its block with others, and so has to be copied in any case. */
#define LEAST_IN_PLACE (64 * FARO_KIB)
/* A consumer pays more for the batches than for the rows below this. */
#define FEW_ROWS 512
/* A combined batch is complete at the first size, and never grows beyond the second. */
#define COMBINED_SIZE FARO_MIB
#define MOST_COMBINED (4 * FARO_MIB)

struct faro_assembler {
    faro_schema_t *schema;
    int own_rank;
    uint64_t bytes_left;
    bool is_streaming;

    /* For each of the schema's dictionaries, the last that came; or NULL. */
    faro_table_batch_t **latest;
    /* Those that hold for the message. They are the latest, unless origins alternate. */
    faro_table_batch_t **dictionaries;
    faro_origins_t origins;

    /* The reader's last message, if it has not been dealt with. */
    faro_message_t message;
    bool has_message;
    /* Show that message. They mirror all the fields. */
    faro_sink_t *sinks;
    faro_array_node_t *tree;

    /* Gathers small messages in its builder, or NULL. */
    faro_table_batch_t *combined;
    /* Complete, and next to go out; or NULL. */
    faro_table_batch_t *ready;
    /* Of the first rows of those two. */
    faro_origin_t origin;
};

faro_status_t faro_assembler_create(faro_schema_t *schema, int own_rank, uint64_t expected_bytes,
                                    faro_assembler_t **assembler)
{
    faro_assembler_t *self = calloc(1, sizeof *self + schema->num_fields * sizeof *self->sinks +
                                           schema->num_dictionaries * sizeof *self->dictionaries);
    if (self == NULL) {
        return faro_fail_no_memory("a table's reader");
    }
    const faro_status_t status = faro_array_tree_create(schema->fields, &self->tree);
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    self->schema = faro_schema_retain(schema);
    self->own_rank = own_rank;
    self->bytes_left = expected_bytes;
    self->sinks = (faro_sink_t *)(self + 1);
    self->dictionaries = self->latest = (faro_table_batch_t **)(self->sinks + schema->num_fields);
    *assembler = self;
    return FARO_OK;
}

faro_status_t faro_assembler_create_streaming(faro_schema_t *schema, int own_rank,
                                              faro_assembler_t **assembler)
{
    const faro_status_t status = faro_assembler_create(schema, own_rank, 0, assembler);
    if (status == FARO_OK) {
        (*assembler)->is_streaming = true;
    }
    return status;
}

void faro_assembler_destroy(faro_assembler_t *assembler)
{
    if (assembler == NULL) {
        return;
    }
    for (size_t i = 0; i < assembler->schema->num_dictionaries; i++) {
        faro_table_batch_release(assembler->latest[i]);
    }
    faro_origins_cleanup(&assembler->origins);
    faro_table_batch_release(assembler->combined);
    faro_table_batch_release(assembler->ready);
    faro_schema_release(assembler->schema);
    free(assembler->tree);
    free(assembler);
}

static faro_text_t payload_of(const faro_message_t *message)
{
    return (faro_text_t){message->payload, message->payload_size};
}

/* Checks every array in full, since a consumer may read a child beyond what its parent uses. */
static faro_status_t check_arrays(const faro_assembler_t *self, const faro_field_t *field,
                                  const faro_array_node_t *tree)
{
    if (self->message.source == self->own_rank) {
        return FARO_OK;
    }
    const faro_schema_t *schema = self->schema;
    const bool is_rows = field == schema->fields;
    for (int64_t i = 0; is_rows && i < tree->array.n_children; i++) {
        if (tree->array.children[i]->length != tree->array.length) {
            return faro_fail(FARO_ERR_CORRUPT, "its columns differ in length");
        }
    }
    if (is_rows && (tree->array.length == 0 || tree->array.null_count != 0)) {
        return faro_fail(FARO_ERR_CORRUPT, "it has no rows, or null ones");
    }
    for (const faro_field_t *f = field + is_rows; f < faro_field_sibling(field);
         f = faro_field_next(f)) {
        const struct ArrowArray *array = &tree[f - field].array;
        if (faro_array_check(schema, f, array, faro_all_rows(array)) != FARO_OK) {
            return FARO_ERR_CORRUPT;
        }
    }
    return FARO_OK;
}

/* Makes a batch of the message, in memory that is the caller's. */
static faro_status_t detach(faro_assembler_t *self, faro_message_source_t source,
                            const faro_field_t *field, faro_table_batch_t **detached)
{
    faro_table_batch_t *batch;
    faro_status_t status = faro_table_batch_create(field, self->dictionaries, &batch);
    if (status != FARO_OK) {
        return status;
    }
    status = source.detach(source.reader, &self->message, &batch->hold);
    if (status != FARO_OK) {
        goto release_batch;
    }
    batch->payload = payload_of(&self->message);
    status = faro_table_payload_parse(field, batch->payload, self->sinks);
    if (status != FARO_OK) {
        goto release_batch;
    }
    faro_table_batch_fill(batch, field, self->sinks);
    status = check_arrays(self, field, batch->tree);
    if (status != FARO_OK) {
        goto release_batch;
    }
    *detached = batch;
    self->has_message = false;
    return FARO_OK;

release_batch:
    faro_table_batch_release(batch);
    return status;
}

static void replace(faro_table_batch_t **place, faro_table_batch_t *batch)
{
    faro_table_batch_t *former = *place;
    *place = faro_table_batch_retain(batch);
    faro_table_batch_release(former);
}

/* One that equals the latest is dropped for that. So batches share it, and can be combined. */
static faro_status_t add_dictionary(faro_assembler_t *self, faro_message_source_t source,
                                    const faro_field_t *values)
{
    const size_t index = values[-1].dictionary;
    const faro_table_batch_t *latest = self->latest[index];
    if (latest == NULL || latest->payload.size != self->message.payload_size ||
        memcmp(latest->payload.data, self->message.payload, latest->payload.size) != 0 ||
        !faro_table_batch_uses(latest, values, self->dictionaries)) {
        faro_table_batch_t *dictionary;
        const faro_status_t status = detach(self, source, values, &dictionary);
        if (status != FARO_OK) {
            return status;
        }
        faro_table_batch_release(self->latest[index]);
        self->latest[index] = dictionary;
    }
    replace(&self->dictionaries[index], self->latest[index]);
    self->has_message = false;
    return FARO_OK;
}

static void complete_combined(faro_assembler_t *self)
{
    faro_table_batch_fill(self->combined, self->schema->fields, self->combined->builder->sinks);
    self->ready = self->combined;
    self->combined = NULL;
}

static faro_status_t start_combined(const faro_assembler_t *self, faro_table_batch_t **combined)
{
    const faro_field_t *root = self->schema->fields;
    faro_status_t status = faro_table_batch_create(root, self->dictionaries, combined);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_builder_create(root, &(*combined)->builder);
    if (status != FARO_OK) {
        faro_table_batch_release(*combined);
    }
    return status;
}

/* Enough for all that is expected to join the batch, so that buffers seldom grow twice. */
static double growth_for(const faro_assembler_t *self, size_t size)
{
    const size_t more = faro_min(self->is_streaming ? size : self->bytes_left, COMBINED_SIZE);
    return size < COMBINED_SIZE ? 1 + 1.125 * (double)more / (double)(size + 1) : 1;
}

/* Appends the message that the sinks show, unless the batch would grow too large. */
static faro_status_t try_combining(faro_assembler_t *self, faro_table_batch_t *combined)
{
    const faro_field_t *root = self->schema->fields;
    faro_array_tree_show(root, self->sinks, self->tree);
    for (size_t i = 0; i < self->schema->num_dictionaries; i++) {
        const ptrdiff_t index = self->schema->dictionaries[i] - root;
        self->tree[index].array.dictionary = combined->tree[index].array.dictionary;
    }
    faro_status_t status = check_arrays(self, root, self->tree);
    if (status != FARO_OK) {
        return status;
    }
    const struct ArrowArray *rows = &self->tree->array;
    const size_t size = faro_builder_plan(combined->builder, rows, faro_all_rows(rows));
    if (size > MOST_COMBINED) {
        return FARO_OK;
    }
    status =
        faro_builder_append(combined->builder, rows, faro_all_rows(rows), growth_for(self, size));
    if (status != FARO_OK) {
        return status;
    }
    self->has_message = false;
    self->combined = combined;
    if (size >= COMBINED_SIZE) {
        complete_combined(self);
    }
    return FARO_OK;
}

static bool may_join_combined(const faro_assembler_t *self, faro_origin_t origin)
{
    return (!self->is_streaming ||
            (origin.partition == self->origin.partition && origin.source == self->origin.source)) &&
           faro_table_batch_uses(self->combined, self->schema->fields, self->dictionaries);
}

static faro_status_t add_rows(faro_assembler_t *self, faro_message_source_t source,
                              faro_origin_t origin)
{
    const faro_field_t *root = self->schema->fields;
    const faro_text_t payload = payload_of(&self->message);
    /* A small message is read in many short pieces, which the processor would fetch one by one. */
    for (size_t at = 0; payload.size < LEAST_IN_PLACE && at < payload.size; at += FARO_CACHE_LINE) {
        __builtin_prefetch(payload.data + at, 0, 2);
    }
    faro_status_t status = faro_table_payload_parse(root, payload, self->sinks);
    if (status != FARO_OK) {
        return status;
    }
    if (self->combined != NULL) {
        if (may_join_combined(self, origin)) {
            status = try_combining(self, self->combined);
        }
        if (status == FARO_OK && self->has_message) {
            complete_combined(self);
        }
        return status;
    }
    self->origin = origin;
    if (payload.size < LEAST_IN_PLACE ||
        (payload.size < COMBINED_SIZE && self->sinks->length < FEW_ROWS)) {
        faro_table_batch_t *combined;
        status = start_combined(self, &combined);
        if (status != FARO_OK) {
            return status;
        }
        status = try_combining(self, combined);
        if (self->has_message) {
            faro_table_batch_release(combined);
        }
    }
    return status == FARO_OK && self->has_message ? detach(self, source, root, &self->ready)
                                                  : status;
}

static faro_status_t add_message(faro_assembler_t *self, faro_message_source_t source)
{
    const faro_field_t *fields = self->schema->fields;
    faro_table_label_t label;
    if (self->message.metadata_size != sizeof label) {
        return faro_fail(FARO_ERR_CORRUPT, "it has no label");
    }
    memcpy(&label, self->message.metadata, sizeof label);
    const faro_origin_t origin = {self->message.partition, self->message.source, label.writer};
    if (self->is_streaming && self->schema->num_dictionaries > 0) {
        const faro_status_t status = faro_origins_find(
            &self->origins, origin, self->schema->num_dictionaries, &self->dictionaries);
        if (status != FARO_OK) {
            return status;
        }
    }
    if (label.field == 0) {
        return add_rows(self, source, origin);
    }
    return label.field < self->schema->num_fields && fields[label.field - 1].is_dictionary
               ? add_dictionary(self, source, &fields[label.field])
               : faro_fail(FARO_ERR_CORRUPT, "it is labelled as a dictionary that does not exist");
}

static faro_status_t advance(faro_assembler_t *self, faro_message_source_t source)
{
    if (!self->has_message) {
        const faro_status_t status = source.next(source.reader, &self->message);
        if (status == FARO_END && self->combined != NULL) {
            complete_combined(self);
            return FARO_OK;
        }
        if (status != FARO_OK) {
            return status;
        }
        self->has_message = true;
        self->bytes_left -=
            faro_min(self->bytes_left, self->message.metadata_size + self->message.payload_size);
    }
    const faro_status_t status = add_message(self, source);
    return status == FARO_ERR_CORRUPT
               ? faro_fail_while(status, "a batch from rank %d is damaged", self->message.source)
               : status;
}

faro_status_t faro_assembler_next(faro_assembler_t *assembler, faro_message_source_t source,
                                  struct ArrowArray *batch)
{
    while (assembler->ready == NULL) {
        const faro_status_t status = advance(assembler, source);
        if (status != FARO_OK) {
            return status;
        }
    }
    const faro_status_t status = faro_table_batch_export(assembler->ready, batch);
    if (status == FARO_OK) {
        faro_table_batch_release(assembler->ready);
        assembler->ready = NULL;
    }
    return status;
}

faro_origin_t faro_assembler_origin(const faro_assembler_t *assembler)
{
    return assembler->origin;
}

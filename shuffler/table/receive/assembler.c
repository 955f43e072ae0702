/* From messages to record batches. */
#include "shuffler/table/receive/assembler.h"

#include "shuffler/table/format/message.h"
#include "shuffler/table/receive/batch.h"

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
    uint64_t bytes_left;
    /* For each of the schema's dictionaries, or NULL. */
    faro_table_batch_t **dictionaries;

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
};

faro_status_t faro_assembler_create(faro_schema_t *schema, uint64_t expected_bytes,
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
    self->bytes_left = expected_bytes;
    self->sinks = (faro_sink_t *)(self + 1);
    self->dictionaries = (faro_table_batch_t **)(self->sinks + schema->num_fields);
    *assembler = self;
    return FARO_OK;
}

void faro_assembler_destroy(faro_assembler_t *assembler)
{
    if (assembler == NULL) {
        return;
    }
    for (size_t i = 0; i < assembler->schema->num_dictionaries; i++) {
        faro_table_batch_release(assembler->dictionaries[i]);
    }
    faro_table_batch_release(assembler->combined);
    faro_table_batch_release(assembler->ready);
    faro_schema_release(assembler->schema);
    free(assembler->tree);
    free(assembler);
}

static faro_bytes_t payload_of(const faro_message_t *message)
{
    return (faro_bytes_t){message->payload, message->payload_size};
}

/* Checks every array in full, since a consumer may read a child beyond what its parent uses. */
static faro_status_t check_arrays(const faro_schema_t *schema, const faro_field_t *field,
                                  const faro_array_node_t *tree)
{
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
static faro_status_t detach(faro_assembler_t *self, faro_reader_t *reader,
                            const faro_field_t *field, faro_table_batch_t **detached)
{
    faro_table_batch_t *batch;
    faro_status_t status = faro_table_batch_create(field, self->dictionaries, &batch);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_reader_keep(reader, &batch->hold);
    if (status != FARO_OK) {
        goto release_batch;
    }
    batch->payload = payload_of(&self->message);
    status = faro_table_payload_parse(field, batch->payload, self->sinks);
    if (status != FARO_OK) {
        goto release_batch;
    }
    faro_table_batch_fill(batch, field, self->sinks);
    status = check_arrays(self->schema, field, batch->tree);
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

/* One that equals the current one is dropped. So batches share it, and can be combined. */
static faro_status_t add_dictionary(faro_assembler_t *self, faro_reader_t *reader,
                                    const faro_field_t *values)
{
    faro_table_batch_t **current = &self->dictionaries[values[-1].dictionary];
    if (*current != NULL && (*current)->payload.size == self->message.payload_size &&
        memcmp((*current)->payload.data, self->message.payload, self->message.payload_size) == 0 &&
        faro_table_batch_uses(*current, values, self->dictionaries)) {
        self->has_message = false;
        return FARO_OK;
    }
    faro_table_batch_t *dictionary;
    const faro_status_t status = detach(self, reader, values, &dictionary);
    if (status == FARO_OK) {
        faro_table_batch_release(*current);
        *current = dictionary;
    }
    return status;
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
    const size_t more = faro_min(self->bytes_left, COMBINED_SIZE);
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
    faro_status_t status = check_arrays(self->schema, root, self->tree);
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

static faro_status_t add_rows(faro_assembler_t *self, faro_reader_t *reader)
{
    const faro_field_t *root = self->schema->fields;
    const faro_bytes_t payload = payload_of(&self->message);
    faro_status_t status = faro_table_payload_parse(root, payload, self->sinks);
    if (status != FARO_OK) {
        return status;
    }
    if (self->combined != NULL) {
        if (faro_table_batch_uses(self->combined, root, self->dictionaries)) {
            status = try_combining(self, self->combined);
        }
        if (status == FARO_OK && self->has_message) {
            complete_combined(self);
        }
        return status;
    }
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
    return status == FARO_OK && self->has_message ? detach(self, reader, root, &self->ready)
                                                  : status;
}

static faro_status_t add_message(faro_assembler_t *self, faro_reader_t *reader)
{
    const faro_field_t *fields = self->schema->fields;
    faro_table_label_t label;
    if (self->message.metadata_size != sizeof label) {
        return faro_fail(FARO_ERR_CORRUPT, "it has no label");
    }
    memcpy(&label, self->message.metadata, sizeof label);
    if (label.field == 0) {
        return add_rows(self, reader);
    }
    return label.field < self->schema->num_fields && fields[label.field - 1].is_dictionary
               ? add_dictionary(self, reader, &fields[label.field])
               : faro_fail(FARO_ERR_CORRUPT, "it is labelled as a dictionary that does not exist");
}

static faro_status_t advance(faro_assembler_t *self, faro_reader_t *reader)
{
    if (!self->has_message) {
        const faro_status_t status = faro_reader_next(reader, &self->message);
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
    const faro_status_t status = add_message(self, reader);
    return status == FARO_ERR_CORRUPT
               ? faro_fail_while(status, "a batch from rank %d is damaged", self->message.source)
               : status;
}

faro_status_t faro_assembler_next(faro_assembler_t *assembler, faro_reader_t *reader,
                                  struct ArrowArray *batch)
{
    while (assembler->ready == NULL) {
        const faro_status_t status = advance(assembler, reader);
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

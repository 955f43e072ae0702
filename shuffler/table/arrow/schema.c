/*
 * Importing and exporting schemas. An imported schema is first encoded, and then decoded as another
 * rank's is, so there is one parser. For each field, in preorder:
 *
 *     | header | format, NUL | name, NUL | metadata, as Arrow encodes it |
 */
#include "shuffler/table/arrow/schema.h"

#include <stdlib.h>

typedef struct header {
    uint64_t flags;
    uint64_t num_children;
    uint64_t is_dictionary;
    uint64_t metadata_size;
} header_t;

typedef struct input {
    const char *next;
    size_t left;
} input_t;

static const char *take(input_t *input, size_t size)
{
    if (size > input->left) {
        return NULL;
    }
    input->next += size;
    input->left -= size;
    return input->next - size;
}

static const char *take_string(input_t *input)
{
    return take(input, strnlen(input->next, input->left) + 1);
}

static bool take_count(input_t *input, size_t *count)
{
    int32_t number;
    const char *bytes = take(input, sizeof number);
    if (bytes == NULL) {
        return false;
    }
    memcpy(&number, bytes, sizeof number);
    *count = (size_t)number;
    return number >= 0;
}

static const char *take_counted(input_t *input, size_t *size)
{
    return take_count(input, size) ? take(input, *size) : NULL;
}

/* Metadata is a count of pairs, and then each key and value after its length. */
static bool skip_metadata(input_t *input)
{
    size_t pairs;
    if (!take_count(input, &pairs)) {
        return false;
    }
    for (size_t i = 0, size; i < 2 * pairs; i++) {
        if (take_counted(input, &size) == NULL) {
            return false;
        }
    }
    return true;
}

bool faro_field_find_metadata(const faro_field_t *field, const char *key, const char **value,
                              size_t *size)
{
    input_t input = {field->metadata, field->metadata_size};
    size_t key_size;
    (void)take(&input, sizeof(int32_t));
    for (const char *found; (found = take_counted(&input, &key_size)) != NULL;) {
        const char *text = take_counted(&input, size);
        if (key_size == strlen(key) && memcmp(found, key, key_size) == 0) {
            *value = text;
            return true;
        }
    }
    return false;
}

static size_t put(char *target, size_t at, const void *bytes, size_t size)
{
    if (target != NULL) {
        faro_copy(target + at, bytes, size);
    }
    return at + size;
}

/* Adds to `size`. With no target it only measures. */
static faro_status_t encode(const struct ArrowSchema *source, unsigned depth, char *target,
                            size_t *size)
{
    if (source == NULL || source->format == NULL || source->n_children < 0 ||
        (source->n_children > 0 && source->children == NULL)) {
        return faro_fail(FARO_ERR_INVALID, "an ArrowSchema lacks its format or its children");
    }
    if (depth > FARO_MAX_NESTING) {
        return faro_fail(FARO_ERR_LIMIT, "types are nested more than %d deep", FARO_MAX_NESTING);
    }
    const char *name = source->name != NULL ? source->name : "";
    input_t metadata = {source->metadata, SIZE_MAX};
    if (source->metadata != NULL && !skip_metadata(&metadata)) {
        return faro_fail(FARO_ERR_INVALID, "the metadata of \"%s\" has a negative length", name);
    }
    const header_t header = {(uint64_t)source->flags, (uint64_t)source->n_children,
                             source->dictionary != NULL, SIZE_MAX - metadata.left};
    *size = put(target, *size, &header, sizeof header);
    *size = put(target, *size, source->format, strlen(source->format) + 1);
    *size = put(target, *size, name, strlen(name) + 1);
    *size = put(target, *size, source->metadata, header.metadata_size);

    faro_status_t status = FARO_OK;
    for (int64_t i = 0; i < source->n_children && status == FARO_OK; i++) {
        status = encode(source->children[i], depth + 1, target, size);
    }
    if (status == FARO_OK && source->dictionary != NULL) {
        status = encode(source->dictionary, depth + 1, target, size);
    }
    return status != FARO_OK && depth == 1 ? faro_fail_while(status, "column \"%s\"", name)
                                           : status;
}

static bool take_field(input_t *input, faro_field_t *field)
{
    header_t header;
    const char *bytes = take(input, sizeof header);
    if (bytes == NULL) {
        return false;
    }
    memcpy(&header, bytes, sizeof header);
    *field = (faro_field_t){.num_children = header.num_children,
                            .is_dictionary = header.is_dictionary != 0,
                            .metadata_size = header.metadata_size,
                            .flags = (int64_t)header.flags};
    field->format = take_string(input);
    field->name = take_string(input);
    field->metadata = take(input, field->metadata_size);
    input_t metadata = {field->metadata, field->metadata_size};
    return field->format != NULL && field->name != NULL && field->metadata != NULL &&
           (metadata.left == 0 || (skip_metadata(&metadata) && metadata.left == 0));
}

/* Links the field at `*next` to those below it, and moves past them. */
static faro_status_t link_field(faro_schema_t *schema, unsigned depth, size_t *next)
{
    if (*next == schema->num_fields || depth > FARO_MAX_NESTING) {
        return faro_fail(FARO_ERR_CORRUPT, "a schema's fields do not form a tree");
    }
    const size_t first = (*next)++;
    faro_field_t *field = &schema->fields[first];
    if (field->is_dictionary) {
        field->dictionary = schema->num_dictionaries;
        schema->dictionaries[schema->num_dictionaries++] = field;
    }
    faro_status_t status = FARO_OK;
    for (size_t i = 0; i < field->num_children && status == FARO_OK; i++) {
        status = link_field(schema, depth + 1, next);
    }
    if (status == FARO_OK && field->is_dictionary) {
        status = link_field(schema, depth + 1, next);
    }
    if (status == FARO_OK) {
        field->span = *next - first;
        status = faro_field_parse(field);
    }
    return status != FARO_OK && depth == 1 ? faro_fail_while(status, "column \"%s\"", field->name)
                                           : status;
}

static faro_status_t parse(faro_schema_t *schema)
{
    faro_field_t field;
    input_t input = {schema->encoded, schema->encoded_size};
    do {
        if (!take_field(&input, &field)) {
            return faro_fail(FARO_ERR_CORRUPT, "a schema is cut short");
        }
        schema->num_fields++;
    } while (input.left > 0);

    schema->fields = calloc(schema->num_fields, sizeof *schema->fields);
    schema->dictionaries = calloc(schema->num_fields, sizeof *schema->dictionaries);
    if (schema->fields == NULL || schema->dictionaries == NULL) {
        return faro_fail_no_memory("a schema");
    }
    input = (input_t){schema->encoded, schema->encoded_size};
    for (size_t i = 0; i < schema->num_fields; i++) {
        (void)take_field(&input, &schema->fields[i]);
    }
    size_t linked = 0;
    const faro_status_t status = link_field(schema, 0, &linked);
    if (status != FARO_OK) {
        return status;
    }
    if (linked != schema->num_fields) {
        return faro_fail(FARO_ERR_CORRUPT, "a schema has fields beyond its tree");
    }
    return schema->fields->layout == FARO_LAYOUT_STRUCT
               ? FARO_OK
               : faro_fail(FARO_ERR_INVALID,
                           "a table's schema is a struct of columns, but this has the type \"%s\"",
                           schema->fields->format);
}

faro_status_t faro_schema_decode(const void *encoded, size_t size, faro_schema_t **schema)
{
    faro_schema_t *self = malloc(sizeof *self + size);
    if (self == NULL) {
        return faro_fail_no_memory("a schema");
    }
    *self = (faro_schema_t){.references = 1, .encoded = (char *)(self + 1), .encoded_size = size};
    faro_copy(self->encoded, encoded, size);
    const faro_status_t status = parse(self);
    if (status != FARO_OK) {
        faro_schema_release(self);
        return status;
    }
    *schema = self;
    return FARO_OK;
}

faro_status_t faro_schema_import(const struct ArrowSchema *source, faro_schema_t **schema)
{
    if (source == NULL || source->release == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the schema is NULL, or has been released");
    }
    size_t size = 0;
    faro_status_t status = encode(source, 0, NULL, &size);
    if (status != FARO_OK) {
        return status;
    }
    char *encoded = malloc(size);
    if (encoded == NULL) {
        return faro_fail_no_memory("a schema");
    }
    size = 0;
    (void)encode(source, 0, encoded, &size);
    status = faro_schema_decode(encoded, size, schema);
    free(encoded);
    return status;
}

faro_schema_t *faro_schema_retain(faro_schema_t *schema)
{
    atomic_fetch_add(&schema->references, 1);
    return schema;
}

void faro_schema_release(faro_schema_t *schema)
{
    if (schema != NULL && atomic_fetch_sub(&schema->references, 1) == 1) {
        free(schema->fields);
        free(schema->dictionaries);
        free(schema);
    }
}

const faro_field_t *faro_schema_column_of(const faro_schema_t *schema, const faro_field_t *field)
{
    const faro_field_t *column = schema->fields + 1;
    while (faro_field_sibling(column) <= field) {
        column = faro_field_sibling(column);
    }
    return column;
}

static void release_exported(struct ArrowSchema *exported)
{
    struct ArrowSchema *below = exported->private_data;
    for (int64_t i = 0; i < exported->n_children + (exported->dictionary != NULL); i++) {
        if (below[i].release != NULL) {
            below[i].release(&below[i]);
        }
    }
    free(below);
    exported->release = NULL;
}

/* Each field has an allocation of its own, since a consumer may move a child out. */
static faro_status_t export_field(const faro_field_t *field, struct ArrowSchema *target)
{
    const size_t count = field->num_children + field->is_dictionary;
    const size_t format_size = strlen(field->format) + 1;
    const size_t name_size = strlen(field->name) + 1;
    struct ArrowSchema *below = calloc(1, count * (sizeof *below + sizeof below) +
                                              field->metadata_size + format_size + name_size);
    if (below == NULL) {
        return faro_fail_no_memory("a schema");
    }
    struct ArrowSchema **children = (struct ArrowSchema **)(below + count);
    char *metadata = memcpy(children + count, field->metadata, field->metadata_size);
    char *format = memcpy(metadata + field->metadata_size, field->format, format_size);
    struct ArrowSchema exported = {.format = format,
                                   .name = memcpy(format + format_size, field->name, name_size),
                                   .metadata = field->metadata_size > 0 ? metadata : NULL,
                                   .flags = field->flags,
                                   .n_children = (int64_t)field->num_children,
                                   .children = children,
                                   .dictionary = field->is_dictionary ? below : NULL,
                                   .release = release_exported,
                                   .private_data = below};
    const faro_field_t *child = field + 1;
    for (size_t i = 0; i < count; i++, child = faro_field_sibling(child)) {
        children[i] = &below[i];
        const faro_status_t status = export_field(child, &below[i]);
        if (status != FARO_OK) {
            release_exported(&exported);
            return status;
        }
    }
    *target = exported;
    return FARO_OK;
}

faro_status_t faro_schema_export(const faro_schema_t *schema, struct ArrowSchema *target)
{
    return export_field(schema->fields, target);
}

/* From a row's key to its partition. docs/tables.md defines the rules, which are stored formats. */
#ifndef FARO_SHUFFLER_TABLE_RULE_RULE_H
#define FARO_SHUFFLER_TABLE_RULE_RULE_H

#include "shuffler/table/arrow/array.h"

#include <faro/table.h>

/* The longest form of a value that is not a string. */
enum { FARO_KEY_ROOM = 40 };

typedef struct faro_key_column {
    const faro_field_t *field;
    size_t position;
} faro_key_column_t;

/* A rule, bound to a schema's columns. It never changes. */
typedef struct faro_rule {
    faro_table_rule_t kind;
    uint32_t num_partitions;
    size_t num_keys;
    faro_key_column_t keys[];
} faro_rule_t;

/* A value that is neither dictionary nor run-end encoded. */
typedef struct faro_value {
    const faro_field_t *field;
    const struct ArrowArray *array;
    size_t slot;
} faro_value_t;

/* Copies a caller's options, or the defaults for NULL, and checks what needs no schema. */
faro_status_t faro_table_options_read(const faro_table_options_t *given, uint32_t num_partitions,
                                      faro_table_options_t *options);

const char *faro_rule_name(faro_table_rule_t kind);

/* Takes options that have been read. `free` frees the rule, which the schema must outlive. */
faro_status_t faro_rule_create(const faro_schema_t *schema, const faro_table_options_t *options,
                               uint32_t num_partitions, faro_rule_t **rule);

/* Writes the partitions of a range of a checked batch's rows. `supplied` is the caller's array for
 * the whole batch, or NULL. */
faro_status_t faro_rule_apply(const faro_rule_t *rule, const struct ArrowArray *batch,
                              faro_rows_t range, const uint32_t *supplied, uint32_t *partitions);

/* Looks through encodings for the value of a key in a row of the batch. Returns false for null. */
static FARO_ALWAYS_INLINE bool faro_key_value(const faro_key_column_t *key,
                                              const struct ArrowArray *batch, size_t row,
                                              faro_value_t *value)
{
    const faro_field_t *field = key->field;
    const struct ArrowArray *array = batch->children[key->position];
    for (row += (size_t)batch->offset;;) {
        const size_t slot = (size_t)array->offset + row;
        if (!faro_is_valid(faro_array_validity(field, array), slot)) {
            return false;
        }
        if (field->is_dictionary) {
            row = faro_load_integer(field, array->buffers[1], slot);
            array = array->dictionary;
            field += 1;
        } else if (field->layout == FARO_LAYOUT_RUN_END) {
            row = faro_array_find_run(field, array, slot);
            array = array->children[1];
            field += 2;
        } else {
            *value = (faro_value_t){field, array, slot};
            return field->layout != FARO_LAYOUT_NULL;
        }
    }
}

static inline uint64_t faro_value_integer(faro_value_t value)
{
    return faro_load_integer(value.field, value.array->buffers[1], value.slot);
}

void faro_rule_apply_faro(const faro_rule_t *rule, const struct ArrowArray *batch,
                          faro_rows_t range, uint32_t *partitions);
void faro_rule_apply_iceberg(const faro_rule_t *rule, const struct ArrowArray *batch,
                             faro_rows_t range, uint32_t *partitions);

/* Write the bytes that the rule `faro` hashes for a number, and return how many. */
size_t faro_float_key(faro_text_t number, char key[FARO_KEY_ROOM]);
size_t faro_decimal_key(faro_text_t unscaled, int32_t scale, char key[FARO_KEY_ROOM]);

#endif

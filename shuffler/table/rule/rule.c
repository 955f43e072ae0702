/* Binding a rule to a schema, and the rules that do not hash. */
#include "shuffler/table/rule/rule.h"

#include "opal/util/error.h"

#include <stdlib.h>

static const char *const rule_names[] = {[FARO_TABLE_RULE_FARO] = "faro",
                                         [FARO_TABLE_RULE_ICEBERG] = "iceberg",
                                         [FARO_TABLE_RULE_COLUMN] = "column",
                                         [FARO_TABLE_RULE_SUPPLIED] = "supplied"};

const char *faro_rule_name(faro_table_rule_t kind)
{
    return (size_t)kind < FARO_ARRAY_SIZE(rule_names) ? rule_names[kind] : NULL;
}

static faro_status_t check_num_keys(const faro_table_options_t *options, uint32_t num_partitions)
{
    if (options->rule == FARO_TABLE_RULE_FARO) {
        return options->num_keys > 0 || num_partitions == 1
                   ? FARO_OK
                   : faro_fail(FARO_ERR_INVALID, "the rule faro needs at least one key column");
    }
    const size_t needed = options->rule != FARO_TABLE_RULE_SUPPLIED;
    return options->num_keys == needed
               ? FARO_OK
               : faro_fail(FARO_ERR_INVALID, "the rule %s takes %s key column, but has %zu",
                           faro_rule_name(options->rule), needed > 0 ? "one" : "no",
                           options->num_keys);
}

faro_status_t faro_table_options_read(const faro_table_options_t *given, uint32_t num_partitions,
                                      faro_table_options_t *options)
{
    *options = (faro_table_options_t){0};
    if (given != NULL && given->struct_size < sizeof given->struct_size) {
        return faro_fail(FARO_ERR_INVALID,
                         "the options have no struct_size: start from FARO_TABLE_OPTIONS_INIT");
    }
    if (given != NULL) {
        faro_copy_sized(options, sizeof *options, given);
    }
    if (num_partitions == 0) {
        return faro_fail(FARO_ERR_INVALID, "a table needs at least one partition");
    }
    if (faro_rule_name(options->rule) == NULL) {
        return faro_fail(FARO_ERR_INVALID, "there is no rule with the number %d",
                         (int)options->rule);
    }
    for (size_t i = 0; i < options->num_keys; i++) {
        if (options->keys == NULL || options->keys[i] == NULL) {
            return faro_fail(FARO_ERR_INVALID, "the name of key %zu is NULL", i);
        }
    }
    return check_num_keys(options, num_partitions);
}

static faro_status_t find_column(const faro_schema_t *schema, const char *name,
                                 faro_key_column_t *key)
{
    char names[FARO_FAILURE_SIZE / 2] = "";
    *key = (faro_key_column_t){0};
    const faro_field_t *column = schema->fields + 1;
    for (size_t i = 0; i < schema->fields->num_children; i++, column = faro_field_sibling(column)) {
        faro_text_append(names, sizeof names, "%s\"%s\"", i > 0 ? ", " : "", column->name);
        if (strcmp(column->name, name) != 0) {
            continue;
        }
        if (key->field != NULL) {
            return faro_fail(FARO_ERR_INVALID, "the key \"%s\" names more than one column", name);
        }
        *key = (faro_key_column_t){column, i};
    }
    return key->field != NULL
               ? FARO_OK
               : faro_fail(FARO_ERR_NOT_FOUND, "there is no column \"%s\" among: %s", name, names);
}

static bool accepts(faro_table_rule_t rule, faro_value_kind_t kind)
{
    switch (kind) {
    case FARO_VALUE_NESTED:
        return false;
    case FARO_VALUE_SIGNED:
    case FARO_VALUE_UNSIGNED:
        return true;
    case FARO_VALUE_BOOLEAN:
    case FARO_VALUE_FLOAT:
    case FARO_VALUE_DURATION:
    case FARO_VALUE_INTERVAL:
        return rule == FARO_TABLE_RULE_FARO;
    default:
        return rule != FARO_TABLE_RULE_COLUMN;
    }
}

static faro_status_t check_type(faro_table_rule_t rule, const faro_field_t *column)
{
    const faro_field_t *field = column;
    while (field->is_dictionary || field->layout == FARO_LAYOUT_RUN_END) {
        field += field->is_dictionary ? 1 : 2;
    }
    if (accepts(rule, field->kind)) {
        return FARO_OK;
    }
    return rule == FARO_TABLE_RULE_COLUMN
               ? faro_fail(FARO_ERR_NOT_SUPPORTED,
                           "column \"%s\" cannot hold partitions: its type is %s, not an integer",
                           column->name, faro_field_type_name(field))
               : faro_fail(FARO_ERR_NOT_SUPPORTED,
                           "column \"%s\" cannot be a key: the rule %s does not hash its type, %s",
                           column->name, faro_rule_name(rule), faro_field_type_name(field));
}

faro_status_t faro_rule_create(const faro_schema_t *schema, const faro_table_options_t *options,
                               uint32_t num_partitions, faro_rule_t **rule)
{
    faro_rule_t *self = malloc(sizeof *self + options->num_keys * sizeof self->keys[0]);
    if (self == NULL) {
        return faro_fail_no_memory("a table's keys");
    }
    self->kind = options->rule;
    self->num_partitions = num_partitions;
    self->num_keys = options->num_keys;
    for (size_t i = 0; i < options->num_keys; i++) {
        faro_status_t status = find_column(schema, options->keys[i], &self->keys[i]);
        if (status == FARO_OK) {
            status = check_type(options->rule, self->keys[i].field);
        }
        if (status != FARO_OK) {
            free(self);
            return status;
        }
    }
    *rule = self;
    return FARO_OK;
}

static faro_status_t read_column(const faro_rule_t *rule, const struct ArrowArray *batch,
                                 faro_rows_t range, uint32_t *partitions)
{
    const char *name = rule->keys->field->name;
    for (size_t i = 0; i < range.count; i++) {
        faro_value_t value;
        if (!faro_key_value(rule->keys, batch, range.first + i, &value)) {
            return faro_fail(
                FARO_ERR_INVALID,
                "column \"%s\" holds the partitions, but is null in row %zu of a batch", name,
                range.first + i);
        }
        const uint64_t partition = faro_value_integer(value);
        if (partition >= rule->num_partitions) {
            const bool is_negative =
                value.field->kind == FARO_VALUE_SIGNED && partition > INT64_MAX;
            return faro_fail(
                FARO_ERR_INVALID,
                "column \"%s\" has the partition %s%llu in row %zu of a batch, but there are %u",
                name, is_negative ? "-" : "",
                (unsigned long long)(is_negative ? -partition : partition), range.first + i,
                rule->num_partitions);
        }
        partitions[i] = (uint32_t)partition;
    }
    return FARO_OK;
}

static faro_status_t read_supplied(const faro_rule_t *rule, const uint32_t *supplied,
                                   faro_rows_t range, uint32_t *partitions)
{
    for (size_t i = 0; i < range.count; i++) {
        partitions[i] = supplied[range.first + i];
        if (partitions[i] >= rule->num_partitions) {
            return faro_fail(FARO_ERR_INVALID,
                             "row %zu of a batch is given the partition %u, but there are %u",
                             range.first + i, partitions[i], rule->num_partitions);
        }
    }
    return FARO_OK;
}

faro_status_t faro_rule_apply(const faro_rule_t *rule, const struct ArrowArray *batch,
                              faro_rows_t range, const uint32_t *supplied, uint32_t *partitions)
{
    if ((supplied != NULL) != (rule->kind == FARO_TABLE_RULE_SUPPLIED)) {
        return faro_fail(FARO_ERR_INVALID, "the rule is %s, but the batch comes %s partitions",
                         faro_rule_name(rule->kind), supplied != NULL ? "with" : "without");
    }
    if (supplied != NULL) {
        return read_supplied(rule, supplied, range, partitions);
    }
    if (rule->num_keys == 0) {
        memset(partitions, 0, range.count * sizeof *partitions); /* there is one partition */
    } else if (rule->kind == FARO_TABLE_RULE_COLUMN) {
        return read_column(rule, batch, range, partitions);
    } else if (rule->kind == FARO_TABLE_RULE_ICEBERG) {
        faro_rule_apply_iceberg(rule, batch, range, partitions);
    } else {
        faro_rule_apply_faro(rule, batch, range, partitions);
    }
    return FARO_OK;
}

/* Checks a key's rows, and all values of the dictionaries that they lead to. */
static faro_status_t check_key(const faro_schema_t *schema, const faro_key_column_t *key,
                               const struct ArrowArray *batch)
{
    const faro_field_t *field = key->field;
    const struct ArrowArray *array = batch->children[key->position];
    faro_status_t status =
        faro_array_check(schema, field, array, faro_array_slots(batch, faro_all_rows(batch)));
    while (status == FARO_OK && field->span > 1) {
        array = field->is_dictionary ? array->dictionary : array->children[1];
        field += field->is_dictionary ? 1 : 2;
        status = faro_array_check(schema, field, array, faro_all_rows(array));
    }
    return status;
}

static faro_status_t partition_batch(const faro_schema_t *schema, const faro_rule_t *rule,
                                     const struct ArrowArray *batch, uint32_t *partitions)
{
    faro_status_t status = faro_batch_check_shape(schema, batch);
    for (size_t i = 0; i < rule->num_keys && status == FARO_OK; i++) {
        status = check_key(schema, &rule->keys[i], batch);
    }
    return status == FARO_OK && partitions != NULL && batch->length > 0
               ? faro_rule_apply(rule, batch, faro_all_rows(batch), NULL, partitions)
               : status;
}

faro_status_t faro_table_partition(const struct ArrowSchema *schema, const struct ArrowArray *batch,
                                   const faro_table_options_t *options, uint32_t num_partitions,
                                   uint32_t *partitions)
{
    if (batch == NULL || batch->release == NULL || (partitions == NULL && batch->length != 0)) {
        return faro_fail(FARO_ERR_INVALID,
                         "the batch is NULL or released, or the place for its partitions is NULL");
    }
    faro_table_options_t given;
    faro_status_t status = faro_table_options_read(options, num_partitions, &given);
    if (status != FARO_OK) {
        return status;
    }
    faro_schema_t *parsed;
    status = faro_schema_import(schema, &parsed);
    if (status != FARO_OK) {
        return status;
    }
    faro_rule_t *rule;
    status = faro_rule_create(parsed, &given, num_partitions, &rule);
    if (status == FARO_OK) {
        status = partition_batch(parsed, rule, batch, partitions);
        free(rule);
    }
    faro_schema_release(parsed);
    return status;
}

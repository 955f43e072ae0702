/* An Arrow schema, parsed into a flat tree of fields. */
#ifndef FARO_SHUFFLER_TABLE_ARROW_SCHEMA_H
#define FARO_SHUFFLER_TABLE_ARROW_SCHEMA_H

#include "opal/util/util.h"

#include <faro/arrow.h>

#include <stdatomic.h>

#define FARO_NS_PER_DAY (86400 * FARO_NS_PER_S)

enum { FARO_MAX_NESTING = 64, FARO_NUM_TYPE_IDS = 128, FARO_NO_CHILD = 0xFF };

/* Arrow's physical layouts. A dictionary-encoded field has the layout of its indices. */
typedef enum faro_layout {
    FARO_LAYOUT_NULL,
    FARO_LAYOUT_BITS,
    FARO_LAYOUT_FIXED,
    FARO_LAYOUT_BINARY,
    FARO_LAYOUT_VIEW,
    FARO_LAYOUT_LIST, /* a map too */
    FARO_LAYOUT_LIST_VIEW,
    FARO_LAYOUT_FIXED_LIST,
    FARO_LAYOUT_STRUCT,
    FARO_LAYOUT_SPARSE_UNION,
    FARO_LAYOUT_DENSE_UNION,
    FARO_LAYOUT_RUN_END
} faro_layout_t;

/* What a value means, as far as the rules for keys need to know. */
typedef enum faro_value_kind {
    FARO_VALUE_NESTED,
    FARO_VALUE_NULL,
    FARO_VALUE_BOOLEAN,
    FARO_VALUE_SIGNED,
    FARO_VALUE_UNSIGNED,
    FARO_VALUE_FLOAT,
    FARO_VALUE_DECIMAL,
    FARO_VALUE_BYTES,
    FARO_VALUE_DATE,
    FARO_VALUE_INSTANT, /* a timestamp, or a time of day */
    FARO_VALUE_DURATION,
    FARO_VALUE_INTERVAL
} faro_value_kind_t;

/* Fields lie in preorder: the first child, or a dictionary's values, follow their parent. */
typedef struct faro_field {
    faro_layout_t layout;
    faro_value_kind_t kind;
    /* The bytes of a value or an offset, or the length of a fixed-size list. */
    size_t width;
    /* This field and all below it. The next sibling is that far on. */
    size_t span;
    size_t num_children;
    bool is_dictionary;
    /* Its place among the schema's dictionaries. */
    size_t dictionary;

    int32_t precision;
    int32_t scale;
    int64_t unit_ns;
    uint8_t child_of_type_id[FARO_NUM_TYPE_IDS];

    const char *format;
    const char *name;
    const char *metadata;
    size_t metadata_size;
    int64_t flags;
} faro_field_t;

/* Never changes, and so is shared between threads. */
typedef struct faro_schema {
    atomic_size_t references;
    /* The first is the struct that has the columns. */
    faro_field_t *fields;
    size_t num_fields;
    /* The dictionary-encoded fields, in preorder. */
    const faro_field_t **dictionaries;
    size_t num_dictionaries;
    /* The form that is sent to other ranks. The fields' strings point into it. */
    char *encoded;
    size_t encoded_size;
} faro_schema_t;

static inline const faro_field_t *faro_field_sibling(const faro_field_t *field)
{
    return field + field->span;
}

/* The next field in preorder that is not within a dictionary's values. */
static inline const faro_field_t *faro_field_next(const faro_field_t *field)
{
    return field + (field->is_dictionary ? field->span : 1);
}

/* Whether each value is a run of bytes. */
static inline bool faro_field_is_flat(const faro_field_t *field)
{
    return field->layout >= FARO_LAYOUT_FIXED && field->layout <= FARO_LAYOUT_VIEW;
}

static inline bool faro_field_has_validity(const faro_field_t *field)
{
    return field->layout != FARO_LAYOUT_NULL && field->layout < FARO_LAYOUT_SPARSE_UNION;
}

/* How many buffers its arrays have. One of views has its data buffers besides. */
static inline int64_t faro_field_num_buffers(const faro_field_t *field)
{
    static const int64_t counts[] = {
        [FARO_LAYOUT_NULL] = 0,         [FARO_LAYOUT_BITS] = 2,        [FARO_LAYOUT_FIXED] = 2,
        [FARO_LAYOUT_BINARY] = 3,       [FARO_LAYOUT_VIEW] = 3,        [FARO_LAYOUT_LIST] = 2,
        [FARO_LAYOUT_LIST_VIEW] = 3,    [FARO_LAYOUT_FIXED_LIST] = 1,  [FARO_LAYOUT_STRUCT] = 1,
        [FARO_LAYOUT_SPARSE_UNION] = 1, [FARO_LAYOUT_DENSE_UNION] = 2, [FARO_LAYOUT_RUN_END] = 0};
    return counts[field->layout];
}

/* Fills in what the field's format says, and checks its children, which are complete. */
faro_status_t faro_field_parse(faro_field_t *field);

faro_status_t faro_schema_import(const struct ArrowSchema *source, faro_schema_t **schema);
/* Takes another rank's `encoded`, which need not be sound. */
faro_status_t faro_schema_decode(const void *encoded, size_t size, faro_schema_t **schema);
faro_status_t faro_schema_export(const faro_schema_t *schema, struct ArrowSchema *target);

faro_schema_t *faro_schema_retain(faro_schema_t *schema);
/* NULL is ignored. */
void faro_schema_release(faro_schema_t *schema);

/* Finds a field's metadata by its key. Returns false if it has none. */
bool faro_field_find_metadata(const faro_field_t *field, const char *key, const char **value,
                              size_t *size);

/* For messages, such as "int64". */
const char *faro_field_type_name(const faro_field_t *field);

/* The column that a field is, or lies in. */
const faro_field_t *faro_schema_column_of(const faro_schema_t *schema, const faro_field_t *field);

/* FARO_ERR_MISMATCH, naming the column and whose the schemas are, unless the columns have the same
 * names and types. Of metadata, only that which makes an extension type is compared. */
faro_status_t faro_schema_compare(const faro_schema_t *a, const char *whose_a,
                                  const faro_schema_t *b, const char *whose_b);

#endif

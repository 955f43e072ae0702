/* Whether two schemas describe the same table, and if not, how they differ. */
#include "opal/util/error.h"
#include "shuffler/table/arrow/schema.h"

enum { TYPE_TEXT_SIZE = 256 };

static const char extension_name[] = "ARROW:extension:name";
static const char extension_metadata[] = "ARROW:extension:metadata";

static bool same_metadata(const faro_field_t *a, const faro_field_t *b, const char *key)
{
    const char *value_a = "", *value_b = "";
    size_t size_a, size_b;
    if (!faro_field_find_metadata(a, key, &value_a, &size_a)) {
        size_a = 0;
    }
    if (!faro_field_find_metadata(b, key, &value_b, &size_b)) {
        size_b = 0;
    }
    return size_a == size_b && memcmp(value_a, value_b, size_a) == 0;
}

/* A decimal's format may leave out its width. */
static bool same_format(const faro_field_t *a, const faro_field_t *b)
{
    if (a->kind == FARO_VALUE_DECIMAL && b->kind == FARO_VALUE_DECIMAL) {
        return a->precision == b->precision && a->scale == b->scale && a->width == b->width;
    }
    return strcmp(a->format, b->format) == 0;
}

/* Libraries give different names to a list's item, and to a map's key and value. */
static bool names_its_children(const faro_field_t *field, bool is_map_entry)
{
    return !is_map_entry &&
           (field->layout == FARO_LAYOUT_STRUCT || field->layout == FARO_LAYOUT_SPARSE_UNION ||
            field->layout == FARO_LAYOUT_DENSE_UNION);
}

static bool same_type(const faro_field_t *a, const faro_field_t *b, bool is_map_entry)
{
    if (!same_format(a, b) || a->flags != b->flags || a->num_children != b->num_children ||
        a->is_dictionary != b->is_dictionary || !same_metadata(a, b, extension_name) ||
        !same_metadata(a, b, extension_metadata)) {
        return false;
    }
    const faro_field_t *child_b = b + 1;
    for (const faro_field_t *child_a = a + 1; child_a < faro_field_sibling(a);
         child_a = faro_field_sibling(child_a), child_b = faro_field_sibling(child_b)) {
        if ((names_its_children(a, is_map_entry) && strcmp(child_a->name, child_b->name) != 0) ||
            !same_type(child_a, child_b, strcmp(a->format, "+m") == 0)) {
            return false;
        }
    }
    return true;
}

static const struct {
    const char *format;
    const char *name;
} type_names[] = {
    {"n", "null"},    {"b", "bool"},         {"c", "int8"},         {"s", "int16"},
    {"i", "int32"},   {"l", "int64"},        {"C", "uint8"},        {"S", "uint16"},
    {"I", "uint32"},  {"L", "uint64"},       {"e", "float16"},      {"f", "float32"},
    {"g", "float64"}, {"z", "binary"},       {"Z", "large_binary"}, {"vz", "binary_view"},
    {"u", "string"},  {"U", "large_string"}, {"vu", "string_view"}, {"+l", "list"},
    {"+m", "map"},    {"+L", "large_list"},  {"+s", "struct"},      {"+r", "run_end_encoded"},
};

/* A type without a common name is shown by its format. */
const char *faro_field_type_name(const faro_field_t *field)
{
    for (size_t i = 0; i < FARO_ARRAY_SIZE(type_names); i++) {
        if (strcmp(field->format, type_names[i].format) == 0) {
            return type_names[i].name;
        }
    }
    return field->format;
}

static const char *describe(const faro_field_t *field, char text[TYPE_TEXT_SIZE])
{
    static const char *const keys[] = {extension_name, extension_metadata};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(keys); i++) {
        const char *value;
        size_t size;
        if (faro_field_find_metadata(field, keys[i], &value, &size) && size > 0) {
            faro_text_append(text, TYPE_TEXT_SIZE, "%.*s ", (int)size, value);
        }
    }
    faro_text_append(text, TYPE_TEXT_SIZE, "%s%s%s",
                     (field->flags & ARROW_FLAG_DICTIONARY_ORDERED) != 0 ? "ordered "
                     : (field->flags & ARROW_FLAG_MAP_KEYS_SORTED) != 0  ? "sorted "
                                                                         : "",
                     field->is_dictionary ? "dictionary by " : "", faro_field_type_name(field));
    for (const faro_field_t *child = field + 1; child < faro_field_sibling(field);
         child = faro_field_sibling(child)) {
        faro_text_append(text, TYPE_TEXT_SIZE, "%s%s%s", child == field + 1 ? "<" : ", ",
                         child->name, child->name[0] != '\0' ? ": " : "");
        describe(child, text);
    }
    faro_text_append(text, TYPE_TEXT_SIZE, "%s%s", field->span > 1 ? ">" : "",
                     (field->flags & ARROW_FLAG_NULLABLE) != 0 ? "" : " not null");
    return text;
}

faro_status_t faro_schema_compare(const faro_schema_t *a, const char *whose_a,
                                  const faro_schema_t *b, const char *whose_b)
{
    const size_t count_a = a->fields->num_children, count_b = b->fields->num_children;
    const faro_field_t *column_a = a->fields + 1, *column_b = b->fields + 1;
    for (size_t i = 0; i < faro_min(count_a, count_b); i++) {
        if (strcmp(column_a->name, column_b->name) != 0) {
            return faro_fail(FARO_ERR_MISMATCH,
                             "schemas differ: column %zu is \"%s\" for %s, but \"%s\" for %s", i,
                             column_a->name, whose_a, column_b->name, whose_b);
        }
        if (!same_type(column_a, column_b, false)) {
            char type_a[TYPE_TEXT_SIZE] = "", type_b[TYPE_TEXT_SIZE] = "";
            return faro_fail(FARO_ERR_MISMATCH,
                             "schemas differ: column \"%s\" is %s for %s, but %s for %s",
                             column_a->name, describe(column_a, type_a), whose_a,
                             describe(column_b, type_b), whose_b);
        }
        column_a = faro_field_sibling(column_a);
        column_b = faro_field_sibling(column_b);
    }
    if (count_a == count_b) {
        return FARO_OK;
    }
    const bool a_has_more = count_a > count_b;
    return faro_fail(FARO_ERR_MISMATCH, "schemas differ: %s has a column \"%s\" that %s lacks",
                     a_has_more ? whose_a : whose_b, (a_has_more ? column_a : column_b)->name,
                     a_has_more ? whose_b : whose_a);
}

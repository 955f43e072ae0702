/* The format strings of Arrow's C data interface. */
#include "shuffler/table/arrow/schema.h"

#include <ctype.h>
#include <stdlib.h>

enum { ANY_NUMBER = -1 };

typedef struct format {
    /* If it ends with a colon, parameters follow. */
    const char *text;
    faro_layout_t layout;
    faro_value_kind_t kind;
    size_t width;
    int64_t unit_ns;
    int64_t num_children;
} format_t;

static const format_t formats[] = {
    {"n", FARO_LAYOUT_NULL, FARO_VALUE_NULL, 0, 0, 0},
    {"b", FARO_LAYOUT_BITS, FARO_VALUE_BOOLEAN, 0, 0, 0},
    {"c", FARO_LAYOUT_FIXED, FARO_VALUE_SIGNED, 1, 0, 0},
    {"s", FARO_LAYOUT_FIXED, FARO_VALUE_SIGNED, 2, 0, 0},
    {"i", FARO_LAYOUT_FIXED, FARO_VALUE_SIGNED, 4, 0, 0},
    {"l", FARO_LAYOUT_FIXED, FARO_VALUE_SIGNED, 8, 0, 0},
    {"C", FARO_LAYOUT_FIXED, FARO_VALUE_UNSIGNED, 1, 0, 0},
    {"S", FARO_LAYOUT_FIXED, FARO_VALUE_UNSIGNED, 2, 0, 0},
    {"I", FARO_LAYOUT_FIXED, FARO_VALUE_UNSIGNED, 4, 0, 0},
    {"L", FARO_LAYOUT_FIXED, FARO_VALUE_UNSIGNED, 8, 0, 0},
    {"e", FARO_LAYOUT_FIXED, FARO_VALUE_FLOAT, 2, 0, 0},
    {"f", FARO_LAYOUT_FIXED, FARO_VALUE_FLOAT, 4, 0, 0},
    {"g", FARO_LAYOUT_FIXED, FARO_VALUE_FLOAT, 8, 0, 0},
    {"d:", FARO_LAYOUT_FIXED, FARO_VALUE_DECIMAL, 16, 0, 0},
    {"w:", FARO_LAYOUT_FIXED, FARO_VALUE_BYTES, 0, 0, 0},
    {"z", FARO_LAYOUT_BINARY, FARO_VALUE_BYTES, 4, 0, 0},
    {"u", FARO_LAYOUT_BINARY, FARO_VALUE_BYTES, 4, 0, 0},
    {"Z", FARO_LAYOUT_BINARY, FARO_VALUE_BYTES, 8, 0, 0},
    {"U", FARO_LAYOUT_BINARY, FARO_VALUE_BYTES, 8, 0, 0},
    {"vz", FARO_LAYOUT_VIEW, FARO_VALUE_BYTES, 16, 0, 0},
    {"vu", FARO_LAYOUT_VIEW, FARO_VALUE_BYTES, 16, 0, 0},
    {"tdD", FARO_LAYOUT_FIXED, FARO_VALUE_DATE, 4, FARO_NS_PER_DAY, 0},
    {"tdm", FARO_LAYOUT_FIXED, FARO_VALUE_DATE, 8, FARO_NS_PER_MS, 0},
    {"tts", FARO_LAYOUT_FIXED, FARO_VALUE_INSTANT, 4, FARO_NS_PER_S, 0},
    {"ttm", FARO_LAYOUT_FIXED, FARO_VALUE_INSTANT, 4, FARO_NS_PER_MS, 0},
    {"ttu", FARO_LAYOUT_FIXED, FARO_VALUE_INSTANT, 8, FARO_NS_PER_US, 0},
    {"ttn", FARO_LAYOUT_FIXED, FARO_VALUE_INSTANT, 8, 1, 0},
    {"tss:", FARO_LAYOUT_FIXED, FARO_VALUE_INSTANT, 8, FARO_NS_PER_S, 0},
    {"tsm:", FARO_LAYOUT_FIXED, FARO_VALUE_INSTANT, 8, FARO_NS_PER_MS, 0},
    {"tsu:", FARO_LAYOUT_FIXED, FARO_VALUE_INSTANT, 8, FARO_NS_PER_US, 0},
    {"tsn:", FARO_LAYOUT_FIXED, FARO_VALUE_INSTANT, 8, 1, 0},
    {"tDs", FARO_LAYOUT_FIXED, FARO_VALUE_DURATION, 8, FARO_NS_PER_S, 0},
    {"tDm", FARO_LAYOUT_FIXED, FARO_VALUE_DURATION, 8, FARO_NS_PER_MS, 0},
    {"tDu", FARO_LAYOUT_FIXED, FARO_VALUE_DURATION, 8, FARO_NS_PER_US, 0},
    {"tDn", FARO_LAYOUT_FIXED, FARO_VALUE_DURATION, 8, 1, 0},
    {"tiM", FARO_LAYOUT_FIXED, FARO_VALUE_INTERVAL, 4, 0, 0},
    {"tiD", FARO_LAYOUT_FIXED, FARO_VALUE_INTERVAL, 8, 0, 0},
    {"tin", FARO_LAYOUT_FIXED, FARO_VALUE_INTERVAL, 16, 0, 0},
    {"+l", FARO_LAYOUT_LIST, FARO_VALUE_NESTED, 4, 0, 1},
    {"+m", FARO_LAYOUT_LIST, FARO_VALUE_NESTED, 4, 0, 1},
    {"+L", FARO_LAYOUT_LIST, FARO_VALUE_NESTED, 8, 0, 1},
    {"+vl", FARO_LAYOUT_LIST_VIEW, FARO_VALUE_NESTED, 4, 0, 1},
    {"+vL", FARO_LAYOUT_LIST_VIEW, FARO_VALUE_NESTED, 8, 0, 1},
    {"+w:", FARO_LAYOUT_FIXED_LIST, FARO_VALUE_NESTED, 0, 0, 1},
    {"+s", FARO_LAYOUT_STRUCT, FARO_VALUE_NESTED, 0, 0, ANY_NUMBER},
    {"+us:", FARO_LAYOUT_SPARSE_UNION, FARO_VALUE_NESTED, 1, 0, ANY_NUMBER},
    {"+ud:", FARO_LAYOUT_DENSE_UNION, FARO_VALUE_NESTED, 1, 0, ANY_NUMBER},
    {"+r", FARO_LAYOUT_RUN_END, FARO_VALUE_NESTED, 0, 0, 2},
};

static const format_t *find_format(const char *text)
{
    for (size_t i = 0; i < FARO_ARRAY_SIZE(formats); i++) {
        const size_t length = strlen(formats[i].text);
        const bool has_parameters = formats[i].text[length - 1] == ':';
        if (strncmp(text, formats[i].text, length + !has_parameters) == 0) {
            return &formats[i];
        }
    }
    return NULL;
}

/* Reads numbers that commas separate. Returns how many, or SIZE_MAX for any other text. */
static size_t parse_numbers(const char *text, size_t capacity, int32_t *numbers)
{
    if (*text == '\0') {
        return 0;
    }
    for (size_t count = 0; count < capacity && isdigit((unsigned char)text[*text == '-']);) {
        char *end;
        const long number = strtol(text, &end, 10);
        if (number < INT32_MIN || number > INT32_MAX || (*end != ',' && *end != '\0')) {
            break;
        }
        numbers[count++] = (int32_t)number;
        if (*end == '\0') {
            return count;
        }
        text = end + 1;
    }
    return SIZE_MAX;
}

static bool parse_decimal(faro_field_t *field, const char *text)
{
    int32_t numbers[] = {0, 0, 128};
    const size_t count = parse_numbers(text, FARO_ARRAY_SIZE(numbers), numbers);
    const int32_t bits = numbers[2];
    field->precision = numbers[0];
    field->scale = numbers[1];
    field->width = (size_t)bits / 8;
    return (count == 2 || count == 3) && (bits == 32 || bits == 64 || bits == 128 || bits == 256);
}

static bool parse_width(faro_field_t *field, const char *text)
{
    int32_t width;
    if (parse_numbers(text, 1, &width) != 1 || width < 0) {
        return false;
    }
    field->width = (size_t)width;
    return true;
}

static bool parse_type_ids(faro_field_t *field, const char *text)
{
    int32_t ids[FARO_NUM_TYPE_IDS];
    const size_t count = parse_numbers(text, FARO_NUM_TYPE_IDS, ids);
    if (count == SIZE_MAX || count != field->num_children) {
        return false;
    }
    memset(field->child_of_type_id, FARO_NO_CHILD, sizeof field->child_of_type_id);
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] >= FARO_NUM_TYPE_IDS ||
            field->child_of_type_id[ids[i]] != FARO_NO_CHILD) {
            return false;
        }
        field->child_of_type_id[ids[i]] = (uint8_t)i;
    }
    return true;
}

static bool parse_parameters(faro_field_t *field, const char *text)
{
    switch (field->layout) {
    case FARO_LAYOUT_FIXED:
        return field->kind == FARO_VALUE_DECIMAL ? parse_decimal(field, text)
               : field->kind == FARO_VALUE_BYTES ? parse_width(field, text)
                                                 : true;
    case FARO_LAYOUT_FIXED_LIST:
        return parse_width(field, text);
    case FARO_LAYOUT_SPARSE_UNION:
    case FARO_LAYOUT_DENSE_UNION:
        return parse_type_ids(field, text);
    default:
        return true;
    }
}

static bool can_hold_run_ends(const faro_field_t *field)
{
    return field->kind == FARO_VALUE_SIGNED && field->width > 1 && !field->is_dictionary;
}

faro_status_t faro_field_parse(faro_field_t *field)
{
    const format_t *format = find_format(field->format);
    if (format == NULL) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "\"%s\" is not the format of an Arrow type",
                         field->format);
    }
    field->layout = format->layout;
    field->kind = format->kind;
    field->width = format->width;
    field->unit_ns = format->unit_ns;
    if (format->num_children != ANY_NUMBER && field->num_children != (size_t)format->num_children) {
        return faro_fail(FARO_ERR_INVALID, "the type \"%s\" cannot have %zu children",
                         field->format, field->num_children);
    }
    if (!parse_parameters(field, field->format + strlen(format->text))) {
        return faro_fail(FARO_ERR_INVALID, "the format \"%s\" has wrong parameters", field->format);
    }
    if (field->is_dictionary && field->kind != FARO_VALUE_SIGNED &&
        field->kind != FARO_VALUE_UNSIGNED) {
        return faro_fail(FARO_ERR_INVALID, "a dictionary's indices cannot be of type \"%s\"",
                         field->format);
    }
    if (field->layout == FARO_LAYOUT_RUN_END && !can_hold_run_ends(field + 1)) {
        return faro_fail(FARO_ERR_INVALID, "run ends cannot be of type \"%s\"", field[1].format);
    }
    return FARO_OK;
}

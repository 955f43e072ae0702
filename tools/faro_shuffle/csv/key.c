/* The meaning of -k: a list of columns, by name or number, or of byte ranges. */
#include "key.h"

/* The key is a row of this dialect, whatever that of the input. */
static const csv_dialect_t key_dialect = {.delimiter = ',', .quote = '"'};

/* How the columns of a header answer to one item of the key. Columns count from 1; 0 is none. */
typedef struct lookup {
    size_t columns;
    size_t by_number;
    size_t by_name;
    /* Another that fits the name equally well. */
    size_t rival;
} lookup_t;

/* Reads digits, and nothing else, as a number of at most `limit`. */
static bool parse_count(faro_text_t text, uint64_t limit, uint64_t *count)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        const unsigned digit = (unsigned)(text.data[i] - '0');
        if (digit > 9 || digit > limit || value > (limit - digit) / 10) {
            return false;
        }
        value = value * 10 + digit;
    }
    if (text.size > 0) {
        *count = value;
    }
    return text.size > 0;
}

static csv_fields_t items_of(const char *key)
{
    return csv_fields(key_dialect, faro_text_of(key));
}

static const char *show_item(faro_text_t item, shown_t *shown)
{
    return names_show((names_t){item, key_dialect}, shown);
}

/* An item such as 2 or +2, or else 0. */
static size_t number_of(faro_text_t item)
{
    while (item.size > 0 && (item.data[0] == ' ' || item.data[0] == '+')) {
        item = faro_text_from(item, 1);
    }
    uint64_t number;
    return parse_count(item, UINT32_MAX, &number) ? (size_t)number : 0;
}

static lookup_t look_up(faro_text_t item, names_t header)
{
    csv_fields_t fields = csv_fields(header.dialect, header.text);
    lookup_t found = {0};
    likeness_t best = NAMES_DIFFER;
    for (faro_text_t field; csv_next_field(&fields, &field);) {
        const likeness_t likeness =
            names_compare((names_t){item, key_dialect}, (names_t){field, header.dialect});
        found.columns++;
        if (likeness > best) {
            best = likeness;
            found.by_name = found.columns;
            found.rival = 0;
        } else if (likeness == best && best != NAMES_DIFFER && found.rival == 0) {
            found.rival = found.columns;
        }
    }
    const size_t number = number_of(item);
    found.by_number = number <= found.columns ? number : 0;
    return found;
}

static void add_column(format_t *format, size_t number)
{
    format->key[format->num_key_parts++] = (key_part_t){.at = number - 1};
    format->min_fields = MAX_OF(format->min_fields, number);
}

static faro_status_t add_item(faro_text_t item, names_t header, format_t *format)
{
    const lookup_t found = look_up(item, header);
    shown_t name;
    shown_t columns;
    if (found.by_name == 0 && found.by_number == 0) {
        return faro_fail(FARO_ERR_INVALID, "there is no column %s; the columns are %s",
                         show_item(item, &name), names_show(header, &columns));
    }
    if (found.by_number != 0 && found.by_name != 0 && found.by_number != found.by_name) {
        return faro_fail(FARO_ERR_INVALID,
                         "the key %s is both a column's number and the name of column %zu; say "
                         "which with -k +%zu or -k +%zu",
                         show_item(item, &name), found.by_name, found.by_number, found.by_name);
    }
    if (found.by_number == 0 && found.rival != 0) {
        return faro_fail(FARO_ERR_INVALID,
                         "the key %s fits both column %zu and column %zu; give -k the number",
                         show_item(item, &name), found.by_name, found.rival);
    }
    add_column(format, found.by_number != 0 ? found.by_number : found.by_name);
    return FARO_OK;
}

faro_status_t key_check(const char *key)
{
    csv_fields_t items = items_of(key);
    size_t count = 0;
    for (faro_text_t item; csv_next_field(&items, &item); count++) {
        if (item.size == 0) {
            return faro_fail(FARO_ERR_INVALID, "-k '%s' has an empty item", key);
        }
    }
    if (count > MAX_KEY_PARTS) {
        return faro_fail(FARO_ERR_INVALID, "-k takes at most %d items", MAX_KEY_PARTS);
    }
    return FARO_OK;
}

static faro_status_t add_number(faro_text_t item, format_t *format)
{
    const size_t number = number_of(item);
    if (number == 0) {
        shown_t name;
        return faro_fail(FARO_ERR_INVALID,
                         "with no header, -k takes column numbers from 1, and %s is not one",
                         show_item(item, &name));
    }
    add_column(format, number);
    return FARO_OK;
}

static faro_status_t add_range(faro_text_t item, format_t *format)
{
    const size_t size = format->record_size;
    const char *dash = memchr(item.data, '-', item.size);
    const size_t split = dash != NULL ? (size_t)(dash - item.data) : item.size;
    uint64_t first;
    uint64_t last;
    if (!parse_count(faro_text_slice(item, 0, split), size, &first) ||
        !parse_count(faro_text_from(item, dash != NULL ? split + 1 : 0), size, &last) ||
        first == 0 || first > last) {
        shown_t range;
        return faro_fail(FARO_ERR_INVALID,
                         "with fixed records, -k takes ranges of bytes as FIRST-LAST, within "
                         "1-%zu, and %s is not one",
                         size, show_item(item, &range));
    }
    format->key[format->num_key_parts++] = (key_part_t){first - 1, last - first + 1};
    return FARO_OK;
}

static faro_status_t add_items(const char *key, const names_t *header, format_t *format)
{
    csv_fields_t items = items_of(key);
    faro_status_t status = key_check(key);
    format->num_key_parts = 0;
    format->min_fields = 0;
    for (faro_text_t item; status == FARO_OK && csv_next_field(&items, &item);) {
        status = header != NULL                 ? add_item(item, *header, format)
                 : format->kind == FORMAT_FIXED ? add_range(item, format)
                                                : add_number(item, format);
    }
    return status;
}

faro_status_t key_from_numbers(const char *key, format_t *format)
{
    return add_items(key, NULL, format);
}

faro_status_t key_from_header(const char *key, names_t header, format_t *format)
{
    const faro_status_t status = add_items(key, &header, format);
    if (status == FARO_OK) {
        return FARO_OK;
    }
    const lookup_t whole = look_up(faro_text_of(key), header);
    if (whole.by_name != 0 && strchr(key, ',') != NULL) {
        faro_error_set("%s (a name with a comma needs quotes: -k '\"%s\"')", faro_error_message(),
                       key);
    } else if (whole.columns == 1) {
        faro_error_set("%s (if there should be several, -d names their delimiter)",
                       faro_error_message());
    }
    return status;
}

size_t key_items(const char *key, char *storage, const char *items[MAX_KEY_PARTS])
{
    csv_fields_t fields = items_of(key);
    size_t count = 0;
    for (faro_text_t item; csv_next_field(&fields, &item); *storage++ = '\0') {
        items[count++] = storage;
        csv_value_t value = csv_value(key_dialect, item);
        for (faro_text_t run; csv_next_run(&value, &run);) {
            storage = mempcpy(storage, run.data, run.size);
        }
    }
    return count;
}

bool key_fits(const char *key, names_t row)
{
    csv_fields_t items = items_of(key);
    for (faro_text_t item; csv_next_field(&items, &item);) {
        const lookup_t found = look_up(item, row);
        if (found.by_name == 0 && found.by_number == 0) {
            return false;
        }
    }
    return true;
}

bool key_has_names(const char *key)
{
    csv_fields_t items = items_of(key);
    for (faro_text_t item; csv_next_field(&items, &item);) {
        if (number_of(item) == 0) {
            return true;
        }
    }
    return false;
}

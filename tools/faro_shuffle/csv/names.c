/* Column names as people mean them: told from values, compared, and shown in messages. */
#include "names.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>
#include <wchar.h>
#include <wctype.h>

/* Names are compared by this many bytes at most, and by their length. */
enum { NAME_SIZE = 1024, SHOWN_NAME_SIZE = 60 };

/* What may stand around digits, with currency signs, the minus sign and no-break spaces. */
#define SIGNS " +-.,/$\u20ac\u00a3\u00a5\u20b9\u2212\u00a0\u202f"

typedef struct name {
    char bytes[NAME_SIZE];
    size_t bytes_left_out;
} name_t;

static faro_text_t unquote(names_t field, name_t *name)
{
    csv_value_t value = csv_value(field.dialect, field.text);
    size_t size = 0;
    name->bytes_left_out = 0;
    for (faro_text_t run; csv_next_run(&value, &run);) {
        const size_t kept = MIN_OF(run.size, sizeof name->bytes - size);
        memcpy(name->bytes + size, run.data, kept);
        size += kept;
        name->bytes_left_out += run.size - kept;
    }
    return (faro_text_t){name->bytes, size};
}

static faro_text_t trim(faro_text_t text)
{
    static const faro_text_t spaces[] = {FARO_TEXT_LITERAL(" "), FARO_TEXT_LITERAL("\t"),
                                         FARO_TEXT_LITERAL("\xc2\xa0")};
    for (size_t before = SIZE_MAX; text.size < before;) {
        before = text.size;
        for (size_t i = 0; i < COUNT_OF(spaces); i++) {
            const size_t size = spaces[i].size;
            if (faro_text_starts_with(text, spaces[i])) {
                text = faro_text_from(text, size);
            }
            if (text.size >= size &&
                faro_text_starts_with(faro_text_from(text, text.size - size), spaces[i])) {
                text.size -= size;
            }
        }
    }
    return text;
}

enum { BEYOND_UNICODE = 0x110000 };

/* Takes a letter, in one case. A byte that is no character stands for itself, beyond Unicode. */
static wint_t take_letter(faro_text_t *text)
{
    mbstate_t state = {0};
    wchar_t letter;
    const size_t size = mbrtowc(&letter, text->data, text->size, &state);
    const bool valid = size > 0 && size <= text->size && letter < BEYOND_UNICODE;
    const wint_t folded = valid ? towlower(towupper((wint_t)letter))
                                : (wint_t)BEYOND_UNICODE + (unsigned char)text->data[0];
    *text = faro_text_from(*text, valid ? size : 1);
    return folded;
}

likeness_t names_compare(names_t field_a, names_t field_b)
{
    name_t name_a;
    name_t name_b;
    faro_text_t a = unquote(field_a, &name_a);
    faro_text_t b = unquote(field_b, &name_b);
    if (name_a.bytes_left_out != name_b.bytes_left_out) {
        return NAMES_DIFFER;
    }
    if (faro_text_equal(a, b)) {
        return NAMES_EQUAL;
    }
    a = trim(a);
    b = trim(b);
    while (a.size > 0 && b.size > 0) {
        if (take_letter(&a) != take_letter(&b)) {
            return NAMES_DIFFER;
        }
    }
    return a.size == b.size ? NAMES_ALIKE : NAMES_DIFFER;
}

static bool next_name(csv_fields_t *fields, names_t *name)
{
    name->dialect = fields->dialect;
    return csv_next_field(fields, &name->text);
}

bool names_agree(names_t a, names_t b)
{
    csv_fields_t fields_a = csv_fields(a.dialect, a.text);
    csv_fields_t fields_b = csv_fields(b.dialect, b.text);
    for (names_t name_a, name_b; next_name(&fields_a, &name_a);) {
        if (!next_name(&fields_b, &name_b) || names_compare(name_a, name_b) == NAMES_DIFFER) {
            return false;
        }
    }
    return fields_b.done;
}

static bool has_all_of(names_t row, names_t wanted)
{
    csv_fields_t wanted_fields = csv_fields(wanted.dialect, wanted.text);
    bool is_found = true;
    for (names_t name; is_found && next_name(&wanted_fields, &name);) {
        csv_fields_t fields = csv_fields(row.dialect, row.text);
        is_found = false;
        for (names_t field; !is_found && next_name(&fields, &field);) {
            is_found = names_compare(name, field) != NAMES_DIFFER;
        }
    }
    return is_found;
}

bool names_are_the_same_set(names_t a, names_t b)
{
    return has_all_of(a, b) && has_all_of(b, a);
}

/* The offset past the English word of a date at `at`, in full or cut short, or else `at`. */
static size_t skip_date_word(faro_text_t text, size_t at)
{
    static const char *const words[] = {
        "january", "february", "march",     "april",    "may",      "june",
        "july",    "august",   "september", "october",  "november", "december",
        "monday",  "tuesday",  "wednesday", "thursday", "friday",   "saturday",
        "sunday",  "am",       "pm",        "utc",      "gmt"};
    size_t size = 0;
    while (at + size < text.size && isalpha((unsigned char)text.data[at + size])) {
        size++;
    }
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        /* AM and PM only follow a time: PM10 is a name. */
        const size_t shortest = at > 0 ? MIN_OF(strlen(words[i]), 3) : 3;
        if (size >= shortest && strncasecmp(text.data + at, words[i], size) == 0) {
            return at + size;
        }
    }
    return at;
}

static size_t skip_words_and(faro_text_t text, size_t at, const char *set)
{
    for (size_t before = SIZE_MAX; at != before;) {
        before = at;
        at = csv_skip_any(text, skip_date_word(text, at), set);
    }
    return at;
}

/* Such as -1.5e3, $5, 2:30 PM, 2024-03-01T10:00Z or Fri, 1 Mar 2024. */
static bool is_figure(faro_text_t value)
{
    const size_t start = skip_words_and(value, 0, SIGNS "(");
    return start < value.size && isdigit((unsigned char)value.data[start]) &&
           skip_words_and(value, start, SIGNS "0123456789:'%)eETZ") == value.size;
}

static bool is_placeholder(faro_text_t value)
{
    static const char *const spellings[] = {"-",   "?",    "NA",   "N/A", "#N/A",
                                            "NaN", "None", "NULL", "\\N"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (value.size == strlen(spellings[i]) &&
            strncasecmp(value.data, spellings[i], value.size) == 0) {
            return true;
        }
    }
    return false;
}

cells_t names_classify(names_t row)
{
    csv_fields_t fields = csv_fields(row.dialect, row.text);
    cells_t cells = {0};
    for (names_t field; next_name(&fields, &field);) {
        name_t name;
        const faro_text_t value = trim(unquote(field, &name));
        if (value.size > 0) {
            cells.filled++;
            cells.last_filled = fields.count - 1;
            cells.first_is_filled |= fields.count == 1;
            cells.has_figure |= is_figure(value);
            cells.has_placeholder |= is_placeholder(value);
        }
    }
    return cells;
}

/* Needs room for four times SHOWN_NAME_SIZE, and a little more. */
static char *show_name(names_t field, char *out)
{
    name_t name;
    const faro_text_t value = unquote(field, &name);
    size_t size = MIN_OF(value.size, (size_t)SHOWN_NAME_SIZE);
    while (size > 0 && size < value.size && ((unsigned char)value.data[size] & 0xc0) == 0x80) {
        size--;
    }
    *out++ = '\'';
    for (faro_text_t rest = faro_text_slice(value, 0, size); rest.size > 0;) {
        const char *letter = rest.data;
        const unsigned char byte = (unsigned char)*letter;
        if (take_letter(&rest) >= BEYOND_UNICODE || byte < ' ' || byte == 0x7f) {
            out += snprintf(out, sizeof "\\x00", "\\x%02x", byte);
        } else {
            out = mempcpy(out, letter, (size_t)(rest.data - letter));
        }
    }
    return stpcpy(out, size < value.size ? "...'" : "'");
}

const char *names_show(names_t row, shown_t *shown)
{
    const char *const limit = shown->text + sizeof shown->text - 5 * SHOWN_NAME_SIZE;
    csv_fields_t fields = csv_fields(row.dialect, row.text);
    char *out = shown->text;
    size_t left_out = 0;
    *out = '\0';
    for (names_t field; next_name(&fields, &field);) {
        if (out < limit) {
            out = show_name(field, stpcpy(out, out > shown->text ? ", " : ""));
        } else {
            left_out++;
        }
    }
    if (left_out > 0) {
        (void)snprintf(out, (size_t)(shown->text + sizeof shown->text - out), " and %zu more",
                       left_out);
    }
    return shown->text;
}

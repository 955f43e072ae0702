/* The grammar of CSV, read one byte at a time. */
#include "grammar.h"

#include <strings.h>

static bool is(char byte, char special)
{
    return byte == special && special != '\0';
}

/* The offset of the next escape from `at` on, or of the next quote if the text is `quoted`. */
static size_t find_special(csv_dialect_t dialect, bool quoted, faro_text_t text, size_t at)
{
    if (dialect.escape == '\0') {
        const char *quote = quoted ? memchr(text.data + at, dialect.quote, text.size - at) : NULL;
        return quote != NULL ? (size_t)(quote - text.data) : text.size;
    }
    while (at < text.size && text.data[at] != dialect.escape &&
           !(quoted && text.data[at] == dialect.quote)) {
        at++;
    }
    return at;
}

/* After a byte outside quotes that does not end the field. */
static csv_state_t next_state(csv_state_t state, csv_dialect_t dialect, char byte)
{
    if (state == CSV_BARE || state == CSV_UNTIDY) {
        return state;
    }
    if (is(byte, dialect.quote)) {
        return CSV_QUOTED;
    }
    if (state == CSV_CLOSED) {
        return CSV_UNTIDY;
    }
    return state == CSV_DELIMITED && byte == ' ' ? CSV_OPEN : CSV_BARE;
}

size_t csv_field_end(csv_state_t *state, csv_dialect_t dialect, faro_text_t text)
{
    csv_state_t now = *state;
    size_t at = 0;
    for (; at < text.size; at++) {
        if (now == CSV_QUOTED && (at = find_special(dialect, true, text, at)) == text.size) {
            break;
        }
        const char byte = text.data[at];
        if (now == CSV_QUOTED) {
            now = byte == dialect.quote ? CSV_CLOSED : CSV_QUOTED;
        } else if (byte == dialect.delimiter || csv_is_line_end(byte)) {
            break;
        } else {
            now = next_state(now, dialect, byte);
        }
        if (is(byte, dialect.escape) && ++at == text.size) {
            now = CSV_QUOTED;
            break;
        }
    }
    *state = now;
    return at;
}

size_t csv_record_end(csv_state_t *state, csv_dialect_t dialect, faro_text_t text)
{
    size_t at = csv_field_end(state, dialect, text);
    while (at < text.size && !csv_is_line_end(text.data[at])) {
        *state = dialect.spaced ? CSV_DELIMITED : CSV_OPEN;
        at += 1 + csv_field_end(state, dialect, faro_text_from(text, at + 1));
    }
    *state = at < text.size ? CSV_OPEN : *state;
    return at;
}

size_t csv_line_end(faro_text_t text)
{
    size_t at = 0;
    while (at < text.size && !csv_is_line_end(text.data[at])) {
        at++;
    }
    return at;
}

size_t csv_skip_any(faro_text_t text, size_t at, const char *set)
{
    while (at < text.size && text.data[at] != '\0' && strchr(set, text.data[at]) != NULL) {
        at++;
    }
    return at;
}

uint64_t csv_count_lines(faro_text_t text)
{
    uint64_t lines = 0;
    char previous = '\0';
    for (size_t at = 0; at < text.size; at++) {
        const char byte = text.data[at];
        lines += byte == '\r' || (byte == '\n' && previous != '\r');
        previous = byte;
    }
    return lines;
}

char csv_read_sep_line(faro_text_t text)
{
    faro_text_t line = faro_text_slice(text, 0, csv_line_end(text));
    if (line.size == CSV_LONGEST_SEP_LINE && line.data[0] == '"' && line.data[6] == '"') {
        line = faro_text_slice(line, 1, 6);
    }
    if (line.size == 5 && strncasecmp(line.data, "sep=", 4) == 0 && line.data[4] != '"') {
        return line.data[4];
    }
    return '\0';
}

bool csv_is_blank(csv_dialect_t dialect, faro_text_t row)
{
    return faro_text_trim(row).size == 0 && memchr(row.data, dialect.delimiter, row.size) == NULL;
}

bool csv_next_field(csv_fields_t *fields, faro_text_t *field)
{
    if (fields->done) {
        return false;
    }
    faro_text_t rest = fields->rest;
    if (fields->dialect.spaced && fields->count > 0 && rest.size > 0 && rest.data[0] == ' ') {
        rest = faro_text_from(rest, 1);
    }
    csv_state_t state = CSV_OPEN;
    const size_t end = csv_field_end(&state, fields->dialect, rest);
    *field = faro_text_slice(rest, 0, end);
    fields->count++;
    fields->untidy |= state == CSV_UNTIDY;
    fields->done = end == rest.size;
    fields->rest = faro_text_from(rest, fields->done ? end : end + 1);
    return true;
}

csv_value_t csv_value(csv_dialect_t dialect, faro_text_t field)
{
    const bool quoted = field.size > 0 && is(field.data[0], dialect.quote);
    return (csv_value_t){faro_text_from(field, quoted ? 1 : 0), dialect, .quoted = quoted};
}

bool csv_next_run(csv_value_t *value, faro_text_t *run)
{
    const faro_text_t rest = value->rest;
    if (rest.size == 0) {
        return false;
    }
    const size_t at = find_special(value->dialect, value->quoted, rest, value->escaped ? 1 : 0);
    *run = faro_text_slice(rest, 0, at);
    value->rest = faro_text_from(rest, MIN_OF(at + 1, rest.size));
    /* The first of two quotes escapes the second, and a single one closes. */
    value->escaped = at + 1 < rest.size && (is(rest.data[at], value->dialect.escape) ||
                                            rest.data[at + 1] == value->dialect.quote);
    value->quoted &= value->escaped;
    return true;
}

bool csv_swallows_rows(char delimiter, faro_text_t row, size_t fields, size_t columns)
{
    size_t delimiters = 0;
    size_t in_line = 0;
    size_t full_lines = 0;
    for (size_t at = 0; at < row.size; at++) {
        if (row.data[at] == delimiter) {
            delimiters++;
            full_lines += ++in_line == columns - 1;
        } else if (csv_is_line_end(row.data[at])) {
            in_line = 0;
        }
    }
    return delimiters >= fields && full_lines >= 2;
}

size_t csv_guess_record_start(csv_dialect_t dialect, faro_text_t text)
{
    csv_state_t state = CSV_QUOTED;
    size_t if_quoted = dialect.quote != '\0' ? csv_record_end(&state, dialect, text) + 1 : 0;
    size_t if_not = 0;
    while (if_quoted != if_not && MAX_OF(if_quoted, if_not) <= text.size) {
        size_t *behind = if_quoted < if_not ? &if_quoted : &if_not;
        state = CSV_OPEN;
        *behind += csv_record_end(&state, dialect, faro_text_from(text, *behind)) + 1;
    }
    return if_quoted == if_not ? if_not : 0;
}

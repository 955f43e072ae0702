/* The grammar of CSV, read one byte at a time. */
#include "csv.h"

static size_t find_quote(faro_text_t text, size_t from)
{
    const char *quote = memchr(text.data + from, '"', text.size - from);
    return quote != NULL ? (size_t)(quote - text.data) : text.size;
}

size_t csv_field_end(csv_state_t *state, char delimiter, faro_text_t text)
{
    csv_state_t now = *state;
    size_t at = 0;
    for (; at < text.size; at++) {
        const char byte = text.data[at];
        if (now == CSV_QUOTED) {
            at = find_quote(text, at);
            if (at == text.size) {
                break;
            }
            now = CSV_OPEN;
        } else if (byte == delimiter || csv_is_line_end(byte)) {
            now = CSV_OPEN;
            break;
        } else {
            now = byte == '"' && now == CSV_OPEN ? CSV_QUOTED : CSV_BARE;
        }
    }
    *state = now;
    return at;
}

size_t csv_record_end(csv_state_t *state, char delimiter, faro_text_t text)
{
    size_t at = csv_field_end(state, delimiter, text);
    while (at < text.size && text.data[at] == delimiter) {
        at += 1 + csv_field_end(state, delimiter, faro_text_from(text, at + 1));
    }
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

bool csv_next_field(csv_fields_t *fields, faro_text_t *field)
{
    if (fields->done) {
        return false;
    }
    csv_state_t state = CSV_OPEN;
    const size_t end = csv_field_end(&state, fields->delimiter, fields->rest);
    *field = faro_text_slice(fields->rest, 0, end);
    fields->done = end == fields->rest.size;
    if (!fields->done) {
        fields->rest = faro_text_from(fields->rest, end + 1);
    }
    return true;
}

csv_value_t csv_value(faro_text_t field)
{
    const bool quoted = field.size > 0 && field.data[0] == '"';
    return (csv_value_t){faro_text_from(field, quoted ? 1 : 0), quoted};
}

bool csv_next_run(csv_value_t *value, faro_text_t *run)
{
    const faro_text_t rest = value->rest;
    if (rest.size == 0) {
        return false;
    }
    const size_t quote = value->quoted ? find_quote(rest, 0) : rest.size;
    const bool doubled = quote + 1 < rest.size && rest.data[quote + 1] == '"';
    *run = faro_text_slice(rest, 0, doubled ? quote + 1 : quote);
    value->rest = faro_text_from(rest, MIN_OF(run->size + 1, rest.size));
    value->quoted = doubled;
    return true;
}

size_t csv_find_untidy(char delimiter, faro_text_t text)
{
    for (size_t at = 0; at < text.size;) {
        const size_t end =
            at + csv_field_end(&(csv_state_t){CSV_OPEN}, delimiter, faro_text_from(text, at));
        csv_value_t value = csv_value(faro_text_slice(text, at, end));
        for (faro_text_t run; value.quoted && csv_next_run(&value, &run);) {
            if (!value.quoted && value.rest.size > 0) {
                return at;
            }
        }
        at = end + 1;
    }
    return text.size;
}

size_t csv_guess_record_start(char delimiter, faro_text_t text)
{
    csv_state_t state = CSV_QUOTED;
    size_t if_quoted = csv_record_end(&state, delimiter, text) + 1;
    size_t if_not = 0;
    while (if_quoted != if_not && MAX_OF(if_quoted, if_not) <= text.size) {
        size_t *behind = if_quoted < if_not ? &if_quoted : &if_not;
        state = CSV_OPEN;
        *behind += csv_record_end(&state, delimiter, faro_text_from(text, *behind)) + 1;
    }
    return if_quoted == if_not ? if_not : 0;
}

/*
 * The grammar of CSV, read one byte at a time. This is the definition that the vectorised scan is
 * held to.
 *
 * Quoting is RFC 4180's. A quote that does not open its field is data. So is text after a closing
 * quote, but its field is called untidy. Outside quotes, every LF, CRLF or lone CR ends a record.
 */
#ifndef FARO_SHUFFLE_GRAMMAR_H
#define FARO_SHUFFLE_GRAMMAR_H

#include "tools/common/basics.h"

#include <faro/text.h>

#define CSV_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* As a delimiter: each line is one field. */
#define CSV_NO_FIELDS '\n'

typedef struct csv_dialect {
    char delimiter;
    /* Either is 0 if there is none. An escape makes the next byte data, quoted or not. */
    char quote;
    char escape;
    /* One space after a delimiter is not part of the next field. */
    bool spaced;
} csv_dialect_t;

typedef enum csv_state {
    /* At the start of a field, where a quote opens. */
    CSV_OPEN,
    /* The same, but just past a delimiter that a space may follow. */
    CSV_DELIMITED,
    CSV_BARE,
    /* Inside quotes, or just past an escape that ends the text. */
    CSV_QUOTED,
    CSV_CLOSED,
    CSV_UNTIDY
} csv_state_t;

static inline bool csv_is_line_end(char byte)
{
    return byte == '\n' || byte == '\r';
}

/* The offset past the line end that starts at `at`, which may be the end of the text. */
static inline size_t csv_past_line_end(faro_text_t text, size_t at)
{
    if (at + 1 >= text.size) {
        return text.size;
    }
    return at + (text.data[at] == '\r' && text.data[at + 1] == '\n' ? 2 : 1);
}

static inline bool csv_starts_with_mark(faro_text_t text)
{
    return faro_text_starts_with(text, (faro_text_t)FARO_TEXT_LITERAL(CSV_BYTE_ORDER_MARK));
}

/* Each gives the offset of the first byte that ends what it names, or text.size if there is none.
 * In a dialect with no escape, `state` then carries over to the text that follows. */
size_t csv_field_end(csv_state_t *state, csv_dialect_t dialect, faro_text_t text);
size_t csv_record_end(csv_state_t *state, csv_dialect_t dialect, faro_text_t text);
/* Takes no notice of quotes. */
size_t csv_line_end(faro_text_t text);

/* The offset of the first byte from `at` on that is not in `set`. */
size_t csv_skip_any(faro_text_t text, size_t at, const char *set);

/* Line ends, quoted or not, as an editor counts them. */
uint64_t csv_count_lines(faro_text_t text);

enum { CSV_LONGEST_SEP_LINE = sizeof "'sep=;'" - 1 };

/* A spreadsheet's first line may be sep=; or "sep=;". Gives that delimiter, or 0. */
char csv_read_sep_line(faro_text_t text);

/* Whether a row has nothing but spaces and tabs, and no delimiter. */
bool csv_is_blank(csv_dialect_t dialect, faro_text_t row);

/* Walks the fields of a record that has no line end. Start from csv_fields(). */
typedef struct csv_fields {
    faro_text_t rest;
    csv_dialect_t dialect;
    /* Of the fields so far. */
    size_t count;
    bool untidy;
    bool done;
} csv_fields_t;

static inline csv_fields_t csv_fields(csv_dialect_t dialect, faro_text_t record)
{
    return (csv_fields_t){.rest = record, .dialect = dialect};
}

/* The next field as it is written, quotes and all. False after the last. */
bool csv_next_field(csv_fields_t *fields, faro_text_t *field);

/* Walks the value of a field, which is the runs of bytes that are left when its quoting is removed.
 * Start from csv_value(). */
typedef struct csv_value {
    faro_text_t rest;
    csv_dialect_t dialect;
    bool quoted;
    /* The first byte of `rest` is data, whatever it is. */
    bool escaped;
} csv_value_t;

csv_value_t csv_value(csv_dialect_t dialect, faro_text_t field);
/* False after the last run. A run may be empty. */
bool csv_next_run(csv_value_t *value, faro_text_t *run);

/* Whether the quotes of a row with this many `fields` hide delimiters and line ends, so that two or
 * more of its lines would each fill `columns` if quotes were data. */
bool csv_swallows_rows(char delimiter, faro_text_t row, size_t fields, size_t columns);

/*
 * Where a record probably starts in `text`, which follows a line end that may have been quoted. The
 * text is read both ways, and a start that both readings reach is certain. Failing that, the guess
 * is 0: that the line end was not quoted. The result may lie between a CR and its LF.
 */
size_t csv_guess_record_start(csv_dialect_t dialect, faro_text_t text);

#endif

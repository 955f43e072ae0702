/*
 * The grammar of CSV, read one byte at a time. This is the definition that the vectorised scan is
 * held to.
 *
 * Quoting is RFC 4180's. A quote that does not open its field is data, and so is whatever follows a
 * closing quote. Outside quotes, every LF, CRLF or lone CR ends a record.
 */
#ifndef FARO_SHUFFLE_CSV_H
#define FARO_SHUFFLE_CSV_H

#include "tools/common/basics.h"

#include <faro/text.h>

#include <stdint.h>

#define CSV_BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef enum csv_state {
    /* At the start of a field, or just past a closing quote: a quote opens here. */
    CSV_OPEN,
    CSV_BARE,
    CSV_QUOTED
} csv_state_t;

static inline bool csv_is_line_end(char byte)
{
    return byte == '\n' || byte == '\r';
}

/* The offset past the line end that starts at `at`. */
static inline size_t csv_past_line_end(faro_text_t text, size_t at)
{
    return at + (text.data[at] == '\r' && at + 1 < text.size && text.data[at + 1] == '\n' ? 2 : 1);
}

/* Each gives the offset of the first byte that ends what it names, or text.size if there is none.
 * `state` then carries over to the text that follows. */
size_t csv_field_end(csv_state_t *state, char delimiter, faro_text_t text);
size_t csv_record_end(csv_state_t *state, char delimiter, faro_text_t text);
/* Takes no notice of quotes. */
size_t csv_line_end(faro_text_t text);

/* Line ends, quoted or not, as an editor counts them. */
uint64_t csv_count_lines(faro_text_t text);

/* Walks the fields of a record that has no line end. Start from {record, delimiter}. */
typedef struct csv_fields {
    faro_text_t rest;
    char delimiter;
    bool done;
} csv_fields_t;

/* The next field as it is written, quotes and all. False after the last. */
bool csv_next_field(csv_fields_t *fields, faro_text_t *field);

/* Walks the value of a field, which is the runs of bytes that are left when its quoting is removed.
 * Start from csv_value(). */
typedef struct csv_value {
    faro_text_t rest;
    bool quoted;
} csv_value_t;

csv_value_t csv_value(faro_text_t field);
/* False after the last run. A run may be empty. */
bool csv_next_run(csv_value_t *value, faro_text_t *run);

/* The offset of the first field that has text after its closing quote, or text.size. `text` is
 * whole fields. */
size_t csv_find_untidy(char delimiter, faro_text_t text);

/*
 * Where a record probably starts in `text`, which follows a line end that may have been quoted. The
 * text is read both ways, and a start that both readings reach is certain. Failing that, the guess
 * is 0: that the line end was not quoted. The result may lie between a CR and its LF.
 */
size_t csv_guess_record_start(char delimiter, faro_text_t text);

#endif

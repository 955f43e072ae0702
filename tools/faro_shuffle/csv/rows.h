/* The shape of the rows at the top of a file. */
#ifndef FARO_SHUFFLE_ROWS_H
#define FARO_SHUFFLE_ROWS_H

#include "grammar.h"

/* How many rows are looked at, beside the comments at the top. */
enum { SAMPLE_ROWS = 200 };

typedef struct row {
    /* Without its line end. */
    faro_text_t text;
    size_t fields;
    bool untidy;
    /* A space follows each delimiter, unless the row ends there. */
    bool spaced;
    /* The text ends inside its quotes. */
    bool unclosed;
} row_t;

/* The row that starts `text`. */
row_t row_at(csv_dialect_t dialect, faro_text_t text);

static inline bool row_is_comment(faro_text_t row)
{
    return row.size > 0 && row.data[0] == '#';
}

/* Takes the next row that is not blank from `rest`. A comment ends with its line, whatever quotes
 * it has. So does an unclosed row, which is the last. */
bool rows_next(csv_dialect_t dialect, faro_text_t *rest, row_t *row);

/* What follows the comments and blank lines at the top, or else the last comment. */
faro_text_t rows_after_comments(faro_text_t text);

/* From the start of `row` to the end of `text`, which it lies in. */
static inline faro_text_t rows_from(faro_text_t text, const row_t *row)
{
    return faro_text_from(text, (size_t)(row->text.data - text.data));
}

#endif

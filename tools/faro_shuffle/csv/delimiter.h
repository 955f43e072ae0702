/* Finds which delimiter makes a table of a file's first rows, and where that table starts. */
#ifndef FARO_SHUFFLE_DELIMITER_H
#define FARO_SHUFFLE_DELIMITER_H

#include "rows.h"

typedef enum evidence {
    /* No table: the file has one column. */
    EVIDENCE_NONE,
    /* The delimiter is in the first row, but in few others. */
    EVIDENCE_FIRST_ROW,
    EVIDENCE_MOST_ROWS
} evidence_t;

/* The file as one delimiter has it. */
typedef struct table {
    /* It stays `spaced` until the header has been seen: that reads both kinds of file. */
    csv_dialect_t dialect;
    /* The first row that has the key's names. Its text.data is NULL if none has. */
    row_t named;
    evidence_t evidence;
    /* The first row from there on that has the delimiter, and is no comment. With no evidence, a
     * row of one field. */
    row_t first;
    /* From `first` on: the rows that have the delimiter, and whether half of all match `first`. */
    size_t wide_rows;
    bool regular;
} table_t;

typedef struct table_query {
    /* A delimiter of 0 is to be found. */
    csv_dialect_t dialect;
    /* If not 0, the delimiter that settles a tie. */
    char likely_delimiter;
    /* A key that has names, or NULL. */
    const char *key;
    /* Only the first row may have them. */
    bool header_is_first;
} table_query_t;

/* `text` is whole lines. Fails if two delimiters fit equally well. */
faro_status_t delimiter_find_table(const table_query_t *query, faro_text_t text, table_t *table);

/* Whether the line has one of the delimiters that can be found. */
bool delimiter_any_in(faro_text_t line);

/* "commas", "tabs" and so on. */
const char *delimiter_name(char delimiter);

#endif

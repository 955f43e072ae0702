/* Reads the first rows of a CSV file with one delimiter, and judges which is the header. */
#ifndef FARO_SHUFFLE_TABLE_H
#define FARO_SHUFFLE_TABLE_H

#include "text.h"

enum { TABLE_MAX_ROWS = 200 };

typedef struct row {
    /* Without its line end. */
    text_t text;
    size_t fields;
    /* Fields that are not blank. */
    size_t filled;
    bool first_filled;
    /* A blank line comes just before it. */
    bool after_gap;
    /* Something follows a closing quote, as happens with the wrong delimiter. */
    bool untidy;
} row_t;

typedef struct table {
    char delimiter;
    size_t num_rows;
    row_t rows[TABLE_MAX_ROWS];
    /* The commonest number of fields. */
    size_t width;
} table_t;

/* Takes the complete rows of `sample` that are not blank. `last` says that no text follows. */
void table_read(text_t sample, bool last, char delimiter, table_t *table);

/* How many rows are tidy and have this many fields. */
size_t table_count_rows(const table_t *table, size_t fields);

/* Whether every row below the header has more fields than it, and not only blank ones. */
bool table_outgrows(const table_t *table, size_t header);

typedef struct header_choice {
    size_t row;
    bool fits_key;
    /* If not 0, another row that may be the header. Where `row` fits the key, we cannot tell. */
    size_t rival;
} header_choice_t;

/* The table has at least one row. The rows above the choice are titles. */
header_choice_t table_choose_header(const table_t *table, const char *key);

#endif

/* The first rows of a CSV file as one delimiter has them, and what their shapes show. */
#ifndef FARO_SHUFFLE_TABLE_H
#define FARO_SHUFFLE_TABLE_H

#include "tools/common/basics.h"

#include <faro/text.h>

#include <stdint.h>

enum { TABLE_MAX_ROWS = 200 };

typedef struct row {
    /* Without its line end. */
    faro_text_t text;
    size_t fields;
    /* Fields that are not blank, and the number of the last such. */
    size_t filled;
    size_t reach;
    /* A bit for each of the first 64 fields that is of this cell_kind_t. */
    uint64_t words;
    uint64_t figures;
    /* Some field is a figure or a placeholder. */
    bool has_values;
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
void table_read(faro_text_t sample, bool last, char delimiter, table_t *table);

/* How many rows are tidy and have this many fields. */
size_t table_count_rows(const table_t *table, size_t fields);

/* Whether every row below the header has more fields than it, and not only blank ones. */
bool table_outgrows(const table_t *table, size_t header);

/* Whether a row has only words, of which none comes again in its column. */
bool table_row_reads_as_names(const table_t *table, size_t at);

/* Whether it does, and one of them stands above a column of figures. */
bool table_row_heads_figures(const table_t *table, size_t at);

#endif

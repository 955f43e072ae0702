/* Tells a table's header from the title lines above it. */
#ifndef FARO_SHUFFLE_TITLES_H
#define FARO_SHUFFLE_TITLES_H

#include "table.h"

typedef struct header_choice {
    size_t row;
    bool fits_key;
    /* If not 0, another row that may be the header. Where `row` fits the key, we cannot tell. */
    size_t rival;
} header_choice_t;

/* The table has at least one row. The rows above the choice are titles. */
header_choice_t titles_choose_header(const table_t *table, const char *key);

#endif

/* Column names as people mean them: told from values, compared, and shown in messages. */
#ifndef FARO_SHUFFLE_NAMES_H
#define FARO_SHUFFLE_NAMES_H

#include "grammar.h"

/* A row with no line end, or one field of it, and how it is written. */
typedef struct names {
    faro_text_t text;
    csv_dialect_t dialect;
} names_t;

typedef enum likeness {
    NAMES_DIFFER,
    /* But for letter case, or spaces around them. */
    NAMES_ALIKE,
    NAMES_EQUAL
} likeness_t;

/* Both are one field. Letters beyond ASCII need a UTF-8 locale. */
likeness_t names_compare(names_t a, names_t b);

/* Whether two rows have alike names in the same order. */
bool names_agree(names_t a, names_t b);

/* Whether two rows have alike names, in any order. */
bool names_are_the_same_set(names_t a, names_t b);

typedef struct cells {
    /* Those with more than spaces, and the column of the last, from 0. */
    size_t filled;
    size_t last_filled;
    bool first_is_filled;
    /* One is a number, a date or a time. */
    bool has_figure;
    /* One stands for a missing value, as n/a does. */
    bool has_placeholder;
} cells_t;

cells_t names_classify(names_t row);

typedef struct shown {
    char text[1536];
} shown_t;

/* A row's fields for a message, as 'a', 'b', with control characters and stray bytes escaped. */
const char *names_show(names_t row, shown_t *shown);

#endif

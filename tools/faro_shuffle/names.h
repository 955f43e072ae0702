/* Column names as people mean them: told from values, compared, and shown in messages. */
#ifndef FARO_SHUFFLE_NAMES_H
#define FARO_SHUFFLE_NAMES_H

#include "tools/common/basics.h"

#include <faro/text.h>

typedef enum likeness {
    NAMES_DIFFER,
    /* But for letter case, or spaces around them. */
    NAMES_ALIKE,
    NAMES_EQUAL
} likeness_t;

/* Both are fields as CSV writes them. Letters beyond ASCII need a UTF-8 locale. */
likeness_t names_compare(faro_text_t a, faro_text_t b);

typedef enum cell_kind {
    /* Nothing but spaces. */
    CELL_BLANK,
    /* A number, a date or a time. */
    CELL_FIGURE,
    /* Such as NA or NULL. */
    CELL_PLACEHOLDER,
    CELL_WORD
} cell_kind_t;

cell_kind_t names_classify(faro_text_t field);

typedef struct shown {
    char text[1536];
} shown_t;

/* A row's fields for a message, as 'a', 'b', with control characters and stray bytes escaped. */
const char *names_show(faro_text_t row, char delimiter, shown_t *shown);

#endif

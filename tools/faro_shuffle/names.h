/* Column names: comparing them as people mean them, and showing them in messages. */
#ifndef FARO_SHUFFLE_NAMES_H
#define FARO_SHUFFLE_NAMES_H

#include "text.h"

typedef enum likeness {
    NAMES_DIFFER,
    /* But for letter case, or spaces around them. */
    NAMES_ALIKE,
    NAMES_EQUAL
} likeness_t;

/* Both are fields as CSV writes them. Letters beyond ASCII need a UTF-8 locale. */
likeness_t names_compare(text_t a, text_t b);

/* Whether a field holds nothing but spaces. */
bool names_is_blank(text_t field);

typedef struct shown {
    char text[1536];
} shown_t;

/* A row's fields for a message, as 'a', 'b', with control characters and stray bytes escaped. */
const char *names_show(text_t row, char delimiter, shown_t *shown);

#endif

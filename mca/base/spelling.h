/* Guessing which name was meant. */
#ifndef FARO_MCA_BASE_SPELLING_H
#define FARO_MCA_BASE_SPELLING_H

#include <faro/text.h>

/* How many letters must be added, dropped, changed or swapped with a neighbour. Case is ignored. */
size_t faro_spelling_distance(faro_text_t a, faro_text_t b);

/* Start with only `typed` set, and offer each known name. The first of the nearest is kept. */
typedef struct faro_guess {
    faro_text_t typed;
    const char *nearest;
    size_t distance;
} faro_guess_t;

void faro_guess_offer(faro_guess_t *guess, const char *name);

#endif

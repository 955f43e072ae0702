/* The value of the parameter that is named after a framework: "", "ucx,mpi" or "^mpi". */
#ifndef FARO_MCA_BASE_FILTER_H
#define FARO_MCA_BASE_FILTER_H

#include <faro/text.h>

typedef struct faro_filter {
    /* The names are the only components allowed, and not those to leave out. */
    bool includes;
    /* Separated by commas. */
    faro_text_t names;
} faro_filter_t;

/* Whether `text` is well formed. The filter points into it. */
bool faro_filter_parse(const char *text, faro_filter_t *filter);

/* Takes the next of the names in `rest`; false after the last. */
bool faro_filter_next(faro_text_t *rest, faro_text_t *name);

bool faro_filter_allows(const faro_filter_t *filter, const char *component);

#endif

/* Parsing the values of options. FARO_ERR_INVALID says what was expected. */
#ifndef FARO_BENCH_VALUES_H
#define FARO_BENCH_VALUES_H

#include <faro/status.h>

enum { MAX_LIST = 16 };

typedef struct list {
    size_t count;
    size_t values[MAX_LIST];
} list_t;

/* The index of the name that is the first `length` bytes of `text`, or `count`. */
size_t find_name(const char *const *names, size_t count, const char *text, size_t length);

/* A whole number, which may end in K, M or G. */
faro_status_t parse_number(const char *text, size_t min, size_t max, size_t *number);

/* Such numbers with commas between, each a positive multiple of `step`. */
faro_status_t parse_list(const char *text, size_t step, size_t max, list_t *list);

/* A number from 0 to 1. */
faro_status_t parse_share(const char *text, double *share);

#endif

/* The figures in writing: one rank's, and the minimum, mean and maximum over a job's ranks. */
#ifndef FARO_OPAL_SUMMARY_H
#define FARO_OPAL_SUMMARY_H

#include "opal/stats/statistics.h"

#include <stdio.h>

enum {
    /* For each direction: chunks, and messages and bytes in all and by path. Then the shuffles. */
    FARO_SUMMARY_ROWS = FARO_NUM_DIRECTIONS * (1 + 2 * (1 + FARO_NUM_PATHS)) + 1 +
                        FARO_NUM_COUNTERS + FARO_NUM_TIMERS
};

typedef struct faro_spread {
    uint64_t minimum;
    uint64_t maximum;
    uint64_t total;
} faro_spread_t;

/* It starts as zeros. */
typedef struct faro_summary {
    uint64_t ranks;
    faro_spread_t rows[FARO_SUMMARY_ROWS];
} faro_summary_t;

void faro_summary_add(faro_summary_t *summary, const faro_totals_t *rank);

/* Whoever owns the stream checks it for errors. */
void faro_summary_write_table(const faro_summary_t *summary, FILE *out);
/* These write members of a JSON object: "summary"; and "totals", "ranges" and "traffic". */
void faro_summary_write_json(const faro_summary_t *summary, FILE *out);
void faro_statistics_write_json(const faro_statistics_t *statistics, FILE *out);

#endif

/* The figures that a meter has counted, as plain numbers. */
#ifndef FARO_OPAL_STATISTICS_H
#define FARO_OPAL_STATISTICS_H

#include <faro/counters.h>

enum {
    FARO_NUM_DIRECTIONS = FARO_RECEIVED + 1,
    FARO_NUM_PATHS = FARO_PATH_RENDEZVOUS + 1,
    FARO_NUM_COUNTERS = FARO_COUNTER_HOST_TO_DEVICE_BYTES + 1,
    FARO_NUM_TIMERS = FARO_TIMER_COMPLETE_DATA_TRANSFERS + 1
};

typedef struct faro_flows {
    faro_traffic_t of[FARO_NUM_DIRECTIONS][FARO_NUM_PATHS];
} faro_flows_t;

/* All that does not grow with the job. */
typedef struct faro_totals {
    faro_flows_t flows;
    uint64_t counters[FARO_NUM_COUNTERS];
    faro_timing_t timers[FARO_NUM_TIMERS];
} faro_totals_t;

struct faro_statistics {
    faro_totals_t totals;
    int size;
    faro_flows_t peers[];
};

/* All zero, for a job of `size` ranks. */
faro_status_t faro_statistics_create(int size, faro_statistics_t **statistics);

void faro_traffic_add(faro_traffic_t *sum, const faro_traffic_t *more);
/* `path` may be FARO_ALL. */
faro_traffic_t faro_flows_sum(const faro_flows_t *flows, faro_direction_t direction, int path);

#endif

/* A thread that ends the job when a rank stands still, even inside a slot that never returns. */
#ifndef FARO_CONFORM_WATCHDOG_H
#define FARO_CONFORM_WATCHDOG_H

#include "probe.h"

typedef struct watchdog {
    probe_t *probe;
    int timeout_s;
    atomic_bool stop;
    pthread_t thread;
} watchdog_t;

faro_status_t watchdog_start(probe_t *probe, int timeout_s, watchdog_t *watchdog);
void watchdog_stop(watchdog_t *watchdog);

#endif

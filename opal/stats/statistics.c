/* Reading a copy of the figures, and their names. */
#include "opal/stats/statistics.h"

#include "opal/util/util.h"

#include <stdlib.h>

#define NAME(enumerator, name) [enumerator] = (name),
static const char *const counter_names[FARO_NUM_COUNTERS] = {FARO_COUNTER_LIST(NAME)};
static const char *const timer_names[FARO_NUM_TIMERS] = {FARO_TIMER_LIST(NAME)};
static const char *const path_names[FARO_NUM_PATHS] = {"local", "in-place", "eager", "rendezvous"};

const char *faro_path_name(faro_path_t path)
{
    return (unsigned)path < FARO_NUM_PATHS ? path_names[path] : NULL;
}

const char *faro_counter_name(faro_counter_t counter)
{
    return (unsigned)counter < FARO_NUM_COUNTERS ? counter_names[counter] : NULL;
}

const char *faro_timer_name(faro_timer_t timer)
{
    return (unsigned)timer < FARO_NUM_TIMERS ? timer_names[timer] : NULL;
}

faro_status_t faro_statistics_create(int size, faro_statistics_t **statistics)
{
    faro_statistics_t *self = calloc(1, sizeof *self + (size_t)size * sizeof self->peers[0]);
    if (self == NULL) {
        return faro_fail_no_memory("a copy of the statistics");
    }
    self->size = size;
    *statistics = self;
    return FARO_OK;
}

void faro_statistics_free(faro_statistics_t *statistics)
{
    free(statistics);
}

void faro_traffic_add(faro_traffic_t *sum, const faro_traffic_t *more)
{
    sum->messages += more->messages;
    sum->bytes += more->bytes;
    sum->chunks += more->chunks;
}

faro_traffic_t faro_flows_sum(const faro_flows_t *flows, faro_direction_t direction, int path)
{
    faro_traffic_t sum = {0};
    for (int each = 0; each < FARO_NUM_PATHS; each++) {
        if (path == FARO_ALL || path == each) {
            faro_traffic_add(&sum, &flows->of[direction][each]);
        }
    }
    return sum;
}

/* `number` must name one of `count` things of the sort `what`. */
static faro_status_t check(const faro_statistics_t *statistics, const void *output,
                           const char *what, int number, int count)
{
    if (statistics == NULL || output == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the statistics, or the place for the result, is NULL");
    }
    return number >= 0 && number < count
               ? FARO_OK
               : faro_fail(FARO_ERR_INVALID, "there is no %s %d", what, number);
}

faro_status_t faro_statistics_traffic(const faro_statistics_t *statistics,
                                      faro_direction_t direction, int peer, int path,
                                      faro_traffic_t *traffic)
{
    faro_status_t status =
        check(statistics, traffic, "direction", (int)direction, FARO_NUM_DIRECTIONS);
    if (status == FARO_OK && peer != FARO_ALL) {
        status = check(statistics, traffic, "rank", peer, statistics->size);
    }
    if (status == FARO_OK && path != FARO_ALL) {
        status = check(statistics, traffic, "path", path, FARO_NUM_PATHS);
    }
    if (status == FARO_OK) {
        *traffic =
            faro_flows_sum(peer == FARO_ALL ? &statistics->totals.flows : &statistics->peers[peer],
                           direction, path);
    }
    return status;
}

faro_status_t faro_statistics_counter(const faro_statistics_t *statistics, faro_counter_t counter,
                                      uint64_t *value)
{
    const faro_status_t status =
        check(statistics, value, "counter", (int)counter, FARO_NUM_COUNTERS);
    if (status == FARO_OK) {
        *value = statistics->totals.counters[counter];
    }
    return status;
}

faro_status_t faro_statistics_timer(const faro_statistics_t *statistics, faro_timer_t timer,
                                    faro_timing_t *timing)
{
    const faro_status_t status = check(statistics, timing, "timer", (int)timer, FARO_NUM_TIMERS);
    if (status == FARO_OK) {
        *timing = statistics->totals.timers[timer];
    }
    return status;
}

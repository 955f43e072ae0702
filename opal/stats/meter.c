/* Meters. Each has a lock, which is a leaf, so that a copy of its figures is consistent. */
#include "opal/stats/meter.h"

#include "opal/memory/memory.h"
#include "opal/stats/nvtx.h"
#include "opal/stats/timeline.h"

#include <pthread.h>
#include <stdlib.h>

struct faro_meter {
    faro_meter_t *parent;
    uint32_t shuffle;
    const faro_buffer_manager_t *buffers;
    faro_timeline_t *timeline;

    pthread_mutex_t lock;
    faro_statistics_t *figures;
};

faro_status_t faro_meter_create(int size, const faro_buffer_manager_t *buffers,
                                faro_timeline_t *timeline, faro_meter_t **meter)
{
    faro_meter_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("statistics");
    }
    *self =
        (faro_meter_t){.buffers = buffers, .timeline = timeline, .lock = PTHREAD_MUTEX_INITIALIZER};
    const faro_status_t status = faro_statistics_create(size, &self->figures);
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    *meter = self;
    return FARO_OK;
}

faro_status_t faro_meter_create_child(faro_meter_t *parent, uint32_t id, faro_meter_t **meter)
{
    if (parent == NULL) {
        *meter = NULL;
        return FARO_OK;
    }
    const faro_status_t status =
        faro_meter_create(parent->figures->size, parent->buffers, parent->timeline, meter);
    if (status == FARO_OK) {
        (*meter)->parent = parent;
        (*meter)->shuffle = id;
    }
    return status;
}

void faro_meter_destroy(faro_meter_t *meter)
{
    if (meter != NULL) {
        faro_statistics_free(meter->figures);
        free(meter);
    }
}

faro_status_t faro_meter_read(faro_meter_t *meter, faro_statistics_t **statistics)
{
    const int size = meter->figures->size;
    faro_statistics_t *copy;
    const faro_status_t status = faro_statistics_create(size, &copy);
    if (status != FARO_OK) {
        return status;
    }
    pthread_mutex_lock(&meter->lock);
    memcpy(copy, meter->figures, sizeof *copy + (size_t)size * sizeof copy->peers[0]);
    pthread_mutex_unlock(&meter->lock);

    for (faro_memory_kind_t kind = FARO_MEMORY_HOST; kind <= FARO_MEMORY_DEVICE; kind++) {
        copy->totals.counters[FARO_COUNTER_PEAK_HOST_BYTES + (int)kind] =
            faro_memory_peak_of_kind(meter->buffers, kind);
    }
    *statistics = copy;
    return FARO_OK;
}

void faro_meter_add_chunk(faro_meter_t *meter, faro_direction_t direction, int peer,
                          faro_path_t path, uint64_t messages, uint64_t bytes)
{
    /* Both may come from an exchange of the program's own. */
    if (peer < 0 || peer >= meter->figures->size || (unsigned)path >= FARO_NUM_PATHS) {
        return;
    }
    const faro_traffic_t chunk = {.messages = messages, .bytes = bytes, .chunks = 1};
    for (; meter != NULL; meter = meter->parent) {
        pthread_mutex_lock(&meter->lock);
        faro_traffic_add(&meter->figures->totals.flows.of[direction][path], &chunk);
        faro_traffic_add(&meter->figures->peers[peer].of[direction][path], &chunk);
        pthread_mutex_unlock(&meter->lock);
    }
}

void faro_meter_add(faro_meter_t *meter, faro_counter_t counter, uint64_t amount)
{
    for (; meter != NULL; meter = meter->parent) {
        pthread_mutex_lock(&meter->lock);
        meter->figures->totals.counters[counter] += amount;
        pthread_mutex_unlock(&meter->lock);
    }
}

void faro_meter_open(const faro_meter_t *meter, faro_timer_t timer, faro_range_t *range)
{
    *range = (faro_range_t){.is_open = true, .timer = timer};
    range->nvtx = faro_nvtx_begin(timer, meter->shuffle);
    range->begin_ns = faro_now_ns();
}

void faro_meter_close(faro_meter_t *meter, faro_range_t *range)
{
    const int64_t end_ns = faro_now_ns();
    range->is_open = false;
    faro_nvtx_end(range->timer, range->nvtx);
    if (meter->timeline != NULL) {
        faro_timeline_record(meter->timeline, range->timer, meter->shuffle, range->begin_ns,
                             end_ns);
    }
    for (; meter != NULL; meter = meter->parent) {
        faro_timing_t *timing = &meter->figures->totals.timers[range->timer];
        pthread_mutex_lock(&meter->lock);
        timing->count++;
        timing->nanoseconds += (uint64_t)(end_ns - range->begin_ns);
        pthread_mutex_unlock(&meter->lock);
    }
}

/*
 * Meters, which count and time: one for a context, and beneath it one for each shuffle.
 *
 * With statistics off every meter is NULL, and a call here is one branch. They are made for each
 * chunk, never for each message, from any thread and with any lock held.
 */
#ifndef FARO_OPAL_METER_H
#define FARO_OPAL_METER_H

#include "opal/stats/statistics.h"
#include "opal/util/util.h"

#include <faro/buffer.h>

typedef struct faro_meter faro_meter_t;
typedef struct faro_timeline faro_timeline_t;

/* A stretch of time. It starts as zeros. */
typedef struct faro_range {
    bool is_open;
    faro_timer_t timer;
    int64_t begin_ns;
    uint64_t nvtx;
} faro_range_t;

/* A context's meter, in a job of `size` ranks. `timeline` gets every range, unless it is NULL. */
faro_status_t faro_meter_create(int size, const faro_buffer_manager_t *buffers,
                                faro_timeline_t *timeline, faro_meter_t **meter);
/* The meter of shuffle `id`, which also counts for `parent`. NULL if that is. */
faro_status_t faro_meter_create_child(faro_meter_t *parent, uint32_t id, faro_meter_t **meter);
/* NULL is ignored. */
void faro_meter_destroy(faro_meter_t *meter);

faro_status_t faro_meter_read(faro_meter_t *meter, faro_statistics_t **statistics);

/* The inline functions' other halves. */
void faro_meter_add_chunk(faro_meter_t *meter, faro_direction_t direction, int peer,
                          faro_path_t path, uint64_t messages, uint64_t bytes);
void faro_meter_add(faro_meter_t *meter, faro_counter_t counter, uint64_t amount);
void faro_meter_open(const faro_meter_t *meter, faro_timer_t timer, faro_range_t *range);
void faro_meter_close(faro_meter_t *meter, faro_range_t *range);

static inline void faro_count_chunk(faro_meter_t *meter, faro_direction_t direction, int peer,
                                    faro_path_t path, uint64_t messages, uint64_t bytes)
{
    if (FARO_UNLIKELY(meter != NULL)) {
        faro_meter_add_chunk(meter, direction, peer, path, messages, bytes);
    }
}

static inline void faro_count(faro_meter_t *meter, faro_counter_t counter, uint64_t amount)
{
    if (FARO_UNLIKELY(meter != NULL)) {
        faro_meter_add(meter, counter, amount);
    }
}

/* A copy between the device and the host, into memory of the kind `target`. */
static inline void faro_count_crossing(faro_meter_t *meter, faro_memory_kind_t target, size_t size)
{
    faro_count(meter,
               target == FARO_MEMORY_DEVICE ? FARO_COUNTER_HOST_TO_DEVICE_BYTES
                                            : FARO_COUNTER_DEVICE_TO_HOST_BYTES,
               size);
}

/* Beginning an open range, or ending one that is not, does nothing. */
static inline void faro_range_begin(const faro_meter_t *meter, faro_timer_t timer,
                                    faro_range_t *range)
{
    if (FARO_UNLIKELY(meter != NULL) && !range->is_open) {
        faro_meter_open(meter, timer, range);
    }
}

static inline void faro_range_end(faro_meter_t *meter, faro_range_t *range)
{
    if (FARO_UNLIKELY(range->is_open)) {
        faro_meter_close(meter, range);
    }
}

/* The status of `call`, which is timed. Uses do not nest within one expression. */
#define FARO_TIMED(meter, timer, call)                                                             \
    __extension__({                                                                                \
        faro_range_t timed_range = {0};                                                            \
        faro_range_begin(meter, timer, &timed_range);                                              \
        const faro_status_t timed_status = (call);                                                 \
        faro_range_end(meter, &timed_range);                                                       \
        timed_status;                                                                              \
    })

/* The ranges of these timers may end on another thread. All others nest on their own. */
static inline bool faro_timer_crosses_threads(faro_timer_t timer)
{
    return timer == FARO_TIMER_SHUFFLE || timer == FARO_TIMER_CREDIT_STALL;
}

#endif

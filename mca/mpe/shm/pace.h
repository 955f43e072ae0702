/*
 * How fast shared memory may grow.
 *
 * Fresh shared memory costs more than the copy that it saves, by a factor that depends on the
 * kernel and the hypervisor. The first shuffle paid for fresh memory too, and a later one that
 * finds the pools warm gains on it. That gain is what it may spend.
 */
#ifndef FARO_MPE_SHM_PACE_H
#define FARO_MPE_SHM_PACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The blocks that were asked for since a shuffle last ended. */
typedef struct shm_demand {
    size_t bytes;  /* of all but the latest, which has yet to be filled */
    size_t latest; /* its size */
    int64_t first_ns;
    int64_t latest_ns;
} shm_demand_t;

typedef struct shm_pace {
    shm_demand_t now;
    shm_demand_t reference; /* of the first shuffle of about the largest size */
    size_t grown;           /* bytes, during `now` */
} shm_pace_t;

static inline void faro_shm_pace_add_block(shm_pace_t *pace, size_t size, int64_t now_ns)
{
    if (pace->now.latest == 0) {
        pace->now.first_ns = now_ns;
    }
    pace->now.bytes += pace->now.latest;
    pace->now.latest = size;
    pace->now.latest_ns = now_ns;
}

static inline double faro_shm_demand_duration(const shm_demand_t *demand)
{
    return (double)(demand->latest_ns - demand->first_ns);
}

/* A small part is allowed in any case, so that shuffles which are slow for other reasons get their
 * shared memory in the end. */
static inline bool faro_shm_pace_allows_growth(const shm_pace_t *pace)
{
    enum { ALWAYS_ONE_PART_IN = 16 };
    return pace->grown <= pace->now.bytes / ALWAYS_ONE_PART_IN ||
           faro_shm_demand_duration(&pace->now) * (double)pace->reference.bytes <
               faro_shm_demand_duration(&pace->reference) * (double)pace->now.bytes;
}

static inline void faro_shm_pace_end_shuffle(shm_pace_t *pace)
{
    const bool is_larger = pace->now.bytes / 2 > pace->reference.bytes;
    *pace = (shm_pace_t){.reference = is_larger ? pace->now : pace->reference};
}

#endif

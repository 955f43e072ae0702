/*
 * How fast shared memory may grow.
 *
 * While a shuffle is larger than any before it, a copy would need fresh memory too. Shared memory
 * then costs no more, if it comes as huge pages, and much more if it does not.
 *
 * A later shuffle would find the pools warm. It gains on the first one that way, and that gain is
 * what it may spend on fresh shared memory.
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
    size_t largest;         /* bytes, of any shuffle that has ended */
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

static inline bool faro_shm_pace_allows_growth(const shm_pace_t *pace, bool gets_huge_pages)
{
    /* So that shuffles which are slow for other reasons get their shared memory in the end. */
    enum { ALWAYS_ONE_PART_IN = 16 };
    if (pace->now.bytes > pace->largest) {
        return gets_huge_pages;
    }
    return pace->grown <= pace->now.bytes / ALWAYS_ONE_PART_IN ||
           faro_shm_demand_duration(&pace->now) * (double)pace->reference.bytes <
               faro_shm_demand_duration(&pace->reference) * (double)pace->now.bytes;
}

static inline void faro_shm_pace_end_shuffle(shm_pace_t *pace)
{
    const size_t bytes = pace->now.bytes;
    *pace =
        (shm_pace_t){.reference = bytes / 2 > pace->reference.bytes ? pace->now : pace->reference,
                     .largest = bytes > pace->largest ? bytes : pace->largest};
}

#endif

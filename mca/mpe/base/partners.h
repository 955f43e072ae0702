/*
 * The few ranks through which a rank finishes and fails a channel, as in Bruck's algorithm.
 *
 * The ranks stand in a ring. In each step a rank sends to the one that lies some distance after it,
 * and hears from the one that lies as far before it. Any distance is a sum of at most one from each
 * round. With a radix of 4:
 *
 *     round       0          1           2
 *     step        0  1  2    3  4   5     6   7   8  ...
 *     distance    1  2  3    4  8  12    16  32  48  ... while it is less than the job's size
 *
 * The partners of round 0 are a rank's neighbours. A small job has no other round.
 */
#ifndef FARO_MCA_MPE_PARTNERS_H
#define FARO_MCA_MPE_PARTNERS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct faro_mpe_ring {
    int rank;
    int size;
    unsigned radix;
    unsigned num_steps;
} faro_mpe_ring_t;

/* The steps of a round are those from its first up to, but without, its end. */
static inline unsigned faro_mpe_round_first(const faro_mpe_ring_t *ring, unsigned step)
{
    return step - step % (ring->radix - 1);
}

static inline unsigned faro_mpe_round_end(const faro_mpe_ring_t *ring, unsigned step)
{
    const unsigned end = faro_mpe_round_first(ring, step) + ring->radix - 1;
    return end < ring->num_steps ? end : ring->num_steps;
}

/* The distance of the first step in this step's round. */
static inline uint64_t faro_mpe_stride(const faro_mpe_ring_t *ring, unsigned step)
{
    uint64_t stride = 1;
    for (unsigned round = step / (ring->radix - 1); round > 0; round--) {
        stride *= ring->radix;
    }
    return stride;
}

static inline uint64_t faro_mpe_step_distance(const faro_mpe_ring_t *ring, unsigned step)
{
    return (step % (ring->radix - 1) + 1) * faro_mpe_stride(ring, step);
}

static inline faro_mpe_ring_t faro_mpe_ring(int rank, int size)
{
    enum { RADIX = 4, SMALL_JOB = 8 };
    faro_mpe_ring_t ring = {rank, size, size <= SMALL_JOB ? SMALL_JOB : RADIX, 0};
    while (faro_mpe_step_distance(&ring, ring.num_steps) < (uint64_t)size) {
        ring.num_steps++;
    }
    return ring;
}

/* How far `other` lies after this rank. */
static inline uint64_t faro_mpe_distance(const faro_mpe_ring_t *ring, int other)
{
    return (uint64_t)(other >= ring->rank ? other - ring->rank : ring->size - ring->rank + other);
}

static inline int faro_mpe_partner_after(const faro_mpe_ring_t *ring, unsigned step)
{
    return (int)(((uint64_t)ring->rank + faro_mpe_step_distance(ring, step)) %
                 (uint64_t)ring->size);
}

static inline int faro_mpe_partner_before(const faro_mpe_ring_t *ring, unsigned step)
{
    const uint64_t size = (uint64_t)ring->size;
    return (int)(((uint64_t)ring->rank + size - faro_mpe_step_distance(ring, step)) % size);
}

static inline bool faro_mpe_is_partner_after(const faro_mpe_ring_t *ring, int other)
{
    uint64_t distance = faro_mpe_distance(ring, other);
    while (distance >= ring->radix && distance % ring->radix == 0) {
        distance /= ring->radix;
    }
    return distance < ring->radix;
}

static inline bool faro_mpe_is_neighbour_before(const faro_mpe_ring_t *ring, int other)
{
    return (uint64_t)ring->size - faro_mpe_distance(ring, other) < ring->radix;
}

#endif

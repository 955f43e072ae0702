/*
 * The few ranks through which a rank finishes and fails a channel, as in Bruck's algorithm.
 *
 * The ranks stand in a ring. In each step a rank sends to the one that lies some distance after it,
 * and hears from the one that lies as far before it. Any distance is a sum of at most one from each
 * round.
 *
 *     round       0          1           2
 *     step        0  1  2    3  4   5     6   7   8  ...
 *     distance    1  2  3    4  8  12    16  32  48  ... while it is less than the job's size
 *
 * The partners of round 0 are a rank's neighbours.
 */
#ifndef FARO_MCA_MPE_PARTNERS_H
#define FARO_MCA_MPE_PARTNERS_H

#include <stdint.h>

enum { FARO_MPE_RADIX = 4, FARO_MPE_STEPS_PER_ROUND = FARO_MPE_RADIX - 1 };

static inline unsigned faro_mpe_first_step_of_round(unsigned step)
{
    return step - step % FARO_MPE_STEPS_PER_ROUND;
}

/* The distance of the first step in this step's round. */
static inline uint64_t faro_mpe_stride(unsigned step)
{
    uint64_t stride = 1;
    for (unsigned round = step / FARO_MPE_STEPS_PER_ROUND; round > 0; round--) {
        stride *= FARO_MPE_RADIX;
    }
    return stride;
}

static inline uint64_t faro_mpe_step_distance(unsigned step)
{
    return (step % FARO_MPE_STEPS_PER_ROUND + 1) * faro_mpe_stride(step);
}

static inline unsigned faro_mpe_num_steps(int size)
{
    unsigned steps = 0;
    while (faro_mpe_step_distance(steps) < (uint64_t)size) {
        steps++;
    }
    return steps;
}

/* How far `to` lies after `from`. */
static inline uint64_t faro_mpe_distance(int from, int to, int size)
{
    return (uint64_t)(to >= from ? to - from : size - from + to);
}

static inline int faro_mpe_partner_after(int rank, unsigned step, int size)
{
    return (int)(((uint64_t)rank + faro_mpe_step_distance(step)) % (uint64_t)size);
}

static inline int faro_mpe_partner_before(int rank, unsigned step, int size)
{
    return (int)(((uint64_t)rank + (uint64_t)size - faro_mpe_step_distance(step)) % (uint64_t)size);
}

#endif

/*
 * Gives each rank a consecutive range of the concatenated inputs, of about equal work. A partition
 * reads back by source rank, so that keeps its records in input order.
 *
 * Large inputs are shared out a round at a time:
 *
 *     | rank 0 | rank 1 | rank 2 || rank 0 | rank 1 | rank 2 || ...
 *
 * Rank r reads from cuts[r] to cuts[r + 1]. A cut within a file follows a line end. In CSV that
 * line end may be quoted, which only a reading from the start can rule out: the cuts are a guess,
 * and the rank before a wrong one finds that its share ends inside quotes.
 */
#ifndef FARO_SHUFFLE_SHARES_H
#define FARO_SHUFFLE_SHARES_H

#include "job.h"

typedef struct cut {
    uint64_t input;
    /* 0, or else past the header of an input that can be split. */
    uint64_t offset;
} cut_t;

/* Both are collective. `cuts` has one element more than there are ranks. cuts[0] is given, and is
 * where a record starts. */

/* Shares out one round. `backlogs` are the bytes that each rank will write before it reads. */
faro_status_t shares_guess(job_t *job, const uint64_t *backlogs, cut_t *cuts);
/* Shares out all that is left, with no guess. It reads all that can be split. */
faro_status_t shares_settle(job_t *job, cut_t *cuts);

/* What the average rank will read from `from` on, or 0 if only reading it will tell. */
uint64_t shares_expected_bytes(const job_t *job, cut_t from);

/* The bytes of an input that can be split which lie between two cuts. */
typedef struct range {
    uint64_t begin;
    uint64_t end;
} range_t;

range_t shares_range(const job_t *job, size_t input, cut_t from, cut_t to);

/* One past the last input that a share which ends at `to` reaches into. */
static inline size_t shares_input_end(cut_t to)
{
    return (size_t)to.input + (to.offset > 0);
}

#endif

/*
 * A *round* is the rows that become one message for each of their partitions. Its plan sorts the
 * row numbers by partition within each *stretch*, which is short enough that a column's part of it
 * stays in the cache while every partition takes its rows.
 *
 *     picks:  | stretch 0: target 0 | target 1 | ... | stretch 1: target 0 | target 1 | ... |
 *
 * A *target* is a partition that has rows in the round, so a plan costs nothing for the others.
 */
#ifndef FARO_SHUFFLER_TABLE_SEND_PLAN_H
#define FARO_SHUFFLER_TABLE_SEND_PLAN_H

#include "shuffler/table/arrow/array.h"

/* What a plan takes for each row, at most. */
enum { FARO_PLAN_ROW_SIZE = 16 };

typedef struct faro_plan {
    faro_rows_t range;
    size_t num_targets;
    /* Each target's partition. */
    uint32_t *partitions;
    /* Each row's target. */
    const uint32_t *targets;
    size_t num_stretches;
    size_t stretch_length;
    /* Rows, counted from the range's first. NULL if there is one target. */
    uint32_t *picks;
    /* Where each stretch's and target's picks begin, and then where the last end. */
    uint32_t *bounds;
} faro_plan_t;

/* `partitions` has an entry for each row of the range, and becomes `targets`. `scratch` has one for
 * each partition, and is all zero before and after. */
faro_status_t faro_plan_init(faro_plan_t *plan, faro_rows_t range, uint32_t *partitions,
                             uint32_t num_partitions, uint32_t *scratch);
void faro_plan_cleanup(faro_plan_t *plan);

static inline faro_rows_t faro_plan_rows(const faro_plan_t *plan, size_t stretch, size_t target)
{
    if (plan->picks == NULL) {
        return plan->range;
    }
    const uint32_t *bound = &plan->bounds[stretch * plan->num_targets + target];
    return (faro_rows_t){plan->picks + bound[0], plan->range.first, bound[1] - bound[0]};
}

#endif

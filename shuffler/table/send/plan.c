/* A counting sort of a round's rows. */
#include "shuffler/table/send/plan.h"

#include <stdlib.h>

/* A stretch is as short as it may be, while each target has enough rows to repay a call. */
enum { SHORTEST_STRETCH = 4096, ROWS_FOR_TARGET = 64 };

/* Replaces each partition by its target. */
static void find_targets(faro_plan_t *plan, uint32_t *restrict partitions,
                         uint32_t *restrict target_of)
{
    uint32_t count = 0;
    for (size_t i = 0; i < plan->range.count; i++) {
        const uint32_t partition = partitions[i];
        if (FARO_UNLIKELY(target_of[partition] == 0)) {
            plan->partitions[count++] = partition;
            target_of[partition] = count;
        }
        partitions[i] = target_of[partition] - 1;
    }
    for (size_t i = 0; i < count; i++) {
        target_of[plan->partitions[i]] = 0;
    }
    plan->num_targets = count;
}

/* `ends` holds each target's count, then its start, and at last its end. */
static void sort_stretch(const uint32_t *targets, uint32_t first, uint32_t end, size_t num_targets,
                         uint32_t *restrict ends, uint32_t *restrict picks)
{
    for (uint32_t row = first; row < end; row++) {
        ends[targets[row]]++;
    }
    uint32_t start = first;
    for (size_t target = 0; target < num_targets; target++) {
        const uint32_t count = ends[target];
        ends[target] = start;
        start += count;
    }
    uint32_t row = first;
    for (; row + FARO_LOADS_AHEAD <= end; row += FARO_LOADS_AHEAD) {
        uint32_t places[FARO_LOADS_AHEAD];
        memcpy(places, &targets[row], sizeof places);
#pragma GCC unroll 4
        for (uint32_t i = 0; i < FARO_LOADS_AHEAD; i++) {
            places[i] = ends[places[i]]++;
        }
#pragma GCC unroll 4
        for (uint32_t i = 0; i < FARO_LOADS_AHEAD; i++) {
            picks[places[i]] = row + i;
        }
    }
    for (; row < end; row++) {
        picks[ends[targets[row]]++] = row;
    }
}

faro_status_t faro_plan_init(faro_plan_t *plan, faro_rows_t range, uint32_t *partitions,
                             uint32_t num_partitions, uint32_t *scratch)
{
    *plan = (faro_plan_t){
        .range = range, .targets = partitions, .num_stretches = 1, .stretch_length = range.count};
    plan->partitions = malloc(faro_min(range.count, num_partitions) * sizeof *plan->partitions);
    if (plan->partitions == NULL) {
        return faro_fail_no_memory("sorting a table's rows");
    }
    find_targets(plan, partitions, scratch);
    if (plan->num_targets == 1) {
        return FARO_OK;
    }

    plan->stretch_length = faro_max(SHORTEST_STRETCH, ROWS_FOR_TARGET * plan->num_targets);
    plan->num_stretches = (range.count + plan->stretch_length - 1) / plan->stretch_length;
    plan->picks = malloc(range.count * sizeof *plan->picks);
    plan->bounds = calloc(plan->num_stretches * plan->num_targets + 1, sizeof *plan->bounds);
    if (plan->picks == NULL || plan->bounds == NULL) {
        faro_plan_cleanup(plan);
        return faro_fail_no_memory("sorting a table's rows");
    }
    for (size_t stretch = 0; stretch < plan->num_stretches; stretch++) {
        const size_t first = stretch * plan->stretch_length;
        const size_t end = faro_min(first + plan->stretch_length, range.count);
        sort_stretch(partitions, (uint32_t)first, (uint32_t)end, plan->num_targets,
                     plan->bounds + stretch * plan->num_targets + 1, plan->picks);
    }
    return FARO_OK;
}

void faro_plan_cleanup(faro_plan_t *plan)
{
    free(plan->partitions);
    free(plan->picks);
    free(plan->bounds);
}

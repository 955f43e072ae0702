/* Gathering a round's rows into messages: a column at a time, for a group of targets together. */
#include "shuffler/table/send/scatter.h"

#include <stdlib.h>

/* What a group's sinks and slots may take. */
#define MOST_BOOKKEEPING (8 * FARO_MIB)
/* A column of a longer stretch, which many targets make, is beyond the second-level cache. */
#define CACHED_STRETCH 32768

/* Targets whose messages are measured together. */
typedef struct group {
    const faro_outlet_t *outlet;
    const struct ArrowArray *batch;
    const faro_plan_t *plan;
    size_t first_target;
    /* For each of its targets, a slot, and a sink for each field. */
    faro_slot_t *slots;
    faro_sink_t *sinks;
    /* Room for a number for each. */
    size_t *sizes;
} group_t;

static faro_sink_t *sinks_of(const group_t *group, size_t member)
{
    return group->sinks + member * group->outlet->schema->num_fields;
}

/* Counted as the columns count them. */
static FARO_ALWAYS_INLINE faro_rows_t rows_of(const group_t *group, size_t stretch, size_t member)
{
    return faro_array_slots(group->batch,
                            faro_plan_rows(group->plan, stretch, group->first_target + member));
}

/* A column of the batch. */
typedef struct column {
    const faro_field_t *field;
    const struct ArrowArray *array;
} column_t;

/* Picks jump about too much for the processor to foresee. So while one stretch is gathered, each
 * member asks for its share of the next, which may be the first of the next column. */
static void prefetch_share(const group_t *group, column_t column, size_t stretch, size_t member,
                           size_t share)
{
    const faro_plan_t *plan = group->plan;
    const size_t first = stretch * plan->stretch_length + member * share;
    if (column.array != NULL && plan->picks != NULL && first < plan->range.count) {
        faro_array_prefetch(column.field, column.array,
                            (size_t)group->batch->offset + plan->range.first + first,
                            faro_min(share, plan->range.count - first));
    }
}

static void append_column(const group_t *group, column_t column, column_t next, size_t first,
                          size_t end)
{
    const faro_plan_t *plan = group->plan;
    const size_t index = (size_t)(column.field - group->outlet->schema->fields);
    const size_t share = faro_min(plan->stretch_length, plan->range.count) / plan->num_targets + 1;
    for (size_t stretch = 0; stretch < plan->num_stretches; stretch++) {
        const bool is_last = stretch + 1 == plan->num_stretches;
        for (size_t member = first; member < end; member++) {
            const size_t target = group->first_target + member;
            const faro_rows_t rows = rows_of(group, stretch, member);
            prefetch_share(group, is_last ? next : column, is_last ? 0 : stretch + 1, target,
                           share);
            if (member + 1 < end && plan->picks != NULL) {
                const faro_rows_t following = rows_of(group, stretch, member + 1);
                faro_sink_prefetch(column.field, sinks_of(group, member + 1) + index,
                                   following.count);
                if (plan->stretch_length > CACHED_STRETCH) {
                    faro_array_prefetch_picks(column.field, column.array, &following);
                }
            }
            faro_sink_append(column.field, column.array, &rows, sinks_of(group, member) + index);
        }
    }
}

/* Fills and commits the open messages of some members. */
static faro_status_t send_members(const group_t *group, size_t first, size_t end)
{
    const faro_field_t *root = group->outlet->schema->fields;
    const faro_field_t *column = root + 1;
    for (size_t i = 0; i < root->num_children; i++, column = faro_field_sibling(column)) {
        struct ArrowArray *const *arrays = group->batch->children;
        const column_t next = {faro_field_sibling(column),
                               i + 1 < root->num_children ? arrays[i + 1] : NULL};
        append_column(group, (column_t){column, arrays[i]}, next, first, end);
    }
    faro_status_t status = FARO_OK;
    for (size_t member = first; member < end && status == FARO_OK; member++) {
        status = faro_shuffler_commit(group->outlet->shuffler, &group->slots[member]);
    }
    return status;
}

/* For a column of fixed-size values, or of strings if the group has all the targets. */
static void measure_flat_column(const group_t *group, const faro_field_t *column,
                                const struct ArrowArray *array, size_t count)
{
    memset(group->sizes, 0, count * sizeof *group->sizes);
    if (column->layout > FARO_LAYOUT_FIXED) {
        faro_array_tally_strings(column, array, faro_array_slots(group->batch, group->plan->range),
                                 group->plan->targets, group->sizes);
    }
    const bool has_validity = faro_array_validity(column, array) != NULL;
    for (size_t member = 0; member < count; member++) {
        faro_sink_t *sinks = sinks_of(group, member);
        sinks[column - group->outlet->schema->fields] =
            (faro_sink_t){.length = sinks->length,
                          .data_size = group->sizes[member],
                          .has_validity = has_validity};
    }
}

static void measure_column(const group_t *group, const faro_field_t *column,
                           const struct ArrowArray *array, size_t count)
{
    if (column->layout <= FARO_LAYOUT_FIXED ||
        (column->layout <= FARO_LAYOUT_VIEW && count == group->plan->num_targets && count > 1)) {
        measure_flat_column(group, column, array, count);
        return;
    }
    const size_t index = (size_t)(column - group->outlet->schema->fields);
    for (size_t stretch = 0; stretch < group->plan->num_stretches; stretch++) {
        for (size_t member = 0; member < count; member++) {
            const faro_rows_t rows = rows_of(group, stretch, member);
            faro_sink_measure(column, array, &rows, sinks_of(group, member) + index);
        }
    }
}

static void measure_group(const group_t *group, size_t count)
{
    const faro_field_t *root = group->outlet->schema->fields;
    memset(group->sinks, 0, count * root->span * sizeof *group->sinks);
    for (size_t stretch = 0; stretch < group->plan->num_stretches; stretch++) {
        for (size_t member = 0; member < count; member++) {
            sinks_of(group, member)->length += rows_of(group, stretch, member).count;
        }
    }
    const faro_field_t *column = root + 1;
    for (size_t i = 0; i < root->num_children; i++, column = faro_field_sibling(column)) {
        measure_column(group, column, group->batch->children[i], count);
    }
}

/* A failure may leave slots open, which is harmless, since it fails the shuffle. */
static faro_status_t send_group(const group_t *group, size_t count, size_t budget)
{
    measure_group(group, count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (size_t bytes = 0; end < count && bytes < budget; end++) {
            const faro_status_t status = faro_outlet_reserve(
                group->outlet, group->plan->partitions[group->first_target + end],
                group->outlet->schema->fields, sinks_of(group, end), &group->slots[end]);
            if (status == FARO_ERR_LIMIT && end > first) {
                break; /* once they are committed, the open messages can spill */
            }
            if (status != FARO_OK) {
                return status;
            }
            bytes += group->slots[end].payload_size;
        }
        const faro_status_t status = send_members(group, first, end);
        if (status != FARO_OK) {
            return status;
        }
    }
    return FARO_OK;
}

static faro_status_t send_in_groups(const faro_outlet_t *outlet, const struct ArrowArray *batch,
                                    const faro_plan_t *plan, size_t budget)
{
    const size_t member_size =
        sizeof(faro_slot_t) + sizeof(size_t) + outlet->schema->num_fields * sizeof(faro_sink_t);
    const size_t most = faro_max(
        faro_min(faro_min(budget / 4, MOST_BOOKKEEPING) / member_size, plan->num_targets), 1);
    group_t group = {outlet, batch, plan, .slots = malloc(most * member_size)};
    if (group.slots == NULL) {
        return faro_fail_no_memory("a table's messages");
    }
    group.sizes = (size_t *)(group.slots + most);
    group.sinks = (faro_sink_t *)(group.sizes + most);
    faro_status_t status = FARO_OK;
    for (; group.first_target < plan->num_targets && status == FARO_OK;
         group.first_target += most) {
        status = send_group(&group, faro_min(most, plan->num_targets - group.first_target), budget);
    }
    free(group.slots);
    return status;
}

/* A target's indices must be known before its dictionaries are sent, and those before its rows. So
 * the rows pass through a builder. */
static faro_status_t send_pruned_target(const faro_outlet_t *outlet,
                                        faro_dictionaries_t *dictionaries,
                                        const struct ArrowArray *batch, const faro_plan_t *plan,
                                        size_t target, faro_builder_t *builder)
{
    faro_builder_clear(builder);
    for (size_t stretch = 0; stretch < plan->num_stretches; stretch++) {
        const faro_rows_t rows = faro_plan_rows(plan, stretch, target);
        if (faro_builder_plan(builder, batch, rows) == SIZE_MAX) {
            return faro_fail(FARO_ERR_LIMIT, "a row is too large for one Arrow array");
        }
        const faro_status_t status = faro_builder_append(builder, batch, rows, 2);
        if (status != FARO_OK) {
            return status;
        }
    }
    const uint32_t partition = plan->partitions[target];
    const faro_status_t status = faro_dictionaries_send_pruned(dictionaries, partition, builder);
    if (status != FARO_OK) {
        return status;
    }
    const struct ArrowArray *rows = faro_builder_show(builder);
    return faro_outlet_send(outlet, partition, builder->field, rows, faro_all_rows(rows),
                            builder->planned);
}

static faro_status_t send_pruned(const faro_outlet_t *outlet, faro_dictionaries_t *dictionaries,
                                 const struct ArrowArray *batch, const faro_plan_t *plan)
{
    faro_builder_t *builder = NULL;
    faro_status_t status = faro_builder_create(outlet->schema->fields, &builder);
    for (size_t target = 0; target < plan->num_targets && status == FARO_OK; target++) {
        status = send_pruned_target(outlet, dictionaries, batch, plan, target, builder);
    }
    faro_builder_destroy(builder);
    return status;
}

faro_status_t faro_scatter(const faro_outlet_t *outlet, faro_dictionaries_t *dictionaries,
                           const struct ArrowArray *batch, const faro_plan_t *plan, size_t budget)
{
    for (size_t target = 0; dictionaries != NULL && target < plan->num_targets; target++) {
        const faro_status_t status =
            faro_dictionaries_send_whole(dictionaries, plan->partitions[target]);
        if (status != FARO_OK) {
            return status;
        }
    }
    /* A batch may have a validity bitmap that is all ones. Messages have none. */
    struct ArrowArray rows = *batch;
    rows.null_count = 0;
    return dictionaries != NULL && faro_dictionaries_are_pruned(dictionaries)
               ? send_pruned(outlet, dictionaries, &rows, plan)
               : send_in_groups(outlet, &rows, plan, budget);
}

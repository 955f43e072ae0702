/* From rows of a nested array to the rows of its children. */
#include "shuffler/table/arrow/sink.h"

enum { NUM_PICKS = 256, LONGEST_PICKED = 8 };

/* Gathers a child's rows, so that short lists do not cost a visit each. */
typedef struct collector {
    const faro_field_t *field;
    const struct ArrowArray *array;
    faro_sink_t *sink;
    faro_sink_fn *visit;
    /* It follows the picks, and may still grow. */
    faro_rows_t range;
    size_t num_picks;
    uint32_t *picks;
} collector_t;

static void visit_picks(collector_t *collector)
{
    if (collector->num_picks > 0) {
        collector->visit(collector->field, collector->array,
                         &(faro_rows_t){collector->picks, 0, collector->num_picks},
                         collector->sink);
        collector->num_picks = 0;
    }
}

static void close_range(collector_t *collector)
{
    const faro_rows_t range = collector->range;
    if (range.count > LONGEST_PICKED || range.first + range.count > UINT32_MAX) {
        visit_picks(collector);
        collector->visit(collector->field, collector->array, &range, collector->sink);
        return;
    }
    if (collector->num_picks + range.count > NUM_PICKS) {
        visit_picks(collector);
    }
    for (size_t i = 0; i < range.count; i++) {
        collector->picks[collector->num_picks++] = (uint32_t)(range.first + i);
    }
}

static void collect(collector_t *collector, size_t first, size_t count)
{
    if (first == collector->range.first + collector->range.count) {
        collector->range.count += count;
    } else if (count > 0) {
        close_range(collector);
        collector->range = faro_range(first, count);
    }
}

size_t faro_rows_next_run(const faro_field_t *field, const struct ArrowArray *array,
                          faro_rows_t slots, size_t *next)
{
    const size_t slot = faro_rows_at(slots, *next);
    const size_t run = faro_array_find_run(field, array, slot);
    const size_t length = faro_array_run_end(field, array, run) - slot;
    if (slots.picks == NULL) {
        *next = faro_min(*next + length, slots.count);
        return run;
    }
    do {
        (*next)++;
    } while (*next < slots.count && faro_rows_at(slots, *next) - slot < length);
    return run;
}

static void collect_lists(const faro_field_t *field, const struct ArrowArray *array,
                          faro_rows_t slots, collector_t *collector)
{
    const size_t step = slots.picks != NULL ? 1 : slots.count;
    for (size_t i = 0; i < slots.count; i += step) {
        const size_t slot = faro_rows_at(slots, i);
        if (field->layout == FARO_LAYOUT_FIXED_LIST) {
            collect(collector, slot * field->width, step * field->width);
        } else {
            const size_t start = faro_load_size(array->buffers[1], field->width, slot);
            collect(collector, start,
                    faro_load_size(array->buffers[1], field->width, slot + step) - start);
        }
    }
}

static void collect_list_views(const faro_field_t *field, const struct ArrowArray *array,
                               faro_rows_t slots, collector_t *collector)
{
    const void *validity = faro_array_validity(field, array);
    for (size_t i = 0; i < slots.count; i++) {
        const size_t slot = faro_rows_at(slots, i);
        if (faro_is_valid(validity, slot)) {
            collect(collector, faro_load_size(array->buffers[1], field->width, slot),
                    faro_load_size(array->buffers[2], field->width, slot));
        }
    }
}

static void collect_members(const faro_field_t *field, const struct ArrowArray *array,
                            faro_rows_t slots, size_t child, collector_t *collector)
{
    const uint8_t *type_ids = array->buffers[0];
    for (size_t i = 0; i < slots.count; i++) {
        const size_t slot = faro_rows_at(slots, i);
        if (field->child_of_type_id[type_ids[slot]] == child) {
            collect(collector, faro_load_size(array->buffers[1], sizeof(int32_t), slot), 1);
        }
    }
}

static void collect_child(const faro_field_t *field, const struct ArrowArray *array,
                          faro_rows_t slots, size_t child, collector_t *collector)
{
    if (field->layout == FARO_LAYOUT_DENSE_UNION) {
        collect_members(field, array, slots, child, collector);
    } else if (field->layout == FARO_LAYOUT_LIST_VIEW) {
        collect_list_views(field, array, slots, collector);
    } else if (field->layout != FARO_LAYOUT_RUN_END) {
        collect_lists(field, array, slots, collector);
    } else if (child == 1) {
        for (size_t next = 0; next < slots.count;) {
            collect(collector, faro_rows_next_run(field, array, slots, &next), 1);
        }
    }
    close_range(collector);
    visit_picks(collector);
}

void faro_sink_visit_children(const faro_field_t *field, const struct ArrowArray *array,
                              const faro_rows_t *rows, faro_sink_t *sink, faro_sink_fn *visit)
{
    const faro_rows_t slots = faro_array_slots(array, *rows);
    const faro_field_t *child = field + 1;
    for (size_t i = 0; i < field->num_children; i++, child = faro_field_sibling(child)) {
        faro_sink_t *child_sink = sink + (child - field);
        if (field->layout == FARO_LAYOUT_STRUCT || field->layout == FARO_LAYOUT_SPARSE_UNION) {
            visit(child, array->children[i], &slots, child_sink);
            continue;
        }
        uint32_t picks[NUM_PICKS];
        collector_t collector = {child, array->children[i], child_sink, visit, .picks = picks};
        collect_child(field, array, slots, i, &collector);
    }
}

/* Checking an array before it is believed, whether it comes from the program or from a peer. */
#include "shuffler/table/arrow/array.h"
#include "shuffler/table/arrow/kernels.h"

static faro_status_t invalid(const char *what)
{
    return faro_fail(FARO_ERR_INVALID, "%s", what);
}

static bool has_its_view_data(const struct ArrowArray *array)
{
    if (array->n_buffers > 3 && array->buffers[array->n_buffers - 1] == NULL) {
        return false;
    }
    const faro_view_data_t data = faro_array_view_data(array);
    for (size_t i = 0; i < data.count; i++) {
        const size_t size = faro_view_data_size(data, i);
        if (size > FARO_MAX_ARRAY_LENGTH || (size > 0 && data.buffers[i] == NULL)) {
            return false;
        }
    }
    return true;
}

static bool has_its_buffers(const faro_field_t *field, const struct ArrowArray *array)
{
    const int64_t count = faro_field_num_buffers(field);
    /* Some libraries give an array of nulls a buffer that it does not use. */
    const bool may_have_more =
        field->layout == FARO_LAYOUT_VIEW || field->layout == FARO_LAYOUT_NULL;
    if (array->n_buffers < count || (array->n_buffers > count && !may_have_more) ||
        (array->n_buffers > 0 && array->buffers == NULL)) {
        return false;
    }
    if (array->length == 0 || count == 0) {
        return true;
    }
    const bool has_validity = faro_field_has_validity(field);
    if (array->buffers[0] == NULL && (!has_validity || array->null_count > 0)) {
        return false;
    }
    return (count < 2 || array->buffers[1] != NULL ||
            (field->layout == FARO_LAYOUT_FIXED && field->width == 0)) &&
           (field->layout != FARO_LAYOUT_VIEW || has_its_view_data(array)) &&
           (field->layout != FARO_LAYOUT_LIST_VIEW || array->buffers[2] != NULL);
}

static faro_status_t check_struct(const faro_field_t *field, const struct ArrowArray *array)
{
    if (array == NULL || (array->dictionary != NULL) != field->is_dictionary ||
        array->n_children != (int64_t)field->num_children ||
        (array->n_children > 0 && array->children == NULL) || !has_its_buffers(field, array)) {
        return faro_fail(FARO_ERR_INVALID,
                         "an array lacks the buffers, children or dictionary of its type, %s",
                         faro_field_type_name(field));
    }
    return (size_t)array->length <= FARO_MAX_ARRAY_LENGTH &&
                   (size_t)array->offset <= FARO_MAX_ARRAY_LENGTH
               ? FARO_OK
               : invalid("an array's length or offset is negative, or over 2^40");
}

static faro_status_t check_shape(const faro_field_t *field, const struct ArrowArray *array)
{
    faro_status_t status = check_struct(field, array);
    const faro_field_t *child = field + 1;
    for (size_t i = 0; i < field->num_children && status == FARO_OK; i++) {
        status = check_shape(child, array->children[i]);
        child = faro_field_sibling(child);
    }
    return status == FARO_OK && field->is_dictionary ? check_shape(child, array->dictionary)
                                                     : status;
}

static faro_status_t check_rows(const faro_field_t *field, const struct ArrowArray *array,
                                size_t first, size_t count);

static faro_status_t check_indices(const faro_field_t *field, const struct ArrowArray *array,
                                   size_t first, size_t end)
{
    const void *validity = faro_array_validity(field, array);
    const uint64_t length = (uint64_t)array->dictionary->length;
    for (size_t slot = first; slot < end; slot++) {
        if (faro_load_integer(field, array->buffers[1], slot) >= length &&
            faro_is_valid(validity, slot)) {
            return invalid("an index lies outside its dictionary");
        }
    }
    return FARO_OK;
}

static faro_status_t check_offsets(const faro_field_t *field, const struct ArrowArray *array,
                                   size_t first, size_t end)
{
    const char *offsets = array->buffers[1];
    if (!faro_kernels()->ascend(offsets + first * field->width, field->width, end - first)) {
        return invalid("offsets are negative, or do not ascend");
    }
    const size_t start = faro_load_size(offsets, field->width, first);
    const size_t stop = faro_load_size(offsets, field->width, end);
    if (field->layout == FARO_LAYOUT_LIST) {
        return check_rows(field + 1, array->children[0], start, stop - start);
    }
    const size_t last =
        faro_load_size(offsets, field->width, (size_t)(array->offset + array->length));
    return stop <= last && last <= FARO_MAX_ARRAY_LENGTH && (last == 0 || array->buffers[2] != NULL)
               ? FARO_OK
               : invalid("offsets lie outside their data");
}

/* A null view may hold anything, but seldom does: so all are tried together first. */
static faro_status_t check_views(const faro_field_t *field, const struct ArrowArray *array,
                                 size_t first, size_t end)
{
    const faro_kernels_t *kernels = faro_kernels();
    if (kernels->views_are_sound(array, first, end - first)) {
        return FARO_OK;
    }
    const void *validity = faro_array_validity(field, array);
    for (size_t slot = first; slot < end; slot++) {
        if (faro_is_valid(validity, slot) && !kernels->views_are_sound(array, slot, 1)) {
            return invalid("a view lies outside its data");
        }
    }
    return FARO_OK;
}

/* The least range that holds some rows of a child. */
typedef struct hull {
    size_t first;
    size_t end;
} hull_t;

static void widen(hull_t *hull, size_t first, size_t count)
{
    if (count > 0) {
        hull->first = hull->end > 0 ? faro_min(hull->first, first) : first;
        hull->end = faro_max(hull->end, first + count);
    }
}

static faro_status_t check_list_views(const faro_field_t *field, const struct ArrowArray *array,
                                      size_t first, size_t end)
{
    const void *validity = faro_array_validity(field, array);
    hull_t hull = {0};
    for (size_t slot = first; slot < end; slot++) {
        const size_t start = faro_load_size(array->buffers[1], field->width, slot);
        const size_t size = faro_load_size(array->buffers[2], field->width, slot);
        if (!faro_is_valid(validity, slot)) {
            continue;
        }
        if (start > FARO_MAX_ARRAY_LENGTH || size > FARO_MAX_ARRAY_LENGTH) {
            return invalid("a list view lies outside its child");
        }
        widen(&hull, start, size);
    }
    return check_rows(field + 1, array->children[0], hull.first, hull.end - hull.first);
}

static faro_status_t check_children(const faro_field_t *field, const struct ArrowArray *array,
                                    size_t first, size_t count)
{
    faro_status_t status = FARO_OK;
    const faro_field_t *child = field + 1;
    for (size_t i = 0; i < field->num_children && status == FARO_OK; i++) {
        status = check_rows(child, array->children[i], first, count);
        child = faro_field_sibling(child);
    }
    return status;
}

static faro_status_t check_union(const faro_field_t *field, const struct ArrowArray *array,
                                 size_t first, size_t end)
{
    const uint8_t *type_ids = array->buffers[0];
    const bool is_dense = field->layout == FARO_LAYOUT_DENSE_UNION;
    hull_t hulls[FARO_NUM_TYPE_IDS] = {{0}};
    for (size_t slot = first; slot < end; slot++) {
        if (type_ids[slot] >= FARO_NUM_TYPE_IDS ||
            field->child_of_type_id[type_ids[slot]] == FARO_NO_CHILD) {
            return invalid("a union has a type id that its type lacks");
        }
        const size_t row = is_dense ? faro_load_size(array->buffers[1], sizeof(int32_t), slot) : 0;
        if (row > FARO_MAX_ARRAY_LENGTH) {
            return invalid("a union has a negative offset");
        }
        widen(&hulls[field->child_of_type_id[type_ids[slot]]], row, 1);
    }
    if (!is_dense) {
        return check_children(field, array, first, end - first);
    }
    faro_status_t status = FARO_OK;
    const faro_field_t *child = field + 1;
    for (size_t i = 0; i < field->num_children && status == FARO_OK; i++) {
        status =
            check_rows(child, array->children[i], hulls[i].first, hulls[i].end - hulls[i].first);
        child = faro_field_sibling(child);
    }
    return status;
}

/* A binary search is monotonic in what it seeks even over ends that do not ascend, so every slot of
 * the range is found among the runs that are checked here. */
static faro_status_t check_runs(const faro_field_t *field, const struct ArrowArray *array,
                                size_t first, size_t end)
{
    const size_t num_runs = (size_t)array->children[0]->length;
    const size_t first_run = faro_array_find_run(field, array, first);
    const size_t last_run = faro_array_find_run(field, array, end - 1);
    if (last_run >= num_runs || array->children[0]->null_count > 0) {
        return invalid("run ends are null, or stop short of the array's end");
    }
    /* Of an array that is read to its end, the runs beyond it are checked too. */
    const size_t stop = end == (size_t)(array->offset + array->length) ? num_runs : last_run + 1;
    size_t previous = first;
    for (size_t run = first_run; run < stop; run++) {
        const size_t run_end = faro_array_run_end(field, array, run);
        if (run_end <= previous || run_end > INT64_MAX) {
            return invalid("run ends do not ascend");
        }
        previous = run_end;
    }
    return check_rows(field + 2, array->children[1], first_run, last_run + 1 - first_run);
}

static faro_status_t check_rows(const faro_field_t *field, const struct ArrowArray *array,
                                size_t first, size_t count)
{
    if (first > (size_t)array->length || count > (size_t)array->length - first) {
        return invalid("an array is shorter than its parent needs");
    }
    if (count == 0) {
        return FARO_OK;
    }
    first += (size_t)array->offset;
    const size_t end = first + count;
    switch (field->layout) {
    case FARO_LAYOUT_NULL:
    case FARO_LAYOUT_BITS:
        break;
    case FARO_LAYOUT_FIXED:
        return field->is_dictionary ? check_indices(field, array, first, end) : FARO_OK;
    case FARO_LAYOUT_BINARY:
    case FARO_LAYOUT_LIST:
        return check_offsets(field, array, first, end);
    case FARO_LAYOUT_VIEW:
        return check_views(field, array, first, end);
    case FARO_LAYOUT_LIST_VIEW:
        return check_list_views(field, array, first, end);
    case FARO_LAYOUT_FIXED_LIST:
        return field->width <= FARO_MAX_ARRAY_LENGTH / end
                   ? check_children(field, array, first * field->width, count * field->width)
                   : invalid("an array is shorter than its parent needs");
    case FARO_LAYOUT_STRUCT:
        return check_children(field, array, first, count);
    case FARO_LAYOUT_SPARSE_UNION:
    case FARO_LAYOUT_DENSE_UNION:
        return check_union(field, array, first, end);
    case FARO_LAYOUT_RUN_END:
        return check_runs(field, array, first, end);
    }
    return FARO_OK;
}

faro_status_t faro_batch_check_shape(const faro_schema_t *schema, const struct ArrowArray *batch)
{
    const faro_field_t *root = schema->fields;
    if (batch->n_children != (int64_t)root->num_children) {
        return faro_fail(FARO_ERR_INVALID, "a batch has %lld columns, but the schema has %zu",
                         (long long)batch->n_children, root->num_children);
    }
    faro_status_t status = check_struct(root, batch);
    if (status != FARO_OK) {
        return status;
    }
    const void *validity = faro_array_validity(root, batch);
    for (int64_t row = 0; validity != NULL && row < batch->length; row++) {
        if (!faro_bit(validity, (size_t)(batch->offset + row))) {
            return invalid("a row of a batch is null as a whole, which a table cannot hold");
        }
    }
    const faro_field_t *column = root + 1;
    for (size_t i = 0; i < root->num_children; i++, column = faro_field_sibling(column)) {
        status = check_shape(column, batch->children[i]);
        if (status != FARO_OK) {
            return faro_fail_while(status, "column \"%s\"", column->name);
        }
    }
    return FARO_OK;
}

faro_status_t faro_array_check(const faro_schema_t *schema, const faro_field_t *field,
                               const struct ArrowArray *array, faro_rows_t range)
{
    if (field != schema->fields) {
        const faro_status_t status = check_rows(field, array, range.first, range.count);
        return status == FARO_OK ? FARO_OK
                                 : faro_fail_while(status, "column \"%s\"",
                                                   faro_schema_column_of(schema, field)->name);
    }
    faro_status_t status = FARO_OK;
    const faro_field_t *column = field + 1;
    for (size_t i = 0; i < field->num_children && status == FARO_OK; i++) {
        status =
            faro_array_check(schema, column, array->children[i], faro_array_slots(array, range));
        column = faro_field_sibling(column);
    }
    return status;
}

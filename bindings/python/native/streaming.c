/* What only a streaming shuffle needs: comparing schemas, flushing, and taking what has arrived. */
#include "binding.h"

static const char *name_of(const struct ArrowSchema *schema)
{
    return schema->name != NULL ? schema->name : "";
}

/* Whether an array of one type can be read as the other. Names matter only in a struct. */
static bool have_same_type(const struct ArrowSchema *one, const struct ArrowSchema *other)
{
    if (one == NULL || other == NULL) {
        return one == other;
    }
    if (strcmp(one->format, other->format) != 0 || one->n_children != other->n_children) {
        return false;
    }
    const bool is_struct = strcmp(one->format, "+s") == 0;
    for (int64_t i = 0; i < one->n_children; i++) {
        if ((is_struct && strcmp(name_of(one->children[i]), name_of(other->children[i])) != 0) ||
            !have_same_type(one->children[i], other->children[i])) {
            return false;
        }
    }
    return have_same_type(one->dictionary, other->dictionary);
}

static faro_status_t compare_columns(const struct ArrowSchema *expected,
                                     const struct ArrowSchema *given)
{
    for (int64_t i = 0; i < expected->n_children && i < given->n_children; i++) {
        const struct ArrowSchema *column = expected->children[i];
        if (strcmp(name_of(column), name_of(given->children[i])) != 0 ||
            !have_same_type(column, given->children[i])) {
            return faro_fail(FARO_ERR_MISMATCH,
                             "the data has another name or type where the stream's schema has the "
                             "column \"%s\"",
                             name_of(column));
        }
    }
    if (strcmp(expected->format, given->format) != 0 || expected->n_children != given->n_children) {
        return faro_fail(FARO_ERR_MISMATCH,
                         "the data must be a table of %lld columns, as the "
                         "stream's schema is",
                         (long long)expected->n_children);
    }
    return FARO_OK;
}

static PyObject *check_schema(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *expected_capsule, *given_capsule;
    if (!PyArg_ParseTuple(args, "OO", &expected_capsule, &given_capsule)) {
        return NULL;
    }
    const struct ArrowSchema *expected = PyCapsule_GetPointer(expected_capsule, SCHEMA_CAPSULE);
    const struct ArrowSchema *given = PyCapsule_GetPointer(given_capsule, SCHEMA_CAPSULE);
    return expected == NULL || given == NULL ? NULL
                                             : none_or_raise(compare_columns(expected, given));
}

static faro_status_t flush(faro_table_shuffler_t *shuffler)
{
    faro_table_writer_t *writer;
    const faro_status_t status = faro_table_shuffler_thread_writer(shuffler, &writer);
    return status == FARO_OK ? faro_table_writer_flush(writer) : status;
}

static PyObject *table_flush(PyObject *module, PyObject *capsule)
{
    (void)module;
    table_t *table;
    if (!convert_table(capsule, (void *)&table)) {
        return NULL;
    }
    faro_status_t status;
    CALL_GUARDED(status, table->resource.guard, flush(table->shuffler));
    return none_or_raise(status);
}

static PyObject *table_take(PyObject *module, PyObject *args)
{
    (void)module;
    table_t *table;
    int timeout_ms;
    if (!PyArg_ParseTuple(args, "O&i", convert_table, &table, &timeout_ms)) {
        return NULL;
    }
    uint32_t partition = 0;
    int source = 0;
    struct ArrowArray batch = {0};
    faro_status_t status;
    CALL_GUARDED(
        status, table->resource.guard,
        faro_table_shuffler_take(table->shuffler, timeout_ms, &partition, &source, &batch));
    if (status == FARO_END || status == FARO_ERR_TIMEOUT) {
        return PyBool_FromLong(status == FARO_END);
    }
    if (status != FARO_OK) {
        return raise_status(status);
    }
    const long long rows = batch.length;
    return Py_BuildValue("IiLN", partition, source, rows, capsule_from_array(&batch));
}

PyMethodDef streaming_functions[] = {{"check_schema", check_schema, METH_VARARGS, NULL},
                                     {"table_flush", table_flush, METH_O, NULL},
                                     {"table_take", table_take, METH_VARARGS, NULL},
                                     {0}};

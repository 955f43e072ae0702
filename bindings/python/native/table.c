/* The life of a table shuffler. Its batches come through input.c, and leave through part.c. */
#include "binding.h"

#include <stdlib.h>

static void close_table(resource_t *resource)
{
    /* The outcome has been reported, or nobody wants it. */
    (void)faro_table_shuffler_destroy(((table_t *)resource)->shuffler);
}

static void destroy_capsule(PyObject *capsule)
{
    table_t *table = PyCapsule_GetPointer(capsule, TABLE_CAPSULE);
    WITHOUT_GIL(resource_release(&table->resource));
}

int convert_table(PyObject *capsule, void *table)
{
    *(table_t **)table = PyCapsule_GetPointer(capsule, TABLE_CAPSULE);
    return *(table_t **)table != NULL;
}

/* None stands for no schema. */
static int convert_schema(PyObject *capsule, void *schema)
{
    *(struct ArrowSchema **)schema =
        capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, SCHEMA_CAPSULE);
    return PyErr_Occurred() == NULL;
}

static faro_table_options_t make_options(strings_t keys, int rule)
{
    return (faro_table_options_t){.struct_size = sizeof(faro_table_options_t),
                                  .keys = keys.items,
                                  .num_keys = keys.count,
                                  .rule = (faro_table_rule_t)rule};
}

static faro_status_t create_table(guard_t *guard, uint32_t id, uint32_t partitions,
                                  const struct ArrowSchema *schema,
                                  const faro_table_options_t *options, table_t **result)
{
    faro_table_shuffler_t *shuffler;
    const faro_status_t status = faro_table_shuffler_create(guard_context(guard), id, partitions,
                                                            schema, options, &shuffler);
    if (status != FARO_OK) {
        return status;
    }
    table_t *table = malloc(sizeof *table);
    if (table == NULL) {
        (void)faro_table_shuffler_destroy(shuffler); /* which tells the other ranks */
        return faro_fail_no_memory("a table shuffler");
    }
    table->shuffler = shuffler;
    resource_register(guard, &table->resource, close_table);
    *result = table;
    return FARO_OK;
}

static PyObject *table_create(PyObject *module, PyObject *args)
{
    (void)module;
    guard_t *guard;
    unsigned id, partitions;
    const struct ArrowSchema *schema;
    PyObject *keys;
    int rule, is_broadcast, is_streaming;
    strings_t names;
    if (!PyArg_ParseTuple(args, "O&IIO&Oipp", convert_context, &guard, &id, &partitions,
                          convert_schema, &schema, &keys, &rule, &is_broadcast, &is_streaming) ||
        !strings_from_tuple(keys, &names)) {
        return NULL;
    }
    faro_table_options_t options = make_options(names, rule);
    options.owner = is_broadcast ? faro_owner_all : NULL;
    options.streaming = is_streaming;

    table_t *table = NULL;
    faro_status_t status;
    CALL_GUARDED(status, guard, create_table(guard, id, partitions, schema, &options, &table));
    PyMem_Free((void *)names.items);
    if (status != FARO_OK) {
        return raise_status(status);
    }
    PyObject *capsule = PyCapsule_New(table, TABLE_CAPSULE, destroy_capsule);
    if (capsule == NULL) {
        WITHOUT_GIL(resource_release(&table->resource));
    }
    return capsule;
}

static PyObject *table_insert_finished(PyObject *module, PyObject *capsule)
{
    (void)module;
    table_t *table;
    if (!convert_table(capsule, (void *)&table)) {
        return NULL;
    }
    faro_status_t status;
    CALL_GUARDED(status, table->resource.guard,
                 faro_table_shuffler_insert_finished(table->shuffler));
    return none_or_raise(status);
}

static faro_status_t try_to_finish(void *shuffler)
{
    return faro_table_shuffler_wait(shuffler, SIGNAL_INTERVAL_MS);
}

static PyObject *table_wait(PyObject *module, PyObject *capsule)
{
    (void)module;
    table_t *table;
    if (!convert_table(capsule, (void *)&table) ||
        wait_interruptibly(table->resource.guard, try_to_finish, table->shuffler) != FARO_OK) {
        return NULL;
    }
    return Py_NewRef(Py_None);
}

static PyObject *table_local_partitions(PyObject *module, PyObject *capsule)
{
    (void)module;
    table_t *table;
    if (!convert_table(capsule, (void *)&table)) {
        return NULL;
    }
    const faro_status_t status = guard_enter(table->resource.guard);
    if (status != FARO_OK) {
        return raise_status(status);
    }
    const uint32_t *numbers;
    const size_t count = faro_table_shuffler_local_partitions(table->shuffler, &numbers);
    PyObject *bytes =
        PyBytes_FromStringAndSize((const char *)numbers, (Py_ssize_t)(count * sizeof *numbers));
    guard_leave(table->resource.guard);
    return bytes;
}

static PyObject *table_schema(PyObject *module, PyObject *capsule)
{
    (void)module;
    table_t *table;
    if (!convert_table(capsule, (void *)&table)) {
        return NULL;
    }
    struct ArrowSchema schema;
    faro_status_t status;
    CALL_GUARDED(status, table->resource.guard,
                 faro_table_shuffler_schema(table->shuffler, &schema));
    return status != FARO_OK ? raise_status(status) : capsule_from_schema(&schema);
}

static PyObject *table_sizes(PyObject *module, PyObject *args)
{
    (void)module;
    table_t *table;
    unsigned partitions;
    if (!PyArg_ParseTuple(args, "O&I", convert_table, &table, &partitions)) {
        return NULL;
    }
    uint64_t *sizes = PyMem_Calloc(partitions, 2 * sizeof *sizes);
    if (sizes == NULL) {
        return PyErr_NoMemory();
    }
    faro_status_t status;
    CALL_GUARDED(status, table->resource.guard,
                 faro_table_shuffler_partition_sizes(table->shuffler, sizes, sizes + partitions));
    const Py_ssize_t length = (Py_ssize_t)(2 * sizeof *sizes * partitions);
    PyObject *bytes = status != FARO_OK ? raise_status(status)
                                        : PyBytes_FromStringAndSize((const char *)sizes, length);
    PyMem_Free(sizes);
    return bytes;
}

static PyObject *table_shutdown(PyObject *module, PyObject *args)
{
    (void)module;
    table_t *table;
    const char *reason;
    if (!PyArg_ParseTuple(args, "O&y", convert_table, &table, &reason)) {
        return NULL;
    }
    faro_status_t status;
    CALL_GUARDED(status, table->resource.guard,
                 faro_table_shuffler_shutdown(table->shuffler, reason));
    return none_or_raise(status);
}

/* Fails a table's shuffle before this rank has a schema or keys for it. Only the shuffle of the
 * rows is joined, so the other ranks find nothing to disagree with, and report the reason. */
static faro_status_t refuse(faro_context_t *ctx, uint32_t id, uint32_t partitions,
                            const faro_shuffler_options_t *options, const char *reason)
{
    faro_shuffler_t *rows;
    const faro_status_t status = faro_shuffler_create(ctx, id, partitions, options, &rows);
    if (status != FARO_OK) {
        return status;
    }
    (void)faro_shuffler_shutdown(rows, reason); /* else the destruction fails the shuffle */
    return faro_shuffler_destroy(rows);
}

static PyObject *table_refuse(PyObject *module, PyObject *args)
{
    (void)module;
    guard_t *guard;
    unsigned id, partitions;
    int is_broadcast;
    const char *reason;
    if (!PyArg_ParseTuple(args, "O&IIpy", convert_context, &guard, &id, &partitions, &is_broadcast,
                          &reason)) {
        return NULL;
    }
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.owner = is_broadcast ? faro_owner_all : NULL;
    faro_status_t status;
    CALL_GUARDED(status, guard, refuse(guard_context(guard), id, partitions, &options, reason));
    return none_or_raise(status);
}

static PyObject *partition_rows(const struct ArrowSchema *schema, const struct ArrowArray *batch,
                                const faro_table_options_t *options, uint32_t partitions)
{
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, batch->length * (Py_ssize_t)sizeof(uint32_t));
    if (bytes == NULL) {
        return NULL;
    }
    void *numbers = PyBytes_AsString(bytes);
    faro_status_t status;
    WITHOUT_GIL(status = faro_table_partition(schema, batch, options, partitions, numbers));
    if (status != FARO_OK) {
        Py_DECREF(bytes);
        return raise_status(status);
    }
    return bytes;
}

static PyObject *table_partition(PyObject *module, PyObject *args)
{
    (void)module;
    const struct ArrowSchema *schema;
    PyObject *array, *keys;
    int rule;
    unsigned partitions;
    if (!PyArg_ParseTuple(args, "O&OOiI", convert_schema, &schema, &array, &keys, &rule,
                          &partitions)) {
        return NULL;
    }
    const struct ArrowArray *batch = PyCapsule_GetPointer(array, ARRAY_CAPSULE);
    strings_t names;
    if (batch == NULL || !strings_from_tuple(keys, &names)) {
        return NULL;
    }
    faro_table_options_t options = make_options(names, rule);
    PyObject *bytes = partition_rows(schema, batch, &options, partitions);
    PyMem_Free((void *)names.items);
    return bytes;
}

PyMethodDef table_functions[] = {{"table_create", table_create, METH_VARARGS, NULL},
                                 {"table_insert_finished", table_insert_finished, METH_O, NULL},
                                 {"table_wait", table_wait, METH_O, NULL},
                                 {"table_local_partitions", table_local_partitions, METH_O, NULL},
                                 {"table_schema", table_schema, METH_O, NULL},
                                 {"table_sizes", table_sizes, METH_VARARGS, NULL},
                                 {"table_shutdown", table_shutdown, METH_VARARGS, NULL},
                                 {"table_refuse", table_refuse, METH_VARARGS, NULL},
                                 {"table_partition", table_partition, METH_VARARGS, NULL},
                                 {0}};

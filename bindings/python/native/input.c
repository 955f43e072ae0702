/* Reading the program's stream into a table shuffler. The stream may run any Python code, so it is
 * called outside the guard. */
#include "binding.h"

#include <time.h>

static PyObject *raise_stream_error(struct ArrowArrayStream *stream, int error)
{
    const char *text = stream->get_last_error(stream);
    char buffer[128];
    return raise_input_error(text != NULL ? text : strerror_r(error, buffer, sizeof buffer));
}

static PyObject *stream_schema(PyObject *module, PyObject *capsule)
{
    (void)module;
    struct ArrowArrayStream *stream;
    if (!convert_stream(capsule, (void *)&stream)) {
        return NULL;
    }
    struct ArrowSchema schema;
    int error;
    WITHOUT_GIL(error = stream->get_schema(stream, &schema));
    return error != 0 ? raise_stream_error(stream, error) : capsule_from_schema(&schema);
}

static int64_t now_ms(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC_COARSE, &now); /* Linux always has this clock */
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Inserts batches until it is time to look for signals. Taking the GIL for each small batch would
 * be slow beside a busy thread. Returns FARO_END at the stream's end, or after its `error`. */
static faro_status_t insert_for_a_while(table_t *table, struct ArrowArrayStream *stream, int *error)
{
    const int64_t end = now_ms() + SIGNAL_INTERVAL_MS;
    do {
        struct ArrowArray batch;
        *error = stream->get_next(stream, &batch);
        if (*error != 0 || batch.release == NULL) {
            return FARO_END;
        }
        faro_status_t status = guard_enter(table->resource.guard);
        if (status != FARO_OK) {
            batch.release(&batch);
            return status;
        }
        status = faro_table_shuffler_insert(table->shuffler, &batch);
        guard_leave(table->resource.guard);
        if (status != FARO_OK) {
            return status;
        }
    } while (now_ms() < end);
    return FARO_OK;
}

static PyObject *table_insert(PyObject *module, PyObject *args)
{
    (void)module;
    table_t *table;
    struct ArrowArrayStream *stream;
    if (!PyArg_ParseTuple(args, "O&O&", convert_table, &table, convert_stream, &stream)) {
        return NULL;
    }
    faro_status_t status;
    int error;
    do {
        if (PyErr_CheckSignals() != 0) {
            return NULL;
        }
        WITHOUT_GIL(status = insert_for_a_while(table, stream, &error));
    } while (status == FARO_OK);
    return error != 0 ? raise_stream_error(stream, error) : none_or_raise(status);
}

PyMethodDef input_functions[] = {{"stream_schema", stream_schema, METH_O, NULL},
                                 {"table_insert", table_insert, METH_VARARGS, NULL},
                                 {0}};

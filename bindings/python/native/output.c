/*
 * A partition as a stream for another library, which may read or release it on any thread, and
 * after the context is closed. The partition is taken only by the first read, since some libraries
 * ask for one stream to see the schema, and for another to read.
 */
#include "binding.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct output {
    resource_t resource;
    table_t *table;
    uint32_t partition;
    /* The library's stream, from the first read on. */
    struct ArrowArrayStream source;
    char message[1024];
} output_t;

static void close_output(resource_t *resource)
{
    output_t *output = (output_t *)resource;
    if (output->source.release != NULL) {
        output->source.release(&output->source);
    }
    resource_release(&output->table->resource);
}

static faro_status_t fail_as_taken(uint32_t partition)
{
    return faro_fail(FARO_ERR_STATE, "partition %u has been read already; a part is read once",
                     partition);
}

/* Turns a status into the error number of Arrow's interface. */
static int report(output_t *output, faro_status_t status)
{
    if (status == FARO_OK) {
        return 0;
    }
    (void)snprintf(output->message, sizeof output->message, "%s", faro_error_message());
    return EIO;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema)
{
    output_t *output = stream->private_data;
    faro_status_t status = guard_enter(output->resource.guard);
    if (status == FARO_OK) {
        status = faro_table_shuffler_schema(output->table->shuffler, schema);
        guard_leave(output->resource.guard);
    }
    return report(output, status);
}

static faro_status_t read_batch(output_t *output, struct ArrowArray *batch)
{
    struct ArrowArrayStream *source = &output->source;
    if (source->release == NULL) {
        if (atomic_exchange(&output->table->is_taken[output->partition], true)) {
            return fail_as_taken(output->partition);
        }
        const faro_status_t status =
            faro_table_shuffler_extract(output->table->shuffler, output->partition, source);
        if (status != FARO_OK) {
            return status;
        }
    }
    if (source->get_next(source, batch) != 0) {
        return faro_fail(FARO_ERR_SYSTEM, "%s", source->get_last_error(source));
    }
    return FARO_OK;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *batch)
{
    output_t *output = stream->private_data;
    faro_status_t status = guard_enter(output->resource.guard);
    if (status == FARO_OK) {
        status = read_batch(output, batch);
        guard_leave(output->resource.guard);
    }
    return report(output, status);
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    return ((const output_t *)stream->private_data)->message;
}

static void release(struct ArrowArrayStream *stream)
{
    resource_release(&((output_t *)stream->private_data)->resource);
    stream->release = NULL;
}

static faro_status_t open_output(table_t *table, uint32_t partition,
                                 struct ArrowArrayStream *stream)
{
    if (table->is_taken[partition]) {
        return fail_as_taken(partition);
    }
    output_t *output = calloc(1, sizeof *output);
    if (output == NULL) {
        return faro_fail_no_memory("a stream");
    }
    resource_retain(&table->resource);
    output->table = table;
    output->partition = partition;
    resource_register(table->resource.guard, &output->resource, close_output);
    *stream = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release, output};
    return FARO_OK;
}

static PyObject *table_stream(PyObject *module, PyObject *args)
{
    (void)module;
    table_t *table;
    unsigned partition;
    if (!PyArg_ParseTuple(args, "O&I", convert_table, &table, &partition)) {
        return NULL;
    }
    struct ArrowArrayStream stream;
    faro_status_t status;
    CALL_GUARDED(status, table->resource.guard, open_output(table, partition, &stream));
    return status != FARO_OK ? raise_status(status) : capsule_from_stream(&stream);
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

PyMethodDef output_functions[] = {{"table_stream", table_stream, METH_VARARGS, NULL},
                                  {"table_schema", table_schema, METH_O, NULL},
                                  {0}};

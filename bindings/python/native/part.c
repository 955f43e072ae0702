/*
 * A partition that has been extracted, and its streams for other libraries. Those may be read or
 * released on any thread, and after the context is closed. The first stream to read takes the rows,
 * since some libraries ask for one stream to see the schema, and for another to read.
 */
#include "binding.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define PART_CAPSULE "faro.part"

typedef struct part {
    resource_t resource;
    struct ArrowArrayStream source;
    atomic_bool is_taken;
} part_t;

typedef struct stream {
    part_t *part;
    bool has_taken;
    char message[1024];
} stream_t;

static void close_part(resource_t *resource)
{
    struct ArrowArrayStream *source = &((part_t *)resource)->source;
    source->release(source);
}

static faro_status_t fail_as_taken(void)
{
    return faro_fail(FARO_ERR_STATE, "the part has been read already; a part is read once");
}

/* Gets the schema or the next batch, whichever is not NULL. */
static faro_status_t read_source(part_t *part, struct ArrowSchema *schema, struct ArrowArray *batch)
{
    guard_t *guard = part->resource.guard;
    const bool needs_guard = !guard_is_finalized(guard);
    faro_status_t status = needs_guard ? guard_enter(guard) : FARO_OK;
    if (status != FARO_OK) {
        return status;
    }
    struct ArrowArrayStream *source = &part->source;
    if ((schema != NULL ? source->get_schema(source, schema) : source->get_next(source, batch)) !=
        0) {
        status = faro_fail(FARO_ERR_SYSTEM, "%s", source->get_last_error(source));
    }
    if (needs_guard) {
        guard_leave(guard);
    }
    return status;
}

/* Turns a status into the error number of Arrow's interface. */
static int report(stream_t *stream, faro_status_t status)
{
    if (status == FARO_OK) {
        return 0;
    }
    (void)snprintf(stream->message, sizeof stream->message, "%s", faro_error_message());
    return EIO;
}

static int get_schema(struct ArrowArrayStream *exported, struct ArrowSchema *schema)
{
    stream_t *stream = exported->private_data;
    return report(stream, read_source(stream->part, schema, NULL));
}

static int get_next(struct ArrowArrayStream *exported, struct ArrowArray *batch)
{
    stream_t *stream = exported->private_data;
    stream->has_taken = stream->has_taken || !atomic_exchange(&stream->part->is_taken, true);
    return report(stream,
                  stream->has_taken ? read_source(stream->part, NULL, batch) : fail_as_taken());
}

static const char *get_last_error(struct ArrowArrayStream *exported)
{
    return ((const stream_t *)exported->private_data)->message;
}

static void release(struct ArrowArrayStream *exported)
{
    stream_t *stream = exported->private_data;
    resource_release(&stream->part->resource);
    free(stream);
    exported->release = NULL;
}

static faro_status_t extract(table_t *table, uint32_t partition, part_t **result)
{
    part_t *part = calloc(1, sizeof *part);
    if (part == NULL) {
        return faro_fail_no_memory("a part");
    }
    const faro_status_t status =
        faro_table_shuffler_extract(table->shuffler, partition, &part->source);
    if (status != FARO_OK) {
        free(part);
        return status;
    }
    resource_register(table->resource.guard, &part->resource, close_part);
    part->resource.outlives_context = true;
    *result = part;
    return FARO_OK;
}

static void destroy_capsule(PyObject *capsule)
{
    part_t *part = PyCapsule_GetPointer(capsule, PART_CAPSULE);
    WITHOUT_GIL(resource_release(&part->resource));
}

static PyObject *table_extract(PyObject *module, PyObject *args)
{
    (void)module;
    table_t *table;
    unsigned partition;
    if (!PyArg_ParseTuple(args, "O&I", convert_table, &table, &partition)) {
        return NULL;
    }
    part_t *part = NULL;
    faro_status_t status;
    CALL_GUARDED(status, table->resource.guard, extract(table, partition, &part));
    if (status != FARO_OK) {
        return raise_status(status);
    }
    PyObject *capsule = PyCapsule_New(part, PART_CAPSULE, destroy_capsule);
    if (capsule == NULL) {
        WITHOUT_GIL(resource_release(&part->resource));
    }
    return capsule;
}

static PyObject *part_stream(PyObject *module, PyObject *capsule)
{
    (void)module;
    part_t *part = PyCapsule_GetPointer(capsule, PART_CAPSULE);
    if (part == NULL) {
        return NULL;
    }
    if (part->is_taken) {
        return raise_status(fail_as_taken());
    }
    stream_t *stream = calloc(1, sizeof *stream);
    if (stream == NULL) {
        return PyErr_NoMemory();
    }
    resource_retain(&part->resource);
    stream->part = part;
    struct ArrowArrayStream exported = {get_schema, get_next, get_last_error, release, stream};
    return capsule_from_stream(&exported);
}

static PyObject *part_schema(PyObject *module, PyObject *capsule)
{
    (void)module;
    part_t *part = PyCapsule_GetPointer(capsule, PART_CAPSULE);
    if (part == NULL) {
        return NULL;
    }
    struct ArrowSchema schema;
    faro_status_t status;
    WITHOUT_GIL(status = read_source(part, &schema, NULL));
    return status != FARO_OK ? raise_status(status) : capsule_from_schema(&schema);
}

PyMethodDef part_functions[] = {{"table_extract", table_extract, METH_VARARGS, NULL},
                                {"part_stream", part_stream, METH_O, NULL},
                                {"part_schema", part_schema, METH_O, NULL},
                                {0}};

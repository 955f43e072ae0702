/*
 * An allgather of bytes, which is also the barrier. It is a shuffle, so unlike the engine's
 * collectives it can be interrupted, and it fails when a rank leaves the job instead of coming.
 */
#include "binding.h"

#include <faro/faro.h>

#include <stdlib.h>

/* Tables take the ids from 1. A message of this size fits the least memory limit. */
enum { ALLGATHER_ID = 0, MESSAGE_SIZE = 8192 };

typedef struct allgather {
    resource_t resource;
    faro_shuffler_t *shuffler;
    faro_reader_t *reader;
} allgather_t;

static void close_allgather(resource_t *resource)
{
    allgather_t *allgather = (allgather_t *)resource;
    faro_reader_close(allgather->reader);
    (void)faro_shuffler_destroy(allgather->shuffler); /* its outcome is known already */
}

static faro_status_t send_to_all(faro_context_t *ctx, const char *data, size_t size,
                                 allgather_t *allgather)
{
    const uint32_t ranks = (uint32_t)faro_size(ctx);
    faro_status_t status =
        faro_shuffler_create(ctx, ALLGATHER_ID, ranks, NULL, &allgather->shuffler);
    if (status != FARO_OK) {
        return status;
    }
    for (size_t offset = 0; offset < size; offset += MESSAGE_SIZE) {
        const size_t length = size - offset < MESSAGE_SIZE ? size - offset : MESSAGE_SIZE;
        for (uint32_t rank = 0; rank < ranks; rank++) {
            status =
                faro_shuffler_insert(allgather->shuffler, rank, NULL, 0, data + offset, length);
            if (status != FARO_OK) {
                return status;
            }
        }
    }
    return faro_shuffler_insert_finished(allgather->shuffler);
}

static faro_status_t try_to_finish(void *arg)
{
    allgather_t *allgather = arg;
    const faro_status_t status = faro_shuffler_wait(allgather->shuffler, SIGNAL_INTERVAL_MS);
    if (status != FARO_OK) {
        return status;
    }
    const int rank = faro_rank(guard_context(allgather->resource.guard));
    return faro_shuffler_extract(allgather->shuffler, (uint32_t)rank, &allgather->reader);
}

/* Appends (source, bytes) for each message. It runs inside the guard. */
static bool append_messages(faro_reader_t *reader, PyObject *list)
{
    for (;;) {
        faro_message_t message;
        faro_status_t status;
        WITHOUT_GIL(status = faro_reader_next(reader, &message));
        if (status == FARO_END) {
            return true;
        }
        PyObject *item = status != FARO_OK ? raise_status(status)
                                           : Py_BuildValue("iy#", message.source, message.payload,
                                                           (Py_ssize_t)message.payload_size);
        const bool is_appended = item != NULL && PyList_Append(list, item) == 0;
        Py_XDECREF(item);
        if (!is_appended) {
            return false;
        }
    }
}

static PyObject *receive_from_all(allgather_t *allgather)
{
    guard_t *guard = allgather->resource.guard;
    if (wait_interruptibly(guard, try_to_finish, allgather) != FARO_OK) {
        return NULL;
    }
    const faro_status_t status = guard_enter(guard);
    if (status != FARO_OK) {
        return raise_status(status);
    }
    PyObject *list = PyList_New(0);
    if (list != NULL && !append_messages(allgather->reader, list)) {
        Py_CLEAR(list);
    }
    guard_leave(guard);
    return list;
}

static PyObject *allgather_bytes(PyObject *module, PyObject *args)
{
    (void)module;
    guard_t *guard;
    const char *data;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O&y#", convert_context, &guard, &data, &size)) {
        return NULL;
    }
    faro_status_t status = guard_enter(guard);
    if (status != FARO_OK) {
        return raise_status(status);
    }
    allgather_t *allgather = calloc(1, sizeof *allgather);
    if (allgather == NULL) {
        guard_leave(guard);
        return PyErr_NoMemory();
    }
    resource_register(guard, &allgather->resource, close_allgather);
    WITHOUT_GIL(status = send_to_all(guard_context(guard), data, (size_t)size, allgather));
    guard_leave(guard);

    PyObject *list = status == FARO_OK ? receive_from_all(allgather) : raise_status(status);
    WITHOUT_GIL(resource_release(&allgather->resource));
    return list;
}

PyMethodDef allgather_functions[] = {{"allgather", allgather_bytes, METH_VARARGS, NULL}, {0}};

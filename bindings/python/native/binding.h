/*
 * The extension module faro._native, which the package's classes wrap. It uses only Python's stable
 * ABI. Faro's objects travel as capsules, and every call that can take time releases the GIL.
 */
#ifndef FARO_PYTHON_BINDING_H
#define FARO_PYTHON_BINDING_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030A0000
#include <Python.h>

#include "guard.h"

#include <faro/table.h>

/* A wait goes on for this long between two looks for signals. */
enum { SIGNAL_INTERVAL_MS = 50 };

/* The names of the capsules. Arrow's PyCapsule interface fixes the first three. */
#define ARRAY_CAPSULE "arrow_array"
#define SCHEMA_CAPSULE "arrow_schema"
#define STREAM_CAPSULE "arrow_array_stream"
#define CONTEXT_CAPSULE "faro.context"
#define TABLE_CAPSULE "faro.table"

/* Each file's functions, as _native.pyi declares them. */
extern PyMethodDef allgather_functions[], context_functions[], folder_functions[],
    input_functions[], part_functions[], streaming_functions[], table_functions[],
    ticket_functions[];

/* Raises the faro.Error for a status, with this thread's message. Both return NULL. */
PyObject *raise_status(faro_status_t status);
PyObject *raise_input_error(const char *text);

/* None, or the exception for a failure. */
PyObject *none_or_raise(faro_status_t status);

/* A tuple of bytes objects as C strings, which last as long as the tuple. */
typedef struct strings {
    const char **items;
    size_t count;
} strings_t;

/* Returns false with an exception. After a success, pass `items` to PyMem_Free. */
bool strings_from_tuple(PyObject *tuple, strings_t *strings);

/* Converters for the format "O&", to a guard_t *, a table_t * and a struct ArrowArrayStream *. */
int convert_context(PyObject *capsule, void *guard);
int convert_table(PyObject *capsule, void *table);
int convert_stream(PyObject *capsule, void *stream);

/* Moves the struct into a new capsule. On a failure it is released. */
PyObject *capsule_from_schema(struct ArrowSchema *schema);
PyObject *capsule_from_array(struct ArrowArray *array);
PyObject *capsule_from_stream(struct ArrowArrayStream *stream);

/* Calls `attempt`, without the GIL and inside the guard, for as long as it gives FARO_ERR_TIMEOUT.
 * Signal handlers run in between. Returns its last status, and has raised an exception if that is
 * negative. */
faro_status_t wait_interruptibly(guard_t *guard, faro_status_t (*attempt)(void *arg), void *arg);

/* Runs the statement without the GIL. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *const saved_thread = PyEval_SaveThread();                                   \
        statement;                                                                                 \
        PyEval_RestoreThread(saved_thread);                                                        \
    } while (false)

/* Sets `status` to that of the call, which is made without the GIL and inside the guard. */
#define CALL_GUARDED(status, guard, call)                                                          \
    WITHOUT_GIL(if (((status) = guard_enter(guard)) == FARO_OK) {                                  \
        (status) = (call);                                                                         \
        guard_leave(guard);                                                                        \
    })

typedef struct table {
    resource_t resource;
    faro_table_shuffler_t *shuffler;
} table_t;

#endif

/* Joining and leaving a job. */
#include "binding.h"

#include <faro/ticket.h>

/* The layout of faro_adopt_mpi_t, which is the same with every MPI. Its header needs <mpi.h>. */
typedef struct adopted_mpi {
    size_t struct_size;
    const char *family;
    const void *comm;
} adopted_mpi_t;

static void destroy_capsule(PyObject *capsule)
{
    guard_release(PyCapsule_GetPointer(capsule, CONTEXT_CAPSULE));
}

static PyObject *capsule_from_context(faro_context_t *ctx)
{
    guard_t *guard = guard_create(ctx);
    if (guard == NULL) {
        return PyErr_NoMemory();
    }
    PyObject *capsule = PyCapsule_New(guard, CONTEXT_CAPSULE, destroy_capsule);
    if (capsule == NULL) {
        guard_release(guard);
    }
    return capsule;
}

int convert_context(PyObject *capsule, void *guard)
{
    *(guard_t **)guard = PyCapsule_GetPointer(capsule, CONTEXT_CAPSULE);
    return *(guard_t **)guard != NULL;
}

/* Leaves the handler's exception set on this thread. */
static bool has_signal_raised(void *arg)
{
    (void)arg;
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool has_raised = PyErr_Occurred() != NULL || PyErr_CheckSignals() != 0;
    PyGILState_Release(state);
    return has_raised;
}

/* `words` has each parameter's name and then its value. Returns the options' settings, for
 * PyMem_Free, or NULL with an exception. */
static faro_setting_t *make_options(PyObject *words, faro_options_t *options)
{
    strings_t strings;
    if (!strings_from_tuple(words, &strings)) {
        return NULL;
    }
    const size_t count = strings.count / 2;
    faro_setting_t *settings = PyMem_Calloc(count, sizeof *settings);
    for (size_t i = 0; settings != NULL && i < count; i++) {
        settings[i] = (faro_setting_t){strings.items[2 * i], strings.items[2 * i + 1]};
    }
    PyMem_Free((void *)strings.items);
    if (settings == NULL) {
        PyErr_NoMemory();
        return NULL;
    }
    *options = (faro_options_t){.struct_size = sizeof *options,
                                .settings = settings,
                                .num_settings = count,
                                .is_cancelled = has_signal_raised};
    return settings;
}

static PyObject *context_init(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *words;
    const char *ticket;
    int rank;
    adopted_mpi_t mpi = {.struct_size = sizeof mpi};
    PyObject *comm_address;
    faro_options_t options;
    if (!PyArg_ParseTuple(args, "OzizO", &words, &ticket, &rank, &mpi.family, &comm_address)) {
        return NULL;
    }
    mpi.comm = PyLong_AsVoidPtr(comm_address);
    faro_setting_t *settings = PyErr_Occurred() == NULL ? make_options(words, &options) : NULL;
    if (settings == NULL) {
        return NULL;
    }
    if (mpi.family != NULL) {
        options.adopt_kind = "mpi";
        options.adopt = &mpi;
    }

    faro_context_t *ctx;
    faro_status_t status;
    WITHOUT_GIL(status = ticket != NULL ? faro_init_ticket(ticket, rank, &options, &ctx)
                                        : faro_init(&options, &ctx));
    PyMem_Free(settings);
    if (status != FARO_OK) {
        return PyErr_Occurred() != NULL ? NULL : raise_status(status);
    }
    PyObject *capsule = capsule_from_context(ctx);
    if (capsule == NULL) {
        WITHOUT_GIL((void)faro_finalize(ctx)); /* the lack of memory is what is reported */
    }
    return capsule;
}

static PyObject *context_close(PyObject *module, PyObject *capsule)
{
    (void)module;
    guard_t *guard;
    if (!convert_context(capsule, (void *)&guard)) {
        return NULL;
    }
    faro_status_t status = FARO_OK;
    const bool belongs_to_a_job = PyCapsule_GetContext(capsule) != NULL;
    if (!belongs_to_a_job) {
        WITHOUT_GIL(status = guard_finalize(guard));
    }
    return none_or_raise(status);
}

/* The ranks of one call of faro_run. The GIL protects it. */
typedef struct job {
    PyObject *rank_main;
    /* Rank 0's exception, or else the first. */
    PyObject *type, *value, *traceback;
} job_t;

static faro_status_t run_rank(faro_context_t *ctx, void *arg)
{
    job_t *job = arg;
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *capsule = capsule_from_context(ctx);
    if (capsule != NULL) {
        guard_t *guard = PyCapsule_GetPointer(capsule, CONTEXT_CAPSULE);
        (void)PyCapsule_SetContext(capsule, job); /* it fails only for an invalid capsule */
        Py_XDECREF(PyObject_CallFunctionObjArgs(job->rank_main, capsule, NULL));
        WITHOUT_GIL(guard_close(guard)); /* faro_run finalizes the context */
        Py_DECREF(capsule);
    }
    if (PyErr_Occurred() != NULL && (job->type == NULL || faro_rank(ctx) == 0)) {
        const job_t earlier = *job;
        PyErr_Fetch(&job->type, &job->value, &job->traceback);
        Py_XDECREF(earlier.type);
        Py_XDECREF(earlier.value);
        Py_XDECREF(earlier.traceback);
    }
    PyErr_Clear();
    PyGILState_Release(state);
    return FARO_OK;
}

static PyObject *context_run(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *words;
    int threads;
    job_t job = {0};
    faro_options_t options;
    if (!PyArg_ParseTuple(args, "OiO", &words, &threads, &job.rank_main)) {
        return NULL;
    }
    faro_setting_t *settings = make_options(words, &options);
    if (settings == NULL) {
        return NULL;
    }
    faro_status_t status;
    WITHOUT_GIL(status = faro_run(&options, threads, run_rank, &job));
    PyMem_Free(settings);
    if (job.type != NULL) {
        PyErr_Restore(job.type, job.value, job.traceback);
    }
    return PyErr_Occurred() != NULL ? NULL : none_or_raise(status);
}

static PyObject *context_describe(PyObject *module, PyObject *capsule)
{
    (void)module;
    guard_t *guard;
    if (!convert_context(capsule, (void *)&guard)) {
        return NULL;
    }
    const faro_status_t status = guard_enter(guard);
    if (status != FARO_OK) {
        return raise_status(status);
    }
    faro_context_t *ctx = guard_context(guard);
    const size_t limit = faro_memory_limit(faro_buffer_manager(ctx), FARO_MEMORY_HOST);
    PyObject *facts = Py_BuildValue("iisK", faro_rank(ctx), faro_size(ctx), faro_components(ctx),
                                    (unsigned long long)limit);
    guard_leave(guard);
    return facts;
}

static faro_status_t change_reservation(faro_context_t *ctx, Py_ssize_t change)
{
    faro_buffer_manager_t *manager = faro_buffer_manager(ctx);
    return change >= 0 ? faro_memory_reserve(manager, FARO_MEMORY_HOST, (size_t)change)
                       : faro_memory_release(manager, FARO_MEMORY_HOST, -(size_t)change);
}

static PyObject *context_reserve(PyObject *module, PyObject *args)
{
    (void)module;
    guard_t *guard;
    Py_ssize_t change;
    if (!PyArg_ParseTuple(args, "O&n", convert_context, &guard, &change)) {
        return NULL;
    }
    faro_status_t status;
    CALL_GUARDED(status, guard, change_reservation(guard_context(guard), change));
    return none_or_raise(status);
}

PyMethodDef context_functions[] = {{"context_init", context_init, METH_VARARGS, NULL},
                                   {"context_close", context_close, METH_O, NULL},
                                   {"context_run", context_run, METH_VARARGS, NULL},
                                   {"context_describe", context_describe, METH_O, NULL},
                                   {"context_reserve", context_reserve, METH_VARARGS, NULL},
                                   {0}};

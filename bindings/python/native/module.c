/* The module itself, and what all its functions share: exceptions, strings and waiting. */
#include "binding.h"

#include <faro/version.h>

/* Calls a function of faro._errors that makes an exception, and raises that. */
static PyObject *raise_from(const char *function, faro_status_t status, const char *text)
{
    /* First, since Python code may call into Faro, and so replace the text. */
    PyObject *message = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
    if (message == NULL) {
        return NULL;
    }
    PyObject *errors = PyImport_ImportModule("faro._errors");
    PyObject *error =
        errors != NULL ? PyObject_CallMethod(errors, function, "iO", (int)status, message) : NULL;
    if (error != NULL) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    }
    Py_XDECREF(error);
    Py_XDECREF(errors);
    Py_DECREF(message);
    return NULL;
}

PyObject *raise_status(faro_status_t status)
{
    return raise_from("from_status", status, faro_error_message());
}

PyObject *raise_input_error(const char *text)
{
    return raise_from("from_input", FARO_ERR_INVALID, text);
}

PyObject *none_or_raise(faro_status_t status)
{
    return status < 0 ? raise_status(status) : Py_NewRef(Py_None);
}

bool strings_from_tuple(PyObject *tuple, strings_t *strings)
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0) {
        return false;
    }
    const char **items = (const char **)PyMem_Calloc((size_t)count, sizeof *items);
    if (items == NULL) {
        PyErr_NoMemory();
        return false;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        char *text;
        if (PyBytes_AsStringAndSize(PyTuple_GetItem(tuple, i), &text, NULL) != 0) {
            PyMem_Free((void *)items);
            return false;
        }
        items[i] = text;
    }
    *strings = (strings_t){items, (size_t)count};
    return true;
}

faro_status_t wait_interruptibly(guard_t *guard, faro_status_t (*attempt)(void *arg), void *arg)
{
    faro_status_t status;
    do {
        if (PyErr_CheckSignals() != 0) {
            return FARO_ERR_CANCELLED;
        }
        CALL_GUARDED(status, guard, attempt(arg));
    } while (status == FARO_ERR_TIMEOUT);
    if (status < 0) {
        raise_status(status);
    }
    return status;
}

static bool add_contents(PyObject *module)
{
    PyMethodDef *const lists[] = {allgather_functions, context_functions, folder_functions,
                                  input_functions,     part_functions,    streaming_functions,
                                  table_functions,     ticket_functions};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++) {
        if (PyModule_AddFunctions(module, lists[i]) != 0) {
            return false;
        }
    }
#define ADD_STATUS(name, number, text) PyModule_AddIntConstant(module, #name, number) == 0 &&
    return FARO_STATUS_LIST(ADD_STATUS) PyModule_AddIntMacro(module, FARO_TABLE_RULE_FARO) == 0 &&
           PyModule_AddIntMacro(module, FARO_TABLE_RULE_ICEBERG) == 0 &&
           PyModule_AddIntMacro(module, FARO_TABLE_RULE_COLUMN) == 0 &&
           PyModule_AddIntMacro(module, FARO_MAX_TABLE_ID) == 0 &&
           PyModule_AddStringConstant(module, "VERSION", faro_version()) == 0;
#undef ADD_STATUS
}

FARO_API PyObject *PyInit__native(void);

PyObject *PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "faro._native", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module != NULL && !add_contents(module)) {
        Py_CLEAR(module);
    }
    return module;
}

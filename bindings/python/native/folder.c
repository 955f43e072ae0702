/* The output folder, which is committed by the same code as faro_shuffle's. */
#include "binding.h"

#include "tools/folder/folder.h"

#define FOLDER_CAPSULE "faro.folder"
#define CLOSED_CAPSULE "faro.closed_folder"

static void close_capsule(PyObject *capsule)
{
    if (!PyCapsule_IsValid(capsule, FOLDER_CAPSULE)) {
        return;
    }
    faro_folder_t *folder = PyCapsule_GetPointer(capsule, FOLDER_CAPSULE);
    (void)PyCapsule_SetName(capsule, CLOSED_CAPSULE); /* it fails only for an invalid capsule */
    WITHOUT_GIL(faro_folder_close(folder));
}

static PyObject *open_folder(const faro_folder_options_t *options)
{
    faro_folder_t *folder;
    faro_status_t status;
    WITHOUT_GIL(status = faro_folder_open(options, &folder));
    if (status != FARO_OK) {
        return raise_status(status);
    }
    PyObject *capsule = PyCapsule_New(folder, FOLDER_CAPSULE, close_capsule);
    if (capsule == NULL) {
        faro_folder_close(folder);
        return NULL;
    }
    return Py_BuildValue("NyN", capsule, faro_folder_staging(folder),
                         PyBool_FromLong(faro_folder_must_sync(folder)));
}

static PyObject *folder_open(PyObject *module, PyObject *args)
{
    (void)module;
    faro_folder_options_t options = {0};
    int overwrite, sync;
    PyObject *input_tuple;
    strings_t inputs;
    if (!PyArg_ParseTuple(args, "ysIppO", &options.path, &options.extension, &options.partitions,
                          &overwrite, &sync, &input_tuple) ||
        !strings_from_tuple(input_tuple, &inputs)) {
        return NULL;
    }
    options.overwrite = overwrite;
    options.sync = sync;
    options.inputs = inputs.items;
    options.num_inputs = inputs.count;
    PyObject *result = open_folder(&options);
    PyMem_Free((void *)inputs.items);
    return result;
}

static PyObject *folder_commit(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *capsule, *key_tuple;
    const char *rule;
    if (!PyArg_ParseTuple(args, "OOs", &capsule, &key_tuple, &rule)) {
        return NULL;
    }
    faro_folder_t *folder = PyCapsule_GetPointer(capsule, FOLDER_CAPSULE);
    strings_t key;
    if (folder == NULL || !strings_from_tuple(key_tuple, &key)) {
        return NULL;
    }
    faro_status_t status;
    WITHOUT_GIL(status = faro_folder_commit(folder, key.items, key.count, rule));
    PyMem_Free((void *)key.items);
    return none_or_raise(status);
}

static PyObject *folder_close(PyObject *module, PyObject *capsule)
{
    (void)module;
    close_capsule(capsule);
    return Py_NewRef(Py_None);
}

static PyObject *folder_part_name(PyObject *module, PyObject *args)
{
    (void)module;
    unsigned partition;
    const char *extension;
    if (!PyArg_ParseTuple(args, "Is", &partition, &extension)) {
        return NULL;
    }
    return PyUnicode_FromString(faro_folder_part_name(partition, extension).text);
}

PyMethodDef folder_functions[] = {{"folder_open", folder_open, METH_VARARGS, NULL},
                                  {"folder_commit", folder_commit, METH_VARARGS, NULL},
                                  {"folder_close", folder_close, METH_O, NULL},
                                  {"folder_part_name", folder_part_name, METH_VARARGS, NULL},
                                  {0}};

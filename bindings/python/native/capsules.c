/* Arrow's structs in capsules. A consumer moves the struct out, and leaves `release` NULL. */
#include "binding.h"

#include <stdlib.h>

#define DEFINE_CAPSULE(name, tag, capsule_name)                                                    \
    static void destroy_##name(PyObject *capsule)                                                  \
    {                                                                                              \
        struct tag *value = PyCapsule_GetPointer(capsule, capsule_name);                           \
        if (value->release != NULL) {                                                              \
            WITHOUT_GIL(value->release(value));                                                    \
        }                                                                                          \
        free(value);                                                                               \
    }                                                                                              \
                                                                                                   \
    PyObject *capsule_from_##name(struct tag *(name))                                              \
    {                                                                                              \
        struct tag *moved = malloc(sizeof *moved);                                                 \
        PyObject *capsule =                                                                        \
            moved != NULL ? PyCapsule_New(moved, capsule_name, destroy_##name) : PyErr_NoMemory(); \
        if (moved == NULL || capsule == NULL) {                                                    \
            free(moved);                                                                           \
            WITHOUT_GIL((name)->release(name));                                                    \
            return NULL;                                                                           \
        }                                                                                          \
        *moved = *(name);                                                                          \
        (name)->release = NULL;                                                                    \
        return capsule;                                                                            \
    }

DEFINE_CAPSULE(schema, ArrowSchema, SCHEMA_CAPSULE)
DEFINE_CAPSULE(array, ArrowArray, ARRAY_CAPSULE)
DEFINE_CAPSULE(stream, ArrowArrayStream, STREAM_CAPSULE)

int convert_stream(PyObject *capsule, void *stream)
{
    struct ArrowArrayStream *found = PyCapsule_GetPointer(capsule, STREAM_CAPSULE);
    if (found == NULL) {
        return 0;
    }
    if (found->release == NULL) {
        raise_input_error("its stream has been read already");
        return 0;
    }
    *(struct ArrowArrayStream **)stream = found;
    return 1;
}

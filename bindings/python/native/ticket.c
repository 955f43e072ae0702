/* Tickets. Each is destroyed with its capsule. */
#include "binding.h"

#include <faro/ticket.h>

#define TICKET_CAPSULE "faro.ticket"

static void destroy_capsule(PyObject *capsule)
{
    faro_ticket_t *ticket = PyCapsule_GetPointer(capsule, TICKET_CAPSULE);
    WITHOUT_GIL(faro_ticket_destroy(ticket));
}

static PyObject *ticket_create(PyObject *module, PyObject *args)
{
    (void)module;
    const char *host;
    int size;
    if (!PyArg_ParseTuple(args, "zi", &host, &size)) {
        return NULL;
    }
    faro_ticket_t *ticket;
    faro_status_t status;
    WITHOUT_GIL(status = faro_ticket_create(host, size, &ticket));
    if (status != FARO_OK) {
        return raise_status(status);
    }
    PyObject *capsule = PyCapsule_New(ticket, TICKET_CAPSULE, destroy_capsule);
    if (capsule == NULL) {
        faro_ticket_destroy(ticket);
        return NULL;
    }
    return Py_BuildValue("Ns", capsule, faro_ticket_text(ticket));
}

PyMethodDef ticket_functions[] = {{"ticket_create", ticket_create, METH_VARARGS, NULL}, {0}};

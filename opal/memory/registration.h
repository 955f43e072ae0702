/*
 * A transport's registration of a pooled buffer. It stays with the memory while the buffer idles
 * and is reused, and must end before the pool frees that memory.
 */
#ifndef FARO_OPAL_REGISTRATION_H
#define FARO_OPAL_REGISTRATION_H

#include "opal/memory/memory.h"

typedef struct faro_buffer_registration {
    /* The pool is about to free the buffer. Returns whether the registration has ended. If not, the
     * buffer lasts until faro_buffer_detach. It runs on any thread, and must wait for no lock. */
    bool (*try_end)(struct faro_buffer_registration *registration);
    faro_buffer_t *buffer;
    atomic_bool is_last_user; /* the pool has let go of the buffer */
} faro_buffer_registration_t;

/* The caller holds a reference to `registration->buffer`, which has no registration yet. */
void faro_buffer_attach(faro_buffer_registration_t *registration);
/* Says that a registration has ended. Frees the buffer if the pool was only waiting for that. */
void faro_buffer_detach(faro_buffer_registration_t *registration);

/* For faro_buffer_destroy: whether the buffer may be freed now. If not, it is called again. */
bool faro_buffer_end_registration(faro_buffer_t *buffer);

#endif

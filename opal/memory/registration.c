/* Ending a buffer's registration, whether the pool or the transport is the first to want that. */
#include "opal/memory/registration.h"

#include "opal/memory/memory_state.h"

void faro_buffer_attach(faro_buffer_registration_t *registration)
{
    atomic_store(&registration->buffer->registration, registration);
}

void faro_buffer_detach(faro_buffer_registration_t *registration)
{
    faro_buffer_t *buffer = registration->buffer;
    faro_buffer_manager_t *manager = buffer->manager;
    pthread_mutex_lock(&manager->registration_lock);
    const bool is_last_user = atomic_load(&registration->is_last_user);
    atomic_store(&buffer->registration, NULL);
    pthread_mutex_unlock(&manager->registration_lock);
    if (is_last_user) {
        faro_buffer_destroy(buffer);
    }
}

bool faro_buffer_end_registration(faro_buffer_t *buffer)
{
    if (atomic_load(&buffer->registration) == NULL) {
        return true;
    }
    pthread_mutex_lock(&buffer->manager->registration_lock);
    faro_buffer_registration_t *registration = atomic_load(&buffer->registration);
    bool has_ended = true;
    if (registration != NULL) {
        atomic_store(&registration->is_last_user, true);
        has_ended = registration->try_end(registration);
    }
    pthread_mutex_unlock(&buffer->manager->registration_lock);
    return has_ended;
}

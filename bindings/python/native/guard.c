/* Guards, and their lists of resources. */
#include "guard.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

struct guard {
    atomic_size_t references;
    pid_t process;
    faro_context_t *ctx;

    /* It is never held while other code runs, since that code may need the GIL. */
    pthread_mutex_t lock;
    pthread_cond_t has_emptied;
    size_t threads_inside;
    bool is_closed;
    /* The list holds a reference to each resource. Once the guard is closed, only its closer
     * touches the list. */
    resource_t *newest;
};

guard_t *guard_create(faro_context_t *ctx)
{
    guard_t *guard = malloc(sizeof *guard);
    if (guard == NULL) {
        return NULL;
    }
    *guard = (guard_t){.references = 1,
                       .process = getpid(),
                       .ctx = ctx,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .has_emptied = PTHREAD_COND_INITIALIZER};
    return guard;
}

void guard_release(guard_t *guard)
{
    if (atomic_fetch_sub(&guard->references, 1) == 1) {
        free(guard);
    }
}

/* Unlike guard_enter, it leaves the thread's error message alone. */
static bool try_enter(guard_t *guard)
{
    if (guard->process != getpid()) {
        return false;
    }
    pthread_mutex_lock(&guard->lock);
    const bool is_open = !guard->is_closed;
    guard->threads_inside += is_open;
    pthread_mutex_unlock(&guard->lock);
    return is_open;
}

faro_status_t guard_enter(guard_t *guard)
{
    if (try_enter(guard)) {
        return FARO_OK;
    }
    if (guard->process != getpid()) {
        return faro_fail(FARO_ERR_STATE, "the context belongs to the process that forked this one");
    }
    return faro_fail(FARO_ERR_STATE,
                     "the context is closed; use it and read its parts before that");
}

void guard_leave(guard_t *guard)
{
    pthread_mutex_lock(&guard->lock);
    if (--guard->threads_inside == 0) {
        pthread_cond_broadcast(&guard->has_emptied);
    }
    pthread_mutex_unlock(&guard->lock);
}

faro_context_t *guard_context(const guard_t *guard)
{
    return guard->ctx;
}

static void free_resource(resource_t *resource)
{
    guard_release(resource->guard);
    free(resource);
}

faro_context_t *guard_close(guard_t *guard)
{
    if (guard->process != getpid()) {
        return NULL;
    }
    pthread_mutex_lock(&guard->lock);
    const bool was_closed = guard->is_closed;
    guard->is_closed = true;
    while (guard->threads_inside > 0) {
        pthread_cond_wait(&guard->has_emptied, &guard->lock);
    }
    pthread_mutex_unlock(&guard->lock);
    if (was_closed) {
        return NULL;
    }

    for (resource_t *resource = guard->newest, *older; resource != NULL; resource = older) {
        older = resource->older;
        resource->close(resource);
        if (atomic_fetch_sub(&resource->references, 1) == 1) {
            free_resource(resource);
        }
    }
    return guard->ctx;
}

void resource_register(guard_t *guard, resource_t *resource, void (*close)(resource_t *resource))
{
    atomic_fetch_add(&guard->references, 1);
    pthread_mutex_lock(&guard->lock);
    *resource =
        (resource_t){.guard = guard, .references = 2, .close = close, .older = guard->newest};
    if (guard->newest != NULL) {
        guard->newest->newer = resource;
    }
    guard->newest = resource;
    pthread_mutex_unlock(&guard->lock);
}

void resource_retain(resource_t *resource)
{
    atomic_fetch_add(&resource->references, 1);
}

static void unlink_resource(resource_t *resource)
{
    guard_t *guard = resource->guard;
    pthread_mutex_lock(&guard->lock);
    if (resource->older != NULL) {
        resource->older->newer = resource->newer;
    }
    *(resource->newer != NULL ? &resource->newer->older : &guard->newest) = resource->older;
    pthread_mutex_unlock(&guard->lock);
}

void resource_release(resource_t *resource)
{
    guard_t *guard = resource->guard;
    if (!try_enter(guard)) {
        if (atomic_fetch_sub(&resource->references, 1) == 1) {
            free_resource(resource);
        }
        return;
    }
    const bool only_the_list_has_it = atomic_fetch_sub(&resource->references, 1) == 2;
    if (only_the_list_has_it) {
        unlink_resource(resource);
        resource->close(resource);
    }
    guard_leave(guard);
    if (only_the_list_has_it) {
        free_resource(resource);
    }
}

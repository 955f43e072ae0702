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
    atomic_bool is_finalized;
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
    return faro_fail(FARO_ERR_STATE, "the context is closed");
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

bool guard_is_finalized(const guard_t *guard)
{
    return guard->is_finalized && guard->process == getpid();
}

static void close_resource(resource_t *resource)
{
    if (resource->close != NULL) {
        resource->close(resource);
        resource->close = NULL;
    }
}

/* The list keeps its references until the context has gone, so the last one is safe to close. */
static void drop_reference(resource_t *resource)
{
    if (atomic_fetch_sub(&resource->references, 1) == 1) {
        close_resource(resource);
        guard_release(resource->guard);
        free(resource);
    }
}

/* Returns false if the guard is not this caller's to close. */
static bool shut_out_threads(guard_t *guard)
{
    if (guard->process != getpid()) {
        return false;
    }
    pthread_mutex_lock(&guard->lock);
    const bool was_open = !guard->is_closed;
    guard->is_closed = true;
    while (guard->threads_inside > 0) {
        pthread_cond_wait(&guard->has_emptied, &guard->lock);
    }
    pthread_mutex_unlock(&guard->lock);
    return was_open;
}

static void drop_list(guard_t *guard)
{
    for (resource_t *resource = guard->newest, *older; resource != NULL; resource = older) {
        older = resource->older;
        drop_reference(resource);
    }
}

void guard_close(guard_t *guard)
{
    if (!shut_out_threads(guard)) {
        return;
    }
    for (resource_t *resource = guard->newest; resource != NULL; resource = resource->older) {
        close_resource(resource);
    }
    drop_list(guard);
}

faro_status_t guard_finalize(guard_t *guard)
{
    if (!shut_out_threads(guard)) {
        return FARO_OK;
    }
    for (resource_t *resource = guard->newest; resource != NULL; resource = resource->older) {
        if (!resource->outlives_context) {
            close_resource(resource);
        }
    }
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, faro_finalize(guard->ctx));
    guard->is_finalized = true;
    drop_list(guard);
    return faro_failure_raise(&failure);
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
        drop_reference(resource);
        return;
    }
    const bool only_the_list_has_it = atomic_fetch_sub(&resource->references, 1) == 2;
    if (only_the_list_has_it) {
        unlink_resource(resource);
        close_resource(resource);
    }
    guard_leave(guard);
    if (only_the_list_has_it) {
        drop_reference(resource);
    }
}

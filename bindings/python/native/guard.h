/*
 * Python frees objects in any order and on any thread, and may close a context that another thread
 * is using. A guard makes both safe. Every use of the context lies between guard_enter and
 * guard_leave, and whatever is made from the context is a resource of its guard.
 *
 * Nothing here needs the GIL.
 */
#ifndef FARO_PYTHON_GUARD_H
#define FARO_PYTHON_GUARD_H

#include <faro/context.h>

#include <stdatomic.h>

typedef struct guard guard_t;

/* It has one reference. NULL if there is no memory. */
guard_t *guard_create(faro_context_t *ctx);
void guard_release(guard_t *guard);

/* FARO_ERR_STATE once the guard is closed, and in a forked child. */
faro_status_t guard_enter(guard_t *guard);
void guard_leave(guard_t *guard);

/* Only for use inside the guard. */
faro_context_t *guard_context(const guard_t *guard);

/* Whether guard_finalize has ended. What outlives the context may then be used with no guard. */
bool guard_is_finalized(const guard_t *guard);

/* Waits for the threads that are inside, and closes every resource. The caller finalizes. */
void guard_close(guard_t *guard);

/* Likewise, but it leaves open the resources that outlive the context, and finalizes that. It does
 * nothing to a guard that is closed. */
faro_status_t guard_finalize(guard_t *guard);

/* The first member of a struct that came from malloc. */
typedef struct resource {
    guard_t *guard;
    atomic_size_t references;
    /* Runs once, with the last reference or when the guard closes, and is then NULL. */
    void (*close)(struct resource *resource);
    /* Set it inside the guard. */
    bool outlives_context;
    struct resource *older, *newer;
} resource_t;

/* Call it inside the guard. The resource has one reference. */
void resource_register(guard_t *guard, resource_t *resource, void (*close)(resource_t *resource));
void resource_retain(resource_t *resource);
/* The last reference closes the resource, unless the guard has, and frees the struct. */
void resource_release(resource_t *resource);

#endif

/*
 * The component hears of a region when its handle is first packed, or a transfer first uses it.
 *
 * A pooled buffer is registered whole and once. The registration serves each region that later lies
 * in the buffer, and ends when the pool frees the memory, the component runs short, or the engine
 * ends. Whatever cannot be registered moves in packets.
 */
#include "mca/comm/base/rma/registration.h"

#include "mca/comm/base/request.h"
#include "opal/memory/registration.h"

#include <stdlib.h>

/* Adapters slow down long before they run out, so the least recently used give way at this many. */
enum { MOST_CACHED = 4096 };

/* A pooled buffer is received into, and then offered to a peer. No peer writes to it. */
enum { POOLED_ACCESS = FARO_ACCESS_LOCAL_READ | FARO_ACCESS_LOCAL_WRITE | FARO_ACCESS_REMOTE_READ };

struct faro_cached_registration {
    faro_buffer_registration_t of_buffer; /* first: its address is this one's */
    faro_link_t link;                     /* in the cache, the least recently used first */
    faro_comm_base_t *base;
    void *registration;
    unsigned users; /* regions */
};

static faro_cached_registration_t *cached_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_cached_registration_t, link);
}

static void unregister(faro_cached_registration_t *cached)
{
    faro_comm_base_t *base = cached->base;
    base->ops.mem_unregister(base->module, cached->registration);
    faro_list_remove(&cached->link);
    base->rma.num_cached--;
}

static void evict(faro_cached_registration_t *cached)
{
    unregister(cached);
    faro_buffer_detach(&cached->of_buffer);
    free(cached);
}

/* Returns how many it found to evict. */
static size_t evict_unused(faro_comm_base_t *base, size_t wanted)
{
    size_t count = 0;
    FARO_LIST_FOR_EACH (link, &base->rma.cache) {
        if (count == wanted) {
            break;
        }
        if (cached_at(link)->users == 0) {
            evict(cached_at(link));
            count++;
        }
    }
    return count;
}

/* The pool may hold locks that come after the engine's, so that one is only tried. */
static bool try_end(faro_buffer_registration_t *of_buffer)
{
    faro_cached_registration_t *cached = (faro_cached_registration_t *)of_buffer;
    faro_comm_base_t *base = cached->base;
    if (!faro_loop_try_drive(base->loop)) {
        faro_loop_schedule(base->loop, &base->rma.eviction);
        return false;
    }
    unregister(cached);
    faro_loop_unlock(base->loop);
    free(cached);
    return true;
}

/* The task that ends the registrations which `try_end` could not. */
static void evict_freed(faro_task_t *task)
{
    faro_comm_base_t *base = FARO_CONTAINER_OF(task, faro_comm_base_t, rma.eviction);
    faro_loop_lock(base->loop);
    FARO_LIST_FOR_EACH (link, &base->rma.cache) {
        if (atomic_load(&cached_at(link)->of_buffer.is_last_user)) {
            evict(cached_at(link));
        }
    }
    faro_loop_unlock(base->loop);
}

static faro_status_t ask_component(faro_comm_base_t *base, const faro_comm_memory_t *memory,
                                   void **registration)
{
    if (base->ops.mem_register_access != NULL) {
        return base->ops.mem_register_access(base->module, memory, registration);
    }
    return base->ops.mem_register(base->module, memory->address, memory->size, memory->kind,
                                  registration);
}

/* Libraries report a lack of registrations in many ways, so any failure may be one. */
static faro_status_t register_memory(faro_comm_base_t *base, const faro_comm_memory_t *memory,
                                     void **registration)
{
    for (size_t batch = 1;; batch *= 2) {
        const faro_status_t status = ask_component(base, memory, registration);
        if (status == FARO_OK || status == FARO_ERR_NOT_SUPPORTED) {
            return status;
        }
        if (evict_unused(base, batch) == 0) {
            return FARO_ERR_AGAIN;
        }
    }
}

static faro_status_t add_to_cache(faro_comm_base_t *base, faro_buffer_t *buffer)
{
    const faro_comm_memory_t memory = {sizeof memory, buffer->data, buffer->capacity, buffer->kind,
                                       POOLED_ACCESS};
    if (base->rma.num_cached >= MOST_CACHED) {
        (void)evict_unused(base, 1);
    }
    void *registration = NULL;
    const faro_status_t status = register_memory(base, &memory, &registration);
    if (status != FARO_OK) {
        return status;
    }
    faro_cached_registration_t *cached = malloc(sizeof *cached);
    if (cached == NULL) {
        base->ops.mem_unregister(base->module, registration);
        return FARO_ERR_AGAIN;
    }
    *cached = (faro_cached_registration_t){.of_buffer = {.try_end = try_end, .buffer = buffer},
                                           .base = base,
                                           .registration = registration};
    faro_list_push_back(&base->rma.cache, &cached->link);
    base->rma.num_cached++;
    faro_buffer_attach(&cached->of_buffer);
    return FARO_OK;
}

static faro_status_t acquire_cached(faro_comm_base_t *base, faro_region_t *region)
{
    if (atomic_load(&region->buffer->registration) == NULL) {
        const faro_status_t status = add_to_cache(base, region->buffer);
        if (status != FARO_OK) {
            return status;
        }
    }
    faro_cached_registration_t *cached =
        (faro_cached_registration_t *)atomic_load(&region->buffer->registration);
    cached->users++;
    faro_list_remove(&cached->link);
    faro_list_push_back(&base->rma.cache, &cached->link);
    region->cached = cached;
    region->registration = cached->registration;
    return FARO_OK;
}

/* Where only some threads may enter the component, the others could not free such a buffer. */
static bool may_cache(const faro_comm_base_t *base, const faro_region_t *region)
{
    return region->buffer != NULL && region->buffer->source != NULL &&
           region->buffer->manager == base->services->buffers &&
           (region->access & ~(unsigned)POOLED_ACCESS) == 0 &&
           base->attributes.threads == FARO_THREADS_ANY;
}

faro_status_t faro_registration_acquire(faro_comm_base_t *base, faro_region_t *region)
{
    if (region->has_registration) {
        return FARO_OK;
    }
    if (region->is_declined || base->ops.mem_register == NULL || !region->contiguous ||
        region->size == 0) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    const faro_comm_memory_t memory = {sizeof memory, region->address, region->size, region->kind,
                                       region->access};
    const faro_status_t status = may_cache(base, region)
                                     ? acquire_cached(base, region)
                                     : register_memory(base, &memory, &region->registration);
    region->has_registration = status == FARO_OK;
    region->is_declined = status == FARO_ERR_NOT_SUPPORTED;
    return status;
}

void faro_registration_release(faro_comm_base_t *base, faro_region_t *region)
{
    if (region->cached != NULL) {
        region->cached->users--;
    } else {
        base->ops.mem_unregister(base->module, region->registration);
    }
    region->cached = NULL;
    region->has_registration = false;
}

void *faro_comm_op_registration(const faro_comm_op_t *op)
{
    const faro_region_t *region = op->request != NULL ? op->request->region : NULL;
    if (op->base->is_stacked) {
        return NULL; /* the registration is the front component's, and the caller may be another */
    }
    return region != NULL && region->has_registration && op->size > 0 ? region->registration : NULL;
}

void faro_registrations_init(faro_comm_base_t *base)
{
    faro_list_init(&base->rma.cache);
    base->rma.eviction.run = evict_freed;
}

void faro_registrations_cleanup(faro_comm_base_t *base)
{
    FARO_LIST_FOR_EACH (link, &base->rma.cache) {
        if (cached_at(link)->users == 0) {
            evict(cached_at(link));
        } else {
            faro_buffer_detach(&cached_at(link)->of_buffer);
        }
    }
}

/* The life of a buffer manager, and where its pools get their memory. */
#include "opal/memory/memory_state.h"

#include <stdlib.h>

faro_status_t faro_memory_set_allocator(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                        const faro_allocator_t *allocator)
{
    const faro_status_t status = faro_memory_check(manager, kind);
    if (status != FARO_OK) {
        return status;
    }
    faro_allocator_t full = {0};
    if (allocator != NULL) {
        faro_copy_sized(&full, sizeof full, allocator);
    }
    if (full.allocate == NULL || full.free == NULL) {
        return faro_fail(FARO_ERR_INVALID, "an allocator needs its struct_size, allocate and free");
    }
    faro_pool_source_t *source = malloc(sizeof *source);
    if (source == NULL) {
        return faro_fail_no_memory("an allocator");
    }
    faro_link_t evicted;
    faro_list_init(&evicted);

    pthread_mutex_lock(&manager->lock);
    *source = (faro_pool_source_t){.allocator = full, .older = manager->pools[kind].source};
    manager->pools[kind].source = source;
    faro_pool_evict(manager, kind, 0, &evicted);
    pthread_mutex_unlock(&manager->lock);
    faro_buffers_destroy(&evicted);
    return FARO_OK;
}

faro_status_t faro_memory_create(faro_memory_waiter_t waiter, size_t host_limit,
                                 size_t device_limit, faro_buffer_manager_t **manager)
{
    /* Far enough from SIZE_MAX that sums of sizes cannot wrap. */
    const size_t no_limit = SIZE_MAX / 8;
    faro_buffer_manager_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("the buffer manager");
    }
    *self = (faro_buffer_manager_t){
        .waiter = waiter,
        .references = 1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .registration_lock = PTHREAD_MUTEX_INITIALIZER,
        .host = {.parameter = "memory_limit", .limit = faro_min(host_limit - 1, no_limit) + 1},
        .device = {.parameter = "device_memory_limit",
                   .limit = faro_min(device_limit - 1, no_limit) + 1},
        .spill_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    faro_list_init(&self->spill_functions);
    for (size_t kind = 0; kind < FARO_NUM_KINDS; kind++) {
        for (size_t index = 0; index < FARO_NUM_LISTS; index++) {
            faro_list_init(&self->pools[kind].idle[index]);
        }
    }
    const faro_allocator_t host = faro_host_memory_init(&self->host_memory);
    const faro_status_t status = faro_memory_set_allocator(self, FARO_MEMORY_HOST, &host);
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    *manager = self;
    return FARO_OK;
}

void faro_memory_place(faro_buffer_manager_t *manager, const faro_placement_t *placement)
{
    manager->host_memory.placement = placement;
}

void faro_memory_close(faro_buffer_manager_t *manager, void (*on_gone)(void *arg), void *arg)
{
    faro_link_t evicted;
    faro_list_init(&evicted);
    pthread_mutex_lock(&manager->lock);
    manager->is_closed = true;
    manager->on_gone = on_gone;
    manager->gone_arg = arg;
    for (faro_memory_kind_t kind = FARO_MEMORY_HOST; kind <= FARO_MEMORY_DEVICE; kind++) {
        faro_pool_evict(manager, kind, 0, &evicted);
    }
    pthread_mutex_unlock(&manager->lock);
    faro_buffers_destroy(&evicted);
    faro_spill_functions_drop_the_programs(manager);
    faro_memory_drop(manager);
}

void faro_memory_hold(faro_buffer_manager_t *manager)
{
    atomic_fetch_add_explicit(&manager->references, 1, memory_order_relaxed);
}

void faro_memory_drop(faro_buffer_manager_t *manager)
{
    if (atomic_fetch_sub(&manager->references, 1) > 1) {
        return;
    }
    for (size_t kind = 0; kind < FARO_NUM_KINDS; kind++) {
        faro_pool_t *pool = &manager->pools[kind];
        for (faro_pool_source_t *source; (source = pool->source) != NULL; free(source)) {
            pool->source = source->older;
        }
    }
    for (faro_trimmer_t *trimmer; (trimmer = manager->trimmers) != NULL; free(trimmer)) {
        manager->trimmers = trimmer->next;
    }
    faro_spill_functions_clear(manager);
    faro_host_memory_cleanup(&manager->host_memory);
    if (manager->on_gone != NULL) {
        manager->on_gone(manager->gone_arg);
    }
    free(manager);
}

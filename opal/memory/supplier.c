/* Where the pinned and device pools get their memory: from an accelerator that starts on demand. */
#include "opal/memory/memory_state.h"

void faro_memory_set_supplier(faro_buffer_manager_t *manager, struct faro_accelerator *supplier,
                              faro_status_t (*start)(struct faro_accelerator *supplier))
{
    manager->supplier = supplier;
    manager->start_supplier = start;
}

struct faro_accelerator *faro_memory_supplier(const faro_buffer_manager_t *manager)
{
    return manager->supplier;
}

bool faro_memory_has_allocator(faro_buffer_manager_t *manager, faro_memory_kind_t kind)
{
    pthread_mutex_lock(&manager->lock);
    const bool has_one = manager->pools[kind].source != NULL;
    pthread_mutex_unlock(&manager->lock);
    return has_one;
}

faro_status_t faro_memory_need_allocator(faro_buffer_manager_t *manager, faro_memory_kind_t kind)
{
    return manager->supplier == NULL || faro_memory_has_allocator(manager, kind)
               ? FARO_OK
               : manager->start_supplier(manager->supplier);
}

faro_status_t faro_memory_allocate_staging(faro_buffer_manager_t *manager, size_t size,
                                           faro_need_t need, faro_buffer_t **buffer)
{
    const faro_status_t status =
        faro_memory_has_allocator(manager, FARO_MEMORY_PINNED)
            ? faro_memory_allocate(manager, FARO_MEMORY_PINNED, size, need, buffer)
            : FARO_ERR_NO_MEMORY;
    return status == FARO_ERR_NO_MEMORY
               ? faro_memory_allocate(manager, FARO_MEMORY_HOST, size, need, buffer)
               : status;
}

void faro_memory_lower_limit(faro_buffer_manager_t *manager, faro_memory_kind_t kind, size_t limit)
{
    faro_budget_t *budget = faro_budget_of(manager, kind);
    budget->limit = faro_min(budget->limit, limit);
}

/* Where the pinned and device pools get their memory: from an accelerator that starts on demand. */
#include "opal/memory_state.h"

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

void faro_memory_lower_limit(faro_buffer_manager_t *manager, faro_memory_kind_t kind, size_t limit)
{
    faro_budget_t *budget = faro_budget_of(manager, kind);
    budget->limit = faro_min(budget->limit, limit);
}

/* Counting memory that a component brings itself. */
#include "opal/memory/memory_state.h"

#include <stdlib.h>

static bool is_used(faro_space_t space)
{
    return space == FARO_SPACE_USED || space == FARO_SPACE_LEAVING;
}

void faro_memory_move(faro_buffer_manager_t *manager, size_t size, faro_space_t from,
                      faro_space_t to)
{
    pthread_mutex_lock(&manager->lock);
    manager->host.idle += to == FARO_SPACE_IDLE ? size : 0;
    manager->host.idle -= from == FARO_SPACE_IDLE ? size : 0;
    if (is_used(to) && !is_used(from)) {
        faro_budget_try_charge(manager, FARO_MEMORY_HOST, size, SIZE_MAX);
    } else if (is_used(from) && !is_used(to)) {
        faro_budget_refund(manager, FARO_MEMORY_HOST, size);
    }
    pthread_mutex_unlock(&manager->lock);

    if (to == FARO_SPACE_LEAVING) {
        faro_memory_transit_begin(manager, size);
    }
    if (from == FARO_SPACE_LEAVING) {
        faro_memory_transit_end_and_wake(manager, size);
    }
}

faro_status_t faro_memory_add_trim_function(faro_buffer_manager_t *manager, faro_trim_fn trim,
                                            void *arg)
{
    faro_trimmer_t *trimmer = malloc(sizeof *trimmer);
    if (trimmer == NULL) {
        return faro_fail_no_memory("a trim function");
    }
    *trimmer = (faro_trimmer_t){trim, arg, manager->trimmers};
    manager->trimmers = trimmer;
    return FARO_OK;
}

void faro_memory_trim(faro_buffer_manager_t *manager)
{
    faro_pool_trim(manager, FARO_MEMORY_HOST);
}

faro_status_t faro_buffer_view(faro_buffer_manager_t *manager, void *data, size_t size,
                               faro_release_fn release, void *arg, faro_buffer_t **buffer)
{
    faro_buffer_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("a buffer");
    }
    *self = (faro_buffer_t){.data = data,
                            .size = size,
                            .references = 1,
                            .manager = manager,
                            .release = release,
                            .release_arg = arg};
    faro_memory_hold(manager);
    *buffer = self;
    return FARO_OK;
}

void faro_buffer_set_recall_flag(faro_buffer_t *view, const bool *recalled)
{
    view->recalled = recalled;
}

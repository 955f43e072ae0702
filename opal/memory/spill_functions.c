/* The functions that a buffer manager asks for room, in the order of their priorities. */
#include "opal/memory/memory_state.h"

#include <stdlib.h>

typedef struct spill_function {
    faro_link_t link;
    int priority;
    faro_spill_fn spill;
    bool (*give_back)(void *arg);
    void *arg;
} spill_function_t;

/* How many runs of the spill functions this thread is inside. */
static FARO_THREAD_LOCAL unsigned depth;

static spill_function_t *function_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, spill_function_t, link);
}

static faro_status_t add(faro_buffer_manager_t *manager, spill_function_t model)
{
    spill_function_t *function = malloc(sizeof *function);
    if (function == NULL) {
        return faro_fail_no_memory("a spill function");
    }
    *function = model;

    pthread_mutex_lock(&manager->spill_lock);
    faro_link_t *place = manager->spill_functions.prev;
    while (place != &manager->spill_functions && function_at(place)->priority < model.priority) {
        place = place->prev;
    }
    faro_list_insert_after(place, &function->link);
    pthread_mutex_unlock(&manager->spill_lock);
    return FARO_OK;
}

faro_status_t faro_memory_add_spill_function(faro_buffer_manager_t *manager, int priority,
                                             faro_spill_fn spill, void *arg)
{
    if (manager == NULL || spill == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the buffer manager or the spill function is NULL");
    }
    return add(manager, (spill_function_t){.priority = priority, .spill = spill, .arg = arg});
}

faro_status_t faro_memory_add_holder(faro_buffer_manager_t *manager, faro_spill_fn spill,
                                     bool (*give_back)(void *arg), void *arg)
{
    return add(manager, (spill_function_t){.spill = spill, .give_back = give_back, .arg = arg});
}

faro_status_t faro_memory_remove_spill_function(faro_buffer_manager_t *manager, faro_spill_fn spill,
                                                void *arg)
{
    if (manager == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the buffer manager is NULL");
    }
    bool found = false;
    pthread_mutex_lock(&manager->spill_lock);
    const bool inside = manager->host.spilling || manager->device.spilling;
    FARO_LIST_FOR_EACH (link, &manager->spill_functions) {
        spill_function_t *function = function_at(link);
        if (!found && function->spill == spill && function->arg == arg) {
            found = true;
            /* The list is being walked further up this stack: leave the entry to that walk. */
            function->spill = NULL;
            if (!inside) {
                faro_list_remove(link);
                free(function);
            }
        }
    }
    pthread_mutex_unlock(&manager->spill_lock);
    return found ? FARO_OK : faro_fail(FARO_ERR_NOT_FOUND, "that spill function is not registered");
}

void faro_memory_spill_failed(faro_buffer_manager_t *manager, faro_status_t status)
{
    faro_failure_keep_first(&manager->spill_failure, status);
}

static void drop_removed(faro_buffer_manager_t *manager)
{
    FARO_LIST_FOR_EACH (link, &manager->spill_functions) {
        if (function_at(link)->spill == NULL) {
            faro_list_remove(link);
            free(function_at(link));
        }
    }
}

faro_status_t faro_spill_functions_run(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                       size_t amount, size_t *freed)
{
    faro_budget_t *budget = faro_budget_of(manager, kind);
    faro_status_t status = FARO_OK;
    size_t total = 0;

    pthread_mutex_lock(&manager->spill_lock);
    /* A spill function that allocates must not be asked to pay for that itself. */
    if (!budget->spilling) {
        budget->spilling = true;
        depth++;
        manager->spill_failure.status = FARO_OK;
        FARO_LIST_FOR_EACH (link, &manager->spill_functions) {
            const spill_function_t *function = function_at(link);
            if (total < amount && function->spill != NULL) {
                total += function->spill(kind, amount - total, function->arg);
            }
        }
        if (total < amount) {
            status = faro_failure_raise(&manager->spill_failure);
        }
        depth--;
        budget->spilling = false;
    }
    if (!manager->host.spilling && !manager->device.spilling) {
        drop_removed(manager);
    }
    pthread_mutex_unlock(&manager->spill_lock);
    *freed = total;
    return status;
}

bool faro_memory_is_in_spill_function(void)
{
    return depth > 0;
}

static bool give_some_back(faro_buffer_manager_t *manager)
{
    bool found = false;
    pthread_mutex_lock(&manager->spill_lock);
    FARO_LIST_FOR_EACH (link, &manager->spill_functions) {
        const spill_function_t *function = function_at(link);
        found = found || (function->spill != NULL && function->give_back != NULL &&
                          function->give_back(function->arg));
    }
    pthread_mutex_unlock(&manager->spill_lock);
    return found;
}

void faro_memory_collect(faro_buffer_manager_t *manager)
{
    /* If there is no room for the copies, the lender's allocation will say so. */
    while (faro_memory_make_room(manager) == FARO_OK && give_some_back(manager)) {
    }
}

void faro_memory_lock_spilling(faro_buffer_manager_t *manager)
{
    pthread_mutex_lock(&manager->spill_lock);
}

void faro_memory_unlock_spilling(faro_buffer_manager_t *manager)
{
    pthread_mutex_unlock(&manager->spill_lock);
}

void faro_spill_functions_drop_the_programs(faro_buffer_manager_t *manager)
{
    pthread_mutex_lock(&manager->spill_lock);
    FARO_LIST_FOR_EACH (link, &manager->spill_functions) {
        if (function_at(link)->give_back == NULL) {
            function_at(link)->spill = NULL;
        }
    }
    pthread_mutex_unlock(&manager->spill_lock);
}

void faro_spill_functions_clear(faro_buffer_manager_t *manager)
{
    for (faro_link_t *link; (link = faro_list_pop_front(&manager->spill_functions)) != NULL;) {
        free(function_at(link));
    }
}

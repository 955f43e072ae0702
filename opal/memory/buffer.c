/* Buffers, and the pools that keep them for reuse. */
#include "opal/memory/memory_state.h"
#include "opal/memory/registration.h"

#include <stdlib.h>

#define SMALLEST_CLASS ((size_t)256)
#define LARGEST_CLASS (64 * FARO_MIB)

static const char *const kind_names[FARO_NUM_KINDS] = {"host", "pinned", "device"};

/* Size classes lie an eighth of a power of two apart. */
static unsigned class_shift(size_t size)
{
    return (unsigned)(63 - __builtin_clzll(size)) - 3;
}

static size_t class_index(size_t capacity)
{
    const unsigned shift = class_shift(capacity);
    return 8 * (size_t)(shift - class_shift(SMALLEST_CLASS)) + (capacity >> shift) - 8;
}

/* Beyond this size, rounding up would cost too much of the limit. */
static size_t largest_pooled(const faro_budget_t *budget)
{
    return faro_min(LARGEST_CLASS, budget->limit / 4);
}

static size_t capacity_for(const faro_budget_t *budget, size_t size)
{
    size = faro_max(size, SMALLEST_CLASS);
    return size <= largest_pooled(budget) ? faro_align_up(size, (size_t)1 << class_shift(size))
                                          : size;
}

/* The list that a buffer of this capacity idles in, or NULL if such buffers are not kept. */
static faro_link_t *idle_list(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                              size_t capacity, bool is_outgoing)
{
    return capacity <= largest_pooled(faro_budget_of(manager, kind))
               ? &manager->pools[kind].idle[2 * class_index(capacity) + is_outgoing]
               : NULL;
}

void faro_buffer_destroy(faro_buffer_t *buffer)
{
    if (!faro_buffer_end_registration(buffer)) {
        return;
    }
    if (buffer->source != NULL) {
        const faro_allocator_t *allocator = &buffer->source->allocator;
        allocator->free(allocator->arg, buffer->data, buffer->capacity);
    } else if (buffer->release != NULL) {
        buffer->release(buffer->data, buffer->size, buffer->release_arg);
    }
    faro_buffer_manager_t *manager = buffer->manager;
    free(buffer);
    faro_memory_drop(manager);
}

void faro_buffers_destroy(faro_link_t *buffers)
{
    for (faro_link_t *link; (link = faro_list_pop_front(buffers)) != NULL;) {
        faro_buffer_destroy(FARO_CONTAINER_OF(link, faro_buffer_t, link));
    }
}

/* Under the lock: moves a pool's idle buffers to `evicted`, the largest and coldest first, until
 * no more than `resident` bytes are. */
void faro_pool_evict(faro_buffer_manager_t *manager, faro_memory_kind_t kind, size_t resident,
                     faro_link_t *evicted)
{
    faro_budget_t *budget = faro_budget_of(manager, kind);
    for (size_t index = FARO_NUM_LISTS; index > 0 && budget->used + budget->idle > resident;) {
        faro_link_t *idle = &manager->pools[kind].idle[index - 1];
        if (faro_list_is_empty(idle)) {
            index--;
            continue;
        }
        faro_link_t *link = idle->prev;
        faro_list_remove(link);
        faro_list_push_back(evicted, link);
        budget->idle -= FARO_CONTAINER_OF(link, faro_buffer_t, link)->capacity;
    }
}

/* Returns how much too much is resident afterwards. */
static size_t trim_pools(faro_buffer_manager_t *manager, faro_memory_kind_t kind)
{
    const faro_budget_t *budget = faro_budget_of(manager, kind);
    faro_link_t evicted;
    faro_list_init(&evicted);

    pthread_mutex_lock(&manager->lock);
    for (faro_memory_kind_t each = FARO_MEMORY_HOST; each <= FARO_MEMORY_DEVICE; each++) {
        if (faro_budget_of(manager, each) == budget) {
            faro_pool_evict(manager, each, budget->limit, &evicted);
        }
    }
    const size_t resident = budget->used + budget->idle;
    const size_t excess =
        manager->is_closed ? 0 /* the components are gone */
                           : faro_min(budget->idle, resident - faro_min(resident, budget->limit));
    pthread_mutex_unlock(&manager->lock);
    faro_buffers_destroy(&evicted);
    return excess;
}

void faro_pool_trim(faro_buffer_manager_t *manager, faro_memory_kind_t kind)
{
    size_t excess = trim_pools(manager, kind);
    for (const faro_trimmer_t *trimmer = manager->trimmers; trimmer != NULL && excess > 0;
         trimmer = trimmer->next) {
        trimmer->trim(excess, trimmer->arg);
        excess = trim_pools(manager, kind);
    }
}

static faro_buffer_t *take_idle(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                size_t capacity, bool is_outgoing)
{
    faro_link_t *idle = idle_list(manager, kind, capacity, is_outgoing);
    if (idle == NULL) {
        return NULL;
    }
    pthread_mutex_lock(&manager->lock);
    faro_link_t *link = faro_list_pop_front(
        faro_list_is_empty(idle) ? idle_list(manager, kind, capacity, !is_outgoing) : idle);
    if (link != NULL) {
        faro_budget_of(manager, kind)->idle -= capacity;
    }
    pthread_mutex_unlock(&manager->lock);
    return link != NULL ? FARO_CONTAINER_OF(link, faro_buffer_t, link) : NULL;
}

/* Makes a buffer for bytes that are charged already, and refunds them on a failure. With
 * `allocate`, the memory comes from the pool's allocator. */
static faro_status_t create(const faro_buffer_t *model, bool allocate, faro_buffer_t **buffer)
{
    faro_buffer_manager_t *manager = model->manager;
    faro_pool_trim(manager, model->kind);

    faro_status_t status = FARO_OK;
    faro_buffer_t *self = malloc(sizeof *self);
    if (self == NULL) {
        status = faro_fail_no_memory("a buffer");
        goto refund;
    }
    *self = *model;
    if (allocate) {
        pthread_mutex_lock(&manager->lock);
        self->source = manager->pools[model->kind].source;
        pthread_mutex_unlock(&manager->lock);
        status = self->source != NULL
                     ? self->source->allocator.allocate(self->source->allocator.arg, self->capacity,
                                                        &self->data)
                     : faro_fail(FARO_ERR_NOT_SUPPORTED, "no accelerator is in use");
    }
    if (status != FARO_OK) {
        faro_error_prefix("cannot allocate %zu bytes of %s memory", model->capacity,
                          kind_names[model->kind]);
        goto free_buffer;
    }

    faro_memory_hold(manager);
    *buffer = self;
    return FARO_OK;

free_buffer:
    free(self);
refund:
    faro_budget_refund(manager, model->kind, model->capacity);
    return status;
}

static faro_status_t allocate_once(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                   size_t size, faro_need_t need, faro_buffer_t **buffer)
{
    const size_t capacity = capacity_for(faro_budget_of(manager, kind), size);
    const faro_status_t status = faro_budget_charge(manager, kind, capacity, need);
    if (status != FARO_OK) {
        return status;
    }
    const bool is_outgoing = need == FARO_NEED_OUTGOING;
    faro_buffer_t *self = take_idle(manager, kind, capacity, is_outgoing);
    if (self == NULL) {
        const faro_buffer_t model = {.size = size,
                                     .references = 1,
                                     .kind = kind,
                                     .manager = manager,
                                     .is_outgoing = is_outgoing,
                                     .capacity = capacity};
        return create(&model, true, buffer);
    }
    self->size = size;
    self->is_outgoing = is_outgoing;
    atomic_store_explicit(&self->references, 1, memory_order_relaxed);
    *buffer = self;
    return FARO_OK;
}

/* After an allocator has run out: spills, and frees what is idle. Returns whether that gave any
 * memory back. */
static bool shrink(faro_buffer_manager_t *manager, faro_memory_kind_t kind, size_t size,
                   faro_need_t need)
{
    const faro_budget_t *budget = faro_budget_of(manager, kind);
    const size_t used = budget->used;
    size_t freed = 0;
    if (need != FARO_NEED_NOW) {
        /* The caller reports the allocator's failure, if this one fails too. */
        (void)faro_spill_functions_run(manager, kind, size + used / 4, &freed);
    }
    faro_link_t evicted;
    faro_list_init(&evicted);
    pthread_mutex_lock(&manager->lock);
    faro_pool_evict(manager, kind, 0, &evicted);
    pthread_mutex_unlock(&manager->lock);
    const bool has_shrunk = !faro_list_is_empty(&evicted) || budget->used < used;
    faro_buffers_destroy(&evicted);
    return has_shrunk;
}

faro_status_t faro_memory_allocate(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                   size_t size, faro_need_t need, faro_buffer_t **buffer)
{
    /* The system may have less to give than the limit allows. */
    for (bool may_retry = true;; may_retry = shrink(manager, kind, size, need)) {
        const faro_status_t status = allocate_once(manager, kind, size, need, buffer);
        if (status != FARO_END && (status != FARO_ERR_NO_MEMORY || !may_retry)) {
            return status;
        }
    }
}

static void stop_counting(faro_buffer_t *buffer)
{
    if (!__atomic_exchange_n(&buffer->is_disowned, true, __ATOMIC_RELAXED)) {
        faro_budget_refund(buffer->manager, buffer->kind, buffer->capacity);
    }
}

void faro_buffer_add_keeper(faro_buffer_t *buffer)
{
    pthread_mutex_lock(&buffer->manager->lock);
    buffer->keepers++;
    stop_counting(buffer);
    pthread_mutex_unlock(&buffer->manager->lock);
}

void faro_buffer_remove_keeper(faro_buffer_t *buffer)
{
    pthread_mutex_lock(&buffer->manager->lock);
    if (--buffer->keepers == 0 && buffer->references > 1) {
        faro_budget_try_charge(buffer->manager, buffer->kind, buffer->capacity, SIZE_MAX);
        __atomic_store_n(&buffer->is_disowned, false, __ATOMIC_RELAXED);
    }
    pthread_mutex_unlock(&buffer->manager->lock);
}

bool faro_buffer_disown(faro_buffer_t *buffer)
{
    if (buffer->source == NULL || buffer->kind != FARO_MEMORY_HOST) {
        return false;
    }
    stop_counting(buffer);
    return true;
}

faro_status_t faro_buffer_borrow(faro_buffer_manager_t *manager, const faro_buffer_t *other,
                                 bool counts, faro_release_fn release, void *arg,
                                 faro_buffer_t **buffer)
{
    const faro_buffer_t model = {.data = other->data,
                                 .size = other->size,
                                 .references = 1,
                                 .kind = other->kind,
                                 .manager = manager,
                                 .capacity = counts ? other->capacity : 0,
                                 .release = release,
                                 .release_arg = arg};
    faro_budget_try_charge(manager, model.kind, model.capacity, SIZE_MAX);
    return create(&model, false, buffer);
}

faro_status_t faro_buffer_allocate(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                   size_t size, faro_buffer_t **buffer)
{
    faro_status_t status = faro_memory_check(manager, kind);
    if (status != FARO_OK) {
        return status;
    }
    if (buffer == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the place for the buffer is NULL");
    }
    status = kind != FARO_MEMORY_HOST ? faro_memory_need_allocator(manager, kind) : FARO_OK;
    return status == FARO_OK ? faro_memory_allocate(manager, kind, size, FARO_NEED_ORDINARY, buffer)
                             : status;
}

faro_status_t faro_buffer_wrap(faro_buffer_manager_t *manager, faro_memory_kind_t kind, void *data,
                               size_t size, faro_release_fn release, void *arg,
                               faro_buffer_t **buffer)
{
    faro_status_t status = faro_memory_check(manager, kind);
    if (status != FARO_OK) {
        return status;
    }
    if (buffer == NULL || (data == NULL && size > 0)) {
        return faro_fail(FARO_ERR_INVALID, "the memory, or the place for its buffer, is NULL");
    }
    const faro_buffer_t model = {.data = data,
                                 .size = size,
                                 .references = 1,
                                 .kind = kind,
                                 .manager = manager,
                                 .capacity = size,
                                 .release = release,
                                 .release_arg = arg};
    status = faro_budget_charge(manager, kind, size, FARO_NEED_ORDINARY);
    return status == FARO_OK ? create(&model, false, buffer) : status;
}

faro_buffer_t *faro_buffer_retain(faro_buffer_t *buffer)
{
    if (buffer != NULL) {
        atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
    }
    return buffer;
}

/* Under the lock: the list in which a released buffer is to wait for its next use, or NULL. */
static faro_link_t *place_to_idle(faro_buffer_t *buffer)
{
    faro_buffer_manager_t *manager = buffer->manager;
    const faro_budget_t *budget = faro_budget_of(manager, buffer->kind);
    if (manager->is_closed || buffer->source == NULL ||
        buffer->source != manager->pools[buffer->kind].source ||
        (buffer->is_disowned && budget->used + budget->idle + buffer->capacity > budget->limit)) {
        return NULL;
    }
    return idle_list(manager, buffer->kind, buffer->capacity, buffer->is_outgoing);
}

void faro_buffer_release(faro_buffer_t *buffer)
{
    if (buffer == NULL || atomic_fetch_sub(&buffer->references, 1) > 1) {
        return;
    }
    faro_buffer_manager_t *manager = buffer->manager;
    const faro_memory_kind_t kind = buffer->kind;
    const size_t counted = buffer->is_disowned ? 0 : buffer->capacity;

    faro_memory_hold(manager); /* the buffer may be all that keeps it */
    pthread_mutex_lock(&manager->lock);
    faro_link_t *idle = place_to_idle(buffer);
    if (idle != NULL) {
        buffer->is_disowned = false;
        faro_list_insert_after(idle, &buffer->link);
        faro_budget_of(manager, kind)->idle += buffer->capacity;
        faro_budget_refund(manager, kind, counted);
    }
    pthread_mutex_unlock(&manager->lock);

    if (idle == NULL) {
        faro_buffer_destroy(buffer);
        faro_budget_refund(manager, kind, counted);
    }
    faro_memory_drop(manager);
}

void *faro_buffer_data(const faro_buffer_t *buffer)
{
    return buffer->data;
}

size_t faro_buffer_size(const faro_buffer_t *buffer)
{
    return buffer->size;
}

faro_memory_kind_t faro_buffer_kind(const faro_buffer_t *buffer)
{
    return buffer->kind;
}

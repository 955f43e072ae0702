/* Buffers, and the pools that keep them for reuse. */
#include "opal/memory_state.h"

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

static void destroy(faro_buffer_t *buffer)
{
    if (buffer->source != NULL) {
        const faro_allocator_t *allocator = &buffer->source->allocator;
        allocator->free(allocator->arg, buffer->data, buffer->capacity);
    } else if (buffer->release != NULL) {
        buffer->release(buffer->data, buffer->size, buffer->release_arg);
    }
    free(buffer);
}

static void destroy_all(faro_link_t *buffers)
{
    for (faro_link_t *link; (link = faro_list_pop_front(buffers)) != NULL;) {
        destroy(FARO_CONTAINER_OF(link, faro_buffer_t, link));
    }
}

/* Under the lock: moves a pool's idle buffers to `evicted`, the largest and coldest first, until
 * no more than `resident` bytes are. */
static void evict(faro_buffer_manager_t *manager, faro_memory_kind_t kind, size_t resident,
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
            evict(manager, each, budget->limit, &evicted);
        }
    }
    const size_t resident = budget->used + budget->idle;
    const size_t excess = faro_min(budget->idle, resident - faro_min(resident, budget->limit));
    pthread_mutex_unlock(&manager->lock);
    destroy_all(&evicted);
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
        faro_list_push_back(&manager->live, link);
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

    pthread_mutex_lock(&manager->lock);
    faro_list_push_back(&manager->live, &self->link);
    pthread_mutex_unlock(&manager->lock);
    *buffer = self;
    return FARO_OK;

free_buffer:
    free(self);
refund:
    faro_budget_refund(manager, model->kind, model->capacity);
    return status;
}

faro_status_t faro_memory_allocate(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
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

void faro_buffer_release(faro_buffer_t *buffer)
{
    if (buffer == NULL || atomic_fetch_sub(&buffer->references, 1) > 1) {
        return;
    }
    faro_buffer_manager_t *manager = buffer->manager;
    const faro_memory_kind_t kind = buffer->kind;
    faro_budget_t *budget = faro_budget_of(manager, kind);
    const size_t capacity = buffer->capacity;
    faro_link_t *idle = NULL;

    pthread_mutex_lock(&manager->lock);
    faro_list_remove(&buffer->link);
    if (buffer->source != NULL && buffer->source == manager->pools[buffer->kind].source) {
        idle = idle_list(manager, buffer->kind, capacity, buffer->is_outgoing);
    }
    if (idle != NULL) {
        faro_list_insert_after(idle, &buffer->link);
        budget->idle += capacity;
        faro_budget_refund(manager, kind, capacity);
    }
    pthread_mutex_unlock(&manager->lock);

    if (idle == NULL) {
        destroy(buffer);
        faro_budget_refund(manager, kind, capacity);
    }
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
    evict(manager, kind, 0, &evicted);
    pthread_mutex_unlock(&manager->lock);
    destroy_all(&evicted);
    return FARO_OK;
}

faro_status_t faro_memory_create(faro_loop_t *loop, size_t host_limit, size_t device_limit,
                                 faro_buffer_manager_t **manager)
{
    /* Far enough from SIZE_MAX that sums of sizes cannot wrap. */
    const size_t no_limit = SIZE_MAX / 8;
    faro_buffer_manager_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("the buffer manager");
    }
    *self = (faro_buffer_manager_t){
        .loop = loop,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .host = {.parameter = "memory_limit", .limit = faro_min(host_limit - 1, no_limit) + 1},
        .device = {.parameter = "device_memory_limit",
                   .limit = faro_min(device_limit - 1, no_limit) + 1},
        .spill_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    faro_list_init(&self->live);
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

void faro_memory_destroy(faro_buffer_manager_t *manager)
{
    if (manager == NULL) {
        return;
    }
    /* Newest first: a release function may drop references to older buffers. */
    while (!faro_list_is_empty(&manager->live)) {
        faro_link_t *newest = manager->live.prev;
        faro_list_remove(newest);
        destroy(FARO_CONTAINER_OF(newest, faro_buffer_t, link));
    }
    for (size_t kind = 0; kind < FARO_NUM_KINDS; kind++) {
        faro_pool_t *pool = &manager->pools[kind];
        for (size_t index = 0; index < FARO_NUM_LISTS; index++) {
            destroy_all(&pool->idle[index]);
        }
        for (faro_pool_source_t *source; (source = pool->source) != NULL; free(source)) {
            pool->source = source->older;
        }
    }
    for (faro_trimmer_t *trimmer; (trimmer = manager->trimmers) != NULL; free(trimmer)) {
        manager->trimmers = trimmer->next;
    }
    faro_spill_functions_clear(manager);
    faro_host_memory_cleanup(&manager->host_memory);
    free(manager);
}

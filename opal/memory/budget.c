/*
 * Holding a context to its limits.
 *
 *     0 ............................ limit - headroom ........ limit ........ limit + overdraft
 *     anything is admitted           spilling starts           only data in transit
 */
#include "opal/memory/memory_state.h"

/* How long an allocation waits for room that is held by data in transit, while none of that moves.
 * It outlasts a peer's stall, and yet ends a wait for a peer that in turn waits for this rank. */
enum { TRANSIT_PATIENCE_MS = 10 * 60 * 1000 };
/* How often in a row spilling may claim to have freed memory while no less is used. A few times are
 * usual, since a slab comes free only with its last block. */
enum { MOST_FRUITLESS_SPILLS = 1024 };

typedef struct transit_watch {
    const faro_buffer_manager_t *manager;
    unsigned ends;
} transit_watch_t;

/* Kept free for receiving and for reading back. */
static size_t headroom(const faro_budget_t *budget)
{
    return faro_min(budget->limit / 8, 16 * FARO_MIB);
}

faro_status_t faro_memory_check(const faro_buffer_manager_t *manager, faro_memory_kind_t kind)
{
    if (manager == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the buffer manager is NULL");
    }
    if ((unsigned)kind >= FARO_NUM_KINDS) {
        return faro_fail(FARO_ERR_INVALID, "%d is not a kind of memory", (int)kind);
    }
    return FARO_OK;
}

static void raise_peak(atomic_size_t *peak, size_t used)
{
    size_t seen = atomic_load(peak);
    while (used > seen && !atomic_compare_exchange_weak(peak, &seen, used)) {
    }
}

bool faro_budget_try_charge(faro_buffer_manager_t *manager, faro_memory_kind_t kind, size_t size,
                            size_t ceiling)
{
    faro_budget_t *budget = faro_budget_of(manager, kind);
    faro_usage_t *usage = &manager->usage[kind];
    size_t used = atomic_load(&budget->used);
    do {
        if (used + size > ceiling) {
            return false;
        }
    } while (!atomic_compare_exchange_weak(&budget->used, &used, used + size));

    raise_peak(&budget->peak, used + size);
    raise_peak(&usage->peak, atomic_fetch_add(&usage->used, size) + size);
    return true;
}

void faro_budget_refund(faro_buffer_manager_t *manager, faro_memory_kind_t kind, size_t size)
{
    atomic_fetch_sub(&manager->usage[kind].used, size);
    atomic_fetch_sub(&faro_budget_of(manager, kind)->used, size);
}

/* Spills until `size` more bytes would leave the headroom free. FARO_END if nothing would spill. */
static faro_status_t spill_for(faro_buffer_manager_t *manager, faro_memory_kind_t kind, size_t size)
{
    const faro_budget_t *budget = faro_budget_of(manager, kind);
    const size_t ceiling = budget->limit - headroom(budget);
    faro_status_t status = FARO_OK;

    /* Whoever had the lock before us may have made the room. */
    pthread_mutex_lock(&manager->spill_lock);
    const size_t wanted = atomic_load(&budget->used) + size;
    if (wanted > ceiling) {
        size_t freed = 0;
        /* Freeing more than is needed makes the writes large and few. */
        const size_t more = faro_max(headroom(budget), budget->limit / 16);
        status = faro_spill_functions_run(manager, kind, wanted - ceiling + more, &freed);
        if (status == FARO_OK && freed == 0) {
            status = FARO_END;
        }
    }
    pthread_mutex_unlock(&manager->spill_lock);
    return status;
}

static bool transit_has_moved(void *arg)
{
    const transit_watch_t *watch = arg;
    return atomic_load(&watch->manager->transit_ends) != watch->ends;
}

/* Whether the request would fit if all that is in transit were gone. */
static bool transit_is_in_the_way(const faro_budget_t *budget, size_t size, size_t transit,
                                  faro_need_t need)
{
    return transit > 0 &&
           atomic_load(&budget->used) + size <=
               budget->limit + transit + (need == FARO_NEED_TRANSIT ? FARO_MEMORY_OVERDRAFT : 0);
}

static faro_status_t refuse(const faro_budget_t *budget, size_t size)
{
    if (size > budget->limit) {
        return faro_fail(FARO_ERR_LIMIT, "%zu bytes are more than %s, which is %zu", size,
                         budget->parameter, budget->limit);
    }
    return faro_fail(FARO_ERR_LIMIT,
                     "%zu more bytes do not fit in %s, which is %zu: %zu are held by open slots, "
                     "kept messages, reservations and transfers, which cannot be spilled",
                     size, budget->parameter, budget->limit, atomic_load(&budget->used));
}

FARO_SLOW_PATH static faro_status_t charge_under_pressure(faro_buffer_manager_t *manager,
                                                          faro_memory_kind_t kind, size_t size,
                                                          faro_need_t need)
{
    faro_budget_t *budget = faro_budget_of(manager, kind);
    for (unsigned fruitless = 0;;) {
        transit_watch_t watch = {manager, atomic_load(&manager->transit_ends)};
        const size_t before = atomic_load(&budget->used);
        const faro_status_t status =
            fruitless < MOST_FRUITLESS_SPILLS ? spill_for(manager, kind, size) : FARO_END;
        fruitless = atomic_load(&budget->used) < before ? 0 : fruitless + 1;
        const size_t transit = atomic_load(&manager->transit);
        if (faro_budget_try_charge(manager, kind, size, budget->limit - headroom(budget))) {
            return FARO_OK;
        }
        if (status == FARO_OK) {
            continue;
        }
        /* Nothing more will spill. Data in transit is moved to the overdraft before we give up. */
        const size_t overdraft = need == FARO_NEED_TRANSIT
                                     ? FARO_MEMORY_OVERDRAFT
                                     : faro_min(transit, FARO_MEMORY_OVERDRAFT);
        if (faro_budget_try_charge(manager, kind, size,
                                   budget->limit + (status == FARO_END ? overdraft : 0))) {
            return FARO_OK;
        }
        if (status != FARO_END) {
            return status;
        }
        if (transit_has_moved(&watch)) {
            continue; /* what has just arrived may be fit to spill by now */
        }
        if (!transit_is_in_the_way(budget, size, transit, need) ||
            manager->waiter.wait(manager->waiter.loop, transit_has_moved, &watch,
                                 TRANSIT_PATIENCE_MS) != FARO_OK) {
            return refuse(budget, size);
        }
    }
}

faro_status_t faro_budget_charge(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                 size_t size, faro_need_t need)
{
    faro_budget_t *budget = faro_budget_of(manager, kind);
    if (size > budget->limit) {
        return refuse(budget, size);
    }
    if (faro_budget_try_charge(manager, kind, size,
                               need == FARO_NEED_NOW ? SIZE_MAX
                                                     : budget->limit - headroom(budget))) {
        return FARO_OK;
    }
    return charge_under_pressure(manager, kind, size, need);
}

bool faro_memory_has_room(const faro_buffer_manager_t *manager, size_t size)
{
    return faro_memory_has_room_in(manager, FARO_MEMORY_HOST, size);
}

faro_status_t faro_memory_make_room(faro_buffer_manager_t *manager)
{
    const faro_budget_t *budget = &manager->host;
    if (faro_memory_has_room(manager, 0)) {
        return FARO_OK;
    }
    const faro_status_t status = spill_for(manager, FARO_MEMORY_HOST, 0);
    return status == FARO_END || atomic_load(&budget->used) <= budget->limit ? FARO_OK : status;
}

faro_status_t faro_memory_spill_excess(faro_buffer_manager_t *manager, size_t *spilled)
{
    static const faro_memory_kind_t order[] = {FARO_MEMORY_DEVICE, FARO_MEMORY_HOST};
    faro_status_t status = faro_memory_check(manager, FARO_MEMORY_HOST);
    size_t total = 0;
    for (size_t i = 0; i < FARO_ARRAY_SIZE(order) && status == FARO_OK; i++) {
        const faro_budget_t *budget = faro_budget_of(manager, order[i]);
        const size_t used = atomic_load(&budget->used);
        size_t freed = 0;
        if (used > budget->limit) {
            status = faro_spill_functions_run(manager, order[i], used - budget->limit, &freed);
        }
        total += freed;
    }
    if (status == FARO_OK && spilled != NULL) {
        *spilled = total;
    }
    return status;
}

void faro_memory_charge(faro_buffer_manager_t *manager, size_t size)
{
    faro_budget_try_charge(manager, FARO_MEMORY_HOST, size, SIZE_MAX);
}

void faro_memory_refund(faro_buffer_manager_t *manager, size_t size)
{
    faro_budget_refund(manager, FARO_MEMORY_HOST, size);
}

void faro_memory_transit_begin(faro_buffer_manager_t *manager, size_t size)
{
    atomic_fetch_add(&manager->transit, size);
}

void faro_memory_transit_end(faro_buffer_manager_t *manager, size_t size)
{
    if (size > 0) {
        atomic_fetch_sub(&manager->transit, size);
        atomic_fetch_add(&manager->transit_ends, 1);
    }
}

void faro_memory_transit_end_and_wake(faro_buffer_manager_t *manager, size_t size)
{
    faro_memory_transit_end(manager, size);
    manager->waiter.wake(manager->waiter.loop);
}

faro_status_t faro_memory_reserve(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                  size_t size)
{
    faro_status_t status = faro_memory_check(manager, kind);
    if (status == FARO_OK) {
        status = faro_budget_charge(manager, kind, size, FARO_NEED_ORDINARY);
    }
    if (status == FARO_OK) {
        pthread_mutex_lock(&manager->lock);
        faro_budget_of(manager, kind)->reserved += size;
        pthread_mutex_unlock(&manager->lock);
        faro_pool_trim(manager, kind);
    }
    return status;
}

faro_status_t faro_memory_release(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                  size_t size)
{
    const faro_status_t status = faro_memory_check(manager, kind);
    if (status != FARO_OK) {
        return status;
    }
    faro_budget_t *budget = faro_budget_of(manager, kind);
    pthread_mutex_lock(&manager->lock);
    const size_t reserved = budget->reserved;
    if (size <= reserved) {
        budget->reserved -= size;
        faro_budget_refund(manager, kind, size);
    }
    pthread_mutex_unlock(&manager->lock);
    return size <= reserved
               ? FARO_OK
               : faro_fail(FARO_ERR_INVALID, "cannot release %zu bytes: only %zu are reserved",
                           size, reserved);
}

static const faro_budget_t *budget_to_read(const faro_buffer_manager_t *manager,
                                           faro_memory_kind_t kind)
{
    return kind == FARO_MEMORY_DEVICE ? &manager->device : &manager->host;
}

bool faro_memory_has_room_in(const faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                             size_t size)
{
    const faro_budget_t *budget = budget_to_read(manager, kind);
    return atomic_load(&budget->used) + size <= budget->limit - headroom(budget);
}

size_t faro_memory_limit(const faro_buffer_manager_t *manager, faro_memory_kind_t kind)
{
    return budget_to_read(manager, kind)->limit;
}

size_t faro_memory_used(const faro_buffer_manager_t *manager, faro_memory_kind_t kind)
{
    return atomic_load(&budget_to_read(manager, kind)->used);
}

size_t faro_memory_peak(const faro_buffer_manager_t *manager, faro_memory_kind_t kind)
{
    return atomic_load(&budget_to_read(manager, kind)->peak);
}

size_t faro_memory_peak_of_kind(const faro_buffer_manager_t *manager, faro_memory_kind_t kind)
{
    return atomic_load(&manager->usage[kind].peak);
}

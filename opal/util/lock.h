/*
 * A recursive lock for the hottest paths: inline, with one atomic instruction to take it and one to
 * release it. The calls of a pthread mutex show in the latency of a small message. Zeroed, it is
 * free.
 */
#ifndef FARO_OPAL_LOCK_H
#define FARO_OPAL_LOCK_H

#include "opal/util/util.h"

#include <stdatomic.h>

enum { FARO_LOCK_FREE = 0, FARO_LOCK_HELD, FARO_LOCK_AWAITED };

typedef struct faro_lock {
    atomic_int state;
    unsigned retakes; /* by its holder */
    _Atomic(const void *) holder;
} faro_lock_t;

/* Its address names the thread. */
extern FARO_THREAD_LOCAL char faro_this_thread;

void faro_lock_await(faro_lock_t *lock);
void faro_lock_wake_one(faro_lock_t *lock);

static inline bool faro_lock_is_mine(const faro_lock_t *lock)
{
    return atomic_load_explicit(&lock->holder, memory_order_relaxed) == &faro_this_thread;
}

/* False if any thread holds it, this one too. */
static inline bool faro_lock_try(faro_lock_t *lock)
{
    int expected = FARO_LOCK_FREE;
    if (FARO_UNLIKELY(!atomic_compare_exchange_strong(&lock->state, &expected, FARO_LOCK_HELD))) {
        return false;
    }
    atomic_store_explicit(&lock->holder, &faro_this_thread, memory_order_relaxed);
    return true;
}

static inline void faro_lock_take(faro_lock_t *lock)
{
    if (FARO_UNLIKELY(faro_lock_is_mine(lock))) {
        lock->retakes++;
    } else if (!faro_lock_try(lock)) {
        faro_lock_await(lock);
    }
}

static inline void faro_lock_release(faro_lock_t *lock)
{
    if (FARO_UNLIKELY(lock->retakes > 0)) {
        lock->retakes--;
        return;
    }
    atomic_store_explicit(&lock->holder, NULL, memory_order_relaxed);
    if (FARO_UNLIKELY(atomic_exchange(&lock->state, FARO_LOCK_FREE) == FARO_LOCK_AWAITED)) {
        faro_lock_wake_one(lock);
    }
}

#endif

/*
 * A lock for the hottest paths: one atomic instruction to take it and one to release it. The calls
 * of a pthread mutex, which first dispatch on its kind, showed in the latency of a small message.
 * Zeroed, it is free. It is not recursive.
 */
#ifndef FARO_OPAL_LOCK_H
#define FARO_OPAL_LOCK_H

#include "opal/util.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FARO_LOCK_FREE = 0, FARO_LOCK_HELD, FARO_LOCK_AWAITED };

typedef struct faro_lock {
    atomic_int state;
} faro_lock_t;

static inline bool faro_lock_try(faro_lock_t *lock)
{
    int expected = FARO_LOCK_FREE;
    return atomic_compare_exchange_strong(&lock->state, &expected, FARO_LOCK_HELD);
}

static inline void faro_lock_take(faro_lock_t *lock)
{
    if (FARO_LIKELY(faro_lock_try(lock))) {
        return;
    }
    /* Having slept, we cannot know that nobody else does, so we take it as awaited. */
    while (atomic_exchange(&lock->state, FARO_LOCK_AWAITED) != FARO_LOCK_FREE) {
        /* Whatever ends the sleep, the loop looks again. */
        (void)syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, FARO_LOCK_AWAITED, NULL);
    }
}

static inline void faro_lock_release(faro_lock_t *lock)
{
    if (FARO_UNLIKELY(atomic_exchange(&lock->state, FARO_LOCK_FREE) == FARO_LOCK_AWAITED)) {
        (void)syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
    }
}

#endif

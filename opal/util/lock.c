/* What the lock does when threads meet at it. */
#include "opal/util/lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

FARO_THREAD_LOCAL char faro_this_thread;

void faro_lock_await(faro_lock_t *lock)
{
    /* Having slept, we cannot know that nobody else does, so we take it as awaited. */
    while (atomic_exchange(&lock->state, FARO_LOCK_AWAITED) != FARO_LOCK_FREE) {
        /* Whatever ends the sleep, the loop looks again. */
        (void)syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, FARO_LOCK_AWAITED, NULL);
    }
    atomic_store_explicit(&lock->holder, &faro_this_thread, memory_order_relaxed);
}

void faro_lock_wake_one(faro_lock_t *lock)
{
    (void)syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1); /* cannot fail */
}

/*
 * Waiting on the progress loop: spin, then yield, then sleep.
 *
 * Of the threads that sleep, one watches the driver and the others wait on a condition variable.
 * A sleeper sets `asleep` and then reads the epoch; a waker moves the epoch and then reads
 * `asleep`. So one of them always sees the other.
 */
#include "opal/progress/loop_state.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

enum { TURNS_BEFORE_YIELDING = 8 };

#define SPIN_NS FARO_NS_PER_MS
#define SHORTEST_NAP_NS (20 * FARO_NS_PER_US)
#define USUAL_NAP_NS (4 * FARO_NS_PER_MS)
#define LONGEST_PAUSE_NS (16 * FARO_NS_PER_MS)
/* How long a thread that may not turn the loop waits for one that may. */
#define UNSERVED_NS (5 * FARO_NS_PER_S)

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static struct timespec to_timespec(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / FARO_NS_PER_S, .tv_nsec = ns % FARO_NS_PER_S};
}

void faro_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ns)
{
    const struct timespec deadline = to_timespec(deadline_ns);
    /* Callers look at their condition and the clock again, whatever ended the wait. */
    (void)pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &deadline);
}

uint64_t faro_loop_epoch(const faro_loop_t *loop)
{
    return atomic_load(&loop->gate.epoch);
}

void faro_loop_wake_sleepers(faro_loop_t *loop)
{
    pthread_mutex_lock(&loop->sleep_lock);
    atomic_store(&loop->gate.asleep, false);
    if (loop->polling) {
        (void)eventfd_write(loop->wake_fd, 1); /* fails only if it is readable already */
    }
    pthread_cond_broadcast(&loop->woken);
    pthread_mutex_unlock(&loop->sleep_lock);
}

int64_t faro_quiet_ns(faro_quiet_t *quiet, uint64_t epoch, int64_t now)
{
    if (quiet->epoch != epoch) {
        *quiet = (faro_quiet_t){epoch, now};
    }
    return now - quiet->since_ns;
}

/* Waking up is all that a long wait costs, and a busy virtual machine makes it dear. So a pause may
 * add a 64th to the wait. */
int64_t faro_stretch_pause(int64_t pause_ns, int64_t quiet_ns)
{
    const int64_t stretched_ns = earlier(quiet_ns / 64, LONGEST_PAUSE_NS);
    return stretched_ns > pause_ns ? stretched_ns : pause_ns;
}

/* The functions from here to sleep_until hold sleep_lock. */

static bool may_fall_asleep(faro_loop_t *loop, uint64_t epoch)
{
    atomic_store(&loop->gate.asleep, true);
    return faro_loop_epoch(loop) == epoch;
}

/* A driver that cannot wake us is polled ever more rarely: a nap adds an eighth at most. */
static int64_t nap_end_ns(faro_loop_t *loop, uint64_t epoch)
{
    const int64_t now = faro_now_ns();
    const int64_t quiet_ns = faro_quiet_ns(&loop->quiet, epoch, now);
    const int64_t nap_ns = earlier(SHORTEST_NAP_NS + quiet_ns / 8, USUAL_NAP_NS);
    return now + faro_stretch_pause(nap_ns, quiet_ns);
}

static void poll_driver(faro_loop_t *loop, int fd, int64_t deadline_ns)
{
    struct pollfd fds[] = {{.fd = loop->wake_fd, .events = POLLIN}, {.fd = fd, .events = POLLIN}};
    const int64_t now = faro_now_ns();
    const struct timespec timeout = to_timespec(deadline_ns > now ? deadline_ns - now : 0);

    loop->polling = true;
    pthread_mutex_unlock(&loop->sleep_lock);
    /* A failure, such as a signal, is an early wake-up. */
    if (ppoll(fds, FARO_ARRAY_SIZE(fds), &timeout, NULL) > 0 && fds[0].revents != 0) {
        eventfd_t count;
        (void)eventfd_read(fds[0].fd, &count);
    }
    pthread_mutex_lock(&loop->sleep_lock);
    loop->polling = false;
}

static faro_status_t arm_driver(faro_loop_t *loop, int *fd)
{
    if (loop->driver.arm == NULL) {
        return loop->driver.progress == NULL ? FARO_OK : FARO_ERR_NOT_SUPPORTED;
    }
    pthread_mutex_unlock(&loop->sleep_lock);
    faro_loop_lock(loop);
    const faro_status_t status = loop->driver.arm(loop->driver.arg, fd);
    faro_loop_unlock(loop);
    if (status == FARO_ERR_AGAIN) {
        (void)sched_yield(); /* the driver may be waiting for a peer on this very core */
    }
    pthread_mutex_lock(&loop->sleep_lock);
    return status;
}

static void watch_driver(faro_loop_t *loop, uint64_t epoch, int64_t deadline_ns)
{
    int fd = -1;
    const faro_status_t status = arm_driver(loop, &fd);
    if (status == FARO_ERR_AGAIN || !may_fall_asleep(loop, epoch)) {
        return;
    }
    if (status == FARO_OK && fd >= 0 && loop->wake_fd < 0) {
        loop->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); /* without it we take naps */
    }
    if (status == FARO_OK && fd < 0) {
        faro_cond_wait_until(&loop->woken, &loop->sleep_lock, deadline_ns);
    } else if (status == FARO_OK && loop->wake_fd >= 0) {
        poll_driver(loop, fd, deadline_ns);
    } else {
        faro_cond_wait_until(&loop->woken, &loop->sleep_lock,
                             earlier(deadline_ns, nap_end_ns(loop, epoch)));
    }
}

static void sleep_until(faro_loop_t *loop, uint64_t epoch, int64_t deadline_ns, bool may_watch)
{
    pthread_mutex_lock(&loop->sleep_lock);
    if (atomic_load(&loop->nappers) > 0) {
        deadline_ns = earlier(deadline_ns, nap_end_ns(loop, epoch));
    }
    if (!loop->watched && may_watch) {
        if (loop->polls_device) {
            deadline_ns = earlier(deadline_ns, nap_end_ns(loop, epoch));
        }
        loop->watched = true;
        watch_driver(loop, epoch, deadline_ns);
        loop->watched = false;
        pthread_cond_broadcast(&loop->woken); /* this thread may not be back to watch */
    } else if (may_fall_asleep(loop, epoch)) {
        faro_cond_wait_until(&loop->woken, &loop->sleep_lock, deadline_ns);
    }
    pthread_mutex_unlock(&loop->sleep_lock);
}

void faro_loop_begin_naps(faro_loop_t *loop)
{
    atomic_fetch_add(&loop->nappers, 1);
    atomic_fetch_add(&loop->gate.epoch, 1); /* so that the first naps are short */
}

void faro_loop_end_naps(faro_loop_t *loop)
{
    atomic_fetch_sub(&loop->nappers, 1);
}

void faro_loop_sleep(faro_loop_t *loop, uint64_t epoch, int64_t deadline_ns)
{
    sleep_until(loop, epoch, deadline_ns, faro_loop_may_turn(loop));
}

static faro_status_t wait_turning(faro_loop_t *loop, bool (*done)(void *), void *arg,
                                  int64_t deadline_ns)
{
    unsigned idle_turns = 0;
    int64_t busy_ns = faro_now_ns();
    for (;;) {
        const uint64_t epoch = faro_loop_epoch(loop);
        const unsigned count = faro_loop_progress(loop);
        if (done(arg)) {
            return FARO_OK;
        }
        const int64_t now = faro_now_ns();
        if (now >= deadline_ns) {
            return FARO_ERR_TIMEOUT;
        }
        if (count > 0) {
            idle_turns = 0;
            busy_ns = now;
        } else if (now - busy_ns > SPIN_NS) {
            faro_loop_sleep(loop, epoch, deadline_ns);
        } else if (++idle_turns > TURNS_BEFORE_YIELDING) {
            (void)sched_yield();
        }
    }
}

static faro_status_t wait_for_home_thread(faro_loop_t *loop, bool (*done)(void *), void *arg,
                                          int64_t deadline_ns)
{
    unsigned turns = atomic_load(&loop->turns);
    int64_t patience_ns = faro_now_ns() + UNSERVED_NS;
    for (;;) {
        const uint64_t epoch = faro_loop_epoch(loop);
        if (done(arg)) {
            return FARO_OK;
        }
        const int64_t now = faro_now_ns();
        if (now >= deadline_ns) {
            return FARO_ERR_TIMEOUT;
        }
        if (turns != atomic_load(&loop->turns) || atomic_load(&loop->waiters) > 0) {
            turns = atomic_load(&loop->turns);
            patience_ns = now + UNSERVED_NS;
        } else if (now >= patience_ns) {
            const char *hint = loop->driver.access_hint;
            return faro_fail(FARO_ERR_STATE,
                             "only the thread that made the context may drive the engine, and it "
                             "has not done so while this thread waited%s%s",
                             hint != NULL ? ": " : "", hint != NULL ? hint : "");
        }
        sleep_until(loop, epoch, earlier(deadline_ns, patience_ns), false);
    }
}

static faro_status_t wait_until(faro_loop_t *loop, bool (*done)(void *arg), void *arg,
                                int64_t timeout_ms, bool may_turn)
{
    if (done(arg)) {
        return FARO_OK;
    }
    if (faro_loop_is_locked_by_me(loop)) {
        return faro_fail(FARO_ERR_STATE, "a callback of the engine cannot wait");
    }
    const int64_t deadline_ns = faro_deadline_ns(timeout_ms);
    if (!may_turn) {
        return wait_for_home_thread(loop, done, arg, deadline_ns);
    }
    atomic_fetch_add(&loop->waiters, 1);
    const faro_status_t status = wait_turning(loop, done, arg, deadline_ns);
    if (atomic_fetch_sub(&loop->waiters, 1) == 1) {
        faro_loop_unpark_thread(loop);
    }
    return status;
}

faro_status_t faro_loop_wait(faro_loop_t *loop, bool (*done)(void *arg), void *arg,
                             int64_t timeout_ms)
{
    return wait_until(loop, done, arg, timeout_ms, faro_loop_may_turn(loop));
}

faro_status_t faro_loop_wait_in_passing(faro_loop_t *loop, bool (*done)(void *arg), void *arg,
                                        int64_t timeout_ms)
{
    return wait_until(loop, done, arg, timeout_ms, faro_loop_may_enter(loop));
}

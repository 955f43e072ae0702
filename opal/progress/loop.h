/*
 * The progress loop of one context.
 *
 * It has one driver (the engine), which is polled, and any number of tasks, which run when they
 * have been scheduled. So a turn with nothing to do costs the same however much is registered.
 * Whichever threads are inside the library turn it.
 */
#ifndef FARO_OPAL_LOOP_H
#define FARO_OPAL_LOOP_H

#include "opal/util/list.h"
#include "opal/util/lock.h"
#include "opal/util/services.h"

/* Which threads may turn the loop; the values of faro_threads_t. */
typedef enum faro_loop_access {
    FARO_LOOP_ANY_THREAD = 0,
    FARO_LOOP_ON_REQUEST = 1, /* the home thread always, others only in explicit calls */
    FARO_LOOP_HOME_THREAD = 2
} faro_loop_access_t;

typedef struct faro_loop_driver {
    void *arg;
    /* Both are called with the loop's lock held once, and follow the slots of faro_comm_ops_t. */
    unsigned (*progress)(void *arg);
    faro_status_t (*arm)(void *arg, int *fd);
    faro_loop_access_t access;
    /* Ends the message of a wait that no permitted thread serves. */
    const char *access_hint;
} faro_loop_driver_t;

/* The accelerator, whose events cannot wake a sleeper. */
typedef struct faro_loop_device {
    void *arg;
    /* With no lock held, perhaps beside itself. Returns how much it found to do. */
    unsigned (*poll)(void *arg);
    /* Called once on the progress thread. */
    void (*bind_thread)(void *arg);
    /* Around each turn, unless they are NULL. `leave` is given what `enter` returned. */
    int (*enter)(void *arg);
    void (*leave)(void *arg, int entered);
} faro_loop_device_t;

/* Work that runs with no lock held, and never beside itself. */
typedef struct faro_task {
    void (*run)(struct faro_task *task);
    faro_link_t link;
    bool scheduled;
    struct faro_task_run *running;
} faro_task_t;

/* A task that faro_loop_schedule leaves alone until faro_loop_start_task. */
#define FARO_TASK_HELD(function)                                                                   \
    {                                                                                              \
        .run = (function), .scheduled = true                                                       \
    }

/* A loop starts with this: what the calls on the path of a small message need, to be inline. */
typedef struct faro_loop_gate {
    faro_lock_t lock;
    atomic_uint drives; /* a sign of life, for the progress thread */
    atomic_bool asleep; /* somebody sleeps, and has not been woken yet */
    atomic_uint_fast64_t epoch;
} faro_loop_gate_t;

static inline faro_loop_gate_t *faro_loop_gate(faro_loop_t *loop)
{
    return (faro_loop_gate_t *)(void *)loop;
}

/* Increments may be lost; only change matters. */
static inline void faro_loop_note_life(atomic_uint *sign)
{
    atomic_store_explicit(sign, atomic_load_explicit(sign, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* The calling thread is the loop's home thread. */
faro_status_t faro_loop_create(faro_loop_t **loop);
void faro_loop_destroy(faro_loop_t *loop);

/* The driver is copied; NULL removes it. Only while no other thread uses the loop. */
void faro_loop_set_driver(faro_loop_t *loop, const faro_loop_driver_t *driver);

/* `device` lasts for as long as the loop is turned. It is polled only on request, and sleeps are
 * naps meanwhile. Both from any thread, with any lock held. */
void faro_loop_set_device(faro_loop_t *loop, const faro_loop_device_t *device);
void faro_loop_poll_device(faro_loop_t *loop, bool is_wanted);

/* The engine's lock, which also guards the exchange. It is recursive. */
static inline void faro_loop_lock(faro_loop_t *loop)
{
    faro_lock_take(&faro_loop_gate(loop)->lock);
}

static inline void faro_loop_unlock(faro_loop_t *loop)
{
    faro_lock_release(&faro_loop_gate(loop)->lock);
}

static inline bool faro_loop_is_locked_by_me(const faro_loop_t *loop)
{
    return faro_lock_is_mine(&((const faro_loop_gate_t *)(const void *)loop)->lock);
}

/* Whether this thread is inside a callback of the engine, or a task. */
bool faro_loop_is_inside(faro_loop_t *loop);

/* Whether this thread may enter the library beneath the engine now. */
bool faro_loop_may_enter(const faro_loop_t *loop);

/* Whether an explicit call on this thread may turn the loop. */
bool faro_loop_may_turn(const faro_loop_t *loop);

/* Takes the lock for a driver that polls itself, on the program's request, where that may turn the
 * loop. False if the lock is taken, by this thread too. */
static inline bool faro_loop_try_drive(faro_loop_t *loop)
{
    faro_loop_note_life(&faro_loop_gate(loop)->drives);
    return faro_lock_try(&faro_loop_gate(loop)->lock);
}

/* One whole turn on the program's request: the driver, then the scheduled tasks. */
unsigned faro_loop_progress(faro_loop_t *loop);
/* One whole turn in passing, as an insert takes, if this thread is allowed that. */
unsigned faro_loop_poll(faro_loop_t *loop);

/* Turns the loop, and sleeps when it is idle, until `done` holds. Whoever makes it hold, other than
 * in a turn of the loop, calls faro_loop_wake. FARO_ERR_TIMEOUT sets no message. FARO_ERR_STATE
 * inside a callback of the engine, or when only another thread may turn the loop and none does. */
faro_status_t faro_loop_wait(faro_loop_t *loop, bool (*done)(void *arg), void *arg,
                             int64_t timeout_ms);

/* The same inside a call such as an insert, which on most threads of a FARO_LOOP_ON_REQUEST driver
 * must leave the turning to others. */
faro_status_t faro_loop_wait_in_passing(faro_loop_t *loop, bool (*done)(void *arg), void *arg,
                                        int64_t timeout_ms);

/* Around a wait whose condition another process can make hold without waking this one, as in shared
 * memory. Sleeps are naps meanwhile. */
void faro_loop_begin_naps(faro_loop_t *loop);
void faro_loop_end_naps(faro_loop_t *loop);

/* For waits of another shape: read the epoch, check the condition, then sleep. The sleep ends when
 * the epoch has moved, the driver may have something, a nap is over, or at `deadline_ns`. */
uint64_t faro_loop_epoch(const faro_loop_t *loop);
void faro_loop_sleep(faro_loop_t *loop, uint64_t epoch, int64_t deadline_ns);

/* The unusual case of faro_loop_wake. */
void faro_loop_wake_sleepers(faro_loop_t *loop);

/* Moves the epoch. From any thread, with any lock held; cheap when nobody sleeps. */
static inline void faro_loop_wake(faro_loop_t *loop)
{
    atomic_fetch_add(&faro_loop_gate(loop)->epoch, 1);
    if (FARO_UNLIKELY(atomic_load(&faro_loop_gate(loop)->asleep))) {
        faro_loop_wake_sleepers(loop);
    }
}

/* The initializer of a faro_memory_waiter_t. */
#define FARO_LOOP_WAITER(loop)                                                                     \
    {                                                                                              \
        loop, faro_loop_wait_in_passing, faro_loop_wake                                            \
    }

/* The task runs at least once after this. From any thread, with any lock held. */
void faro_loop_schedule(faro_loop_t *loop, faro_task_t *task);
/* Schedules a task that was held. */
void faro_loop_start_task(faro_loop_t *loop, faro_task_t *task);
/* Unschedules the task, and waits for it unless the caller is inside it. It is then held, and may
 * be freed. */
void faro_loop_retire(faro_loop_t *loop, faro_task_t *task);

/* Says where the progress thread is to run. Before it starts. */
void faro_loop_place_thread(faro_loop_t *loop, const faro_placement_t *placement);
/* Starts the thread that turns the loop while no other does, unless it runs already or the driver
 * forbids it. */
faro_status_t faro_loop_start_thread(faro_loop_t *loop);
void faro_loop_stop_thread(faro_loop_t *loop);

#endif

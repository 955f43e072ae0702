/* The progress loop's state, shared by the files that implement it. */
#ifndef FARO_OPAL_LOOP_STATE_H
#define FARO_OPAL_LOOP_STATE_H

#include "opal/progress/loop.h"

#include <pthread.h>
#include <stdatomic.h>

/* Since when a thread has seen the epoch stand still. */
typedef struct faro_quiet {
    uint64_t epoch;
    int64_t since_ns;
} faro_quiet_t;

/* The three mutexes below the engine's lock are leaves: nothing is taken while one is held. */
struct faro_loop {
    faro_loop_gate_t gate; /* first */

    faro_loop_driver_t driver;
    pthread_t home;
    _Atomic(const faro_loop_device_t *) device; /* or NULL */
    atomic_bool polls_device;
    atomic_int nappers;

    /* Signs of life, as `gate.drives` is, from which the progress thread tells whether it is
     * needed. */
    atomic_uint turns;
    atomic_int waiters;

    pthread_mutex_t task_lock;
    pthread_cond_t task_ended;
    faro_link_t ready;
    faro_link_t runs;
    atomic_uint num_ready;

    pthread_mutex_t sleep_lock;
    pthread_cond_t woken;
    bool watched; /* one sleeper watches the driver for all */
    bool polling; /* and is in poll(), so needs wake_fd */
    int wake_fd;
    faro_quiet_t quiet;

    pthread_mutex_t thread_lock;
    pthread_cond_t thread_stop;
    pthread_t thread;
    const faro_placement_t *placement; /* or NULL */
    bool thread_started;
    atomic_bool thread_parked;
    atomic_bool thread_stopping;
};

/* The driver, then the tasks. It leaves no sign of life. */
unsigned faro_loop_turn(faro_loop_t *loop);

/* The last waiter has left. */
void faro_loop_unpark_thread(faro_loop_t *loop);

/* How long the epoch has stood still. */
int64_t faro_quiet_ns(faro_quiet_t *quiet, uint64_t epoch, int64_t now);

/* A pause between two looks at the loop, made longer if all has been quiet for long. */
int64_t faro_stretch_pause(int64_t pause_ns, int64_t quiet_ns);

/* Waits on a condition variable, by the monotonic clock. */
void faro_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ns);

#endif

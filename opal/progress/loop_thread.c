/*
 * The progress thread. It often shares one core with the program, so it never spins, and while
 * other threads turn the loop it dozes where no message wakes it.
 */
#include "opal/progress/loop_state.h"
#include "opal/topology/placement.h"

#include <signal.h>

#define SHORTEST_DOZE_NS FARO_NS_PER_MS
#define USUAL_DOZE_NS (8 * FARO_NS_PER_MS)

static bool changed(const atomic_uint *counter, unsigned *seen)
{
    const unsigned before = *seen;
    *seen = atomic_load_explicit(counter, memory_order_relaxed);
    return *seen != before;
}

static void doze(faro_loop_t *loop, int64_t deadline_ns)
{
    pthread_mutex_lock(&loop->thread_lock);
    if (!atomic_load(&loop->thread_stopping)) {
        faro_cond_wait_until(&loop->thread_stop, &loop->thread_lock, deadline_ns);
    }
    pthread_mutex_unlock(&loop->thread_lock);
}

/* A thread that waits turns the loop for as long as it does, and then wakes this one. A thousand
 * ranks of one process would otherwise keep the processor busy with their dozing. Each side writes
 * its variable and then reads the other's, so one of them always sees the other. */
static void park_while_others_wait(faro_loop_t *loop)
{
    pthread_mutex_lock(&loop->thread_lock);
    atomic_store(&loop->thread_parked, true);
    if (atomic_load(&loop->waiters) > 0 && !atomic_load(&loop->thread_stopping)) {
        pthread_cond_wait(&loop->thread_stop, &loop->thread_lock);
    }
    atomic_store(&loop->thread_parked, false);
    pthread_mutex_unlock(&loop->thread_lock);
}

void faro_loop_unpark_thread(faro_loop_t *loop)
{
    if (atomic_load(&loop->thread_parked) && atomic_exchange(&loop->thread_parked, false)) {
        pthread_mutex_lock(&loop->thread_lock);
        pthread_cond_signal(&loop->thread_stop);
        pthread_mutex_unlock(&loop->thread_lock);
    }
}

static void *cover(void *arg)
{
    faro_loop_t *loop = arg;
    unsigned turns = 0;
    unsigned drives = 0;
    int64_t doze_ns = SHORTEST_DOZE_NS;
    faro_quiet_t quiet = {.since_ns = faro_now_ns()};
    const faro_loop_device_t *device = NULL;
    for (;;) {
        const uint64_t epoch = faro_loop_epoch(loop);
        if (atomic_load(&loop->thread_stopping)) {
            return NULL;
        }
        if (device == NULL && (device = loop->device) != NULL) {
            device->bind_thread(device->arg);
        }
        const bool turned = changed(&loop->turns, &turns) || atomic_load(&loop->waiters) > 0;
        const bool driven = changed(&loop->gate.drives, &drives);
        if (turned || (driven && atomic_load(&loop->num_ready) == 0)) {
            park_while_others_wait(loop);
            const int64_t now = faro_now_ns();
            doze(loop, now + faro_stretch_pause(doze_ns, faro_quiet_ns(&quiet, epoch, now)));
            doze_ns = doze_ns < USUAL_DOZE_NS ? 2 * doze_ns : doze_ns;
        } else if (faro_loop_turn(loop) == 0) {
            doze_ns = SHORTEST_DOZE_NS;
            faro_loop_sleep(loop, epoch, INT64_MAX);
        }
    }
}

/* The thread starts with every signal blocked, so that the program's own threads get them. */
static int create_thread(faro_loop_t *loop)
{
    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    int error = pthread_sigmask(SIG_SETMASK, &all, &before);
    if (error == 0) {
        error = pthread_create(&loop->thread, NULL, cover, loop);
        (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    return error;
}

void faro_loop_place_thread(faro_loop_t *loop, const faro_placement_t *placement)
{
    loop->placement = placement;
}

faro_status_t faro_loop_start_thread(faro_loop_t *loop)
{
    int error = 0;
    pthread_mutex_lock(&loop->thread_lock);
    if (!loop->thread_started && !atomic_load(&loop->thread_stopping) &&
        loop->driver.access == FARO_LOOP_ANY_THREAD) {
        error = create_thread(loop);
        loop->thread_started = error == 0;
        if (loop->thread_started) {
            (void)pthread_setname_np(loop->thread, "faro-progress"); /* a nicety */
            faro_placement_bind_progress_thread(loop->placement, loop->thread);
        }
    }
    pthread_mutex_unlock(&loop->thread_lock);
    return error == 0
               ? FARO_OK
               : faro_fail_errno(error, "cannot start the progress thread (progress_thread=0 "
                                        "does without it)");
}

void faro_loop_stop_thread(faro_loop_t *loop)
{
    pthread_mutex_lock(&loop->thread_lock);
    const bool started = loop->thread_started;
    loop->thread_started = false;
    atomic_store(&loop->thread_stopping, true);
    pthread_cond_signal(&loop->thread_stop);
    pthread_mutex_unlock(&loop->thread_lock);
    if (started) {
        faro_loop_wake(loop);
        (void)pthread_join(loop->thread, NULL); /* fails only for a thread that is not ours */
    }
}

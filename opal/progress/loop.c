/* The progress loop: its turns and its tasks. */
#include "opal/progress/loop_state.h"

#include <stdlib.h>
#include <unistd.h>

/* Lives on the stack of the thread that runs a task. */
struct faro_task_run {
    faro_link_t link;
    const void *thread;
    bool retired;
};

/* How many explicit calls this thread is inside. */
static FARO_THREAD_LOCAL unsigned explicit_calls;

faro_status_t faro_loop_create(faro_loop_t **loop)
{
    faro_loop_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("the progress loop");
    }
    *self = (faro_loop_t){.home = pthread_self(),
                          .task_lock = PTHREAD_MUTEX_INITIALIZER,
                          .task_ended = PTHREAD_COND_INITIALIZER,
                          .sleep_lock = PTHREAD_MUTEX_INITIALIZER,
                          .woken = PTHREAD_COND_INITIALIZER,
                          .wake_fd = -1,
                          .quiet.since_ns = faro_now_ns(),
                          .thread_lock = PTHREAD_MUTEX_INITIALIZER,
                          .thread_stop = PTHREAD_COND_INITIALIZER};
    faro_list_init(&self->ready);
    faro_list_init(&self->runs);
    *loop = self;
    return FARO_OK;
}

void faro_loop_destroy(faro_loop_t *loop)
{
    if (loop == NULL) {
        return;
    }
    faro_loop_stop_thread(loop);
    if (loop->wake_fd >= 0) {
        (void)close(loop->wake_fd);
    }
    free(loop);
}

void faro_loop_set_driver(faro_loop_t *loop, const faro_loop_driver_t *driver)
{
    loop->driver = driver != NULL ? *driver : (faro_loop_driver_t){0};
}

void faro_loop_set_device(faro_loop_t *loop, const faro_loop_device_t *device)
{
    loop->device = device;
    faro_loop_wake(loop);
}

void faro_loop_poll_device(faro_loop_t *loop, bool is_wanted)
{
    if (!atomic_exchange(&loop->polls_device, is_wanted) && is_wanted) {
        faro_loop_wake(loop);
    }
}

bool faro_loop_is_inside(faro_loop_t *loop)
{
    bool inside = faro_loop_is_locked_by_me(loop);
    pthread_mutex_lock(&loop->task_lock);
    FARO_LIST_FOR_EACH (link, &loop->runs) {
        inside |= FARO_CONTAINER_OF(link, struct faro_task_run, link)->thread == &faro_this_thread;
    }
    pthread_mutex_unlock(&loop->task_lock);
    return inside;
}

bool faro_loop_may_turn(const faro_loop_t *loop)
{
    return loop->driver.access != FARO_LOOP_HOME_THREAD ||
           pthread_equal(pthread_self(), loop->home);
}

bool faro_loop_may_enter(const faro_loop_t *loop)
{
    return loop->driver.access == FARO_LOOP_ANY_THREAD ||
           pthread_equal(pthread_self(), loop->home) ||
           (loop->driver.access == FARO_LOOP_ON_REQUEST && explicit_calls > 0);
}

static inline unsigned drive(faro_loop_t *loop)
{
    if (loop->driver.progress == NULL || !faro_lock_try(&loop->gate.lock)) {
        return 0;
    }
    const unsigned count = loop->driver.progress(loop->driver.arg);
    faro_loop_unlock(loop);
    return count;
}

static void make_ready(faro_loop_t *loop, faro_task_t *task)
{
    faro_list_push_back(&loop->ready, &task->link);
    atomic_fetch_add(&loop->num_ready, 1);
}

void faro_loop_schedule(faro_loop_t *loop, faro_task_t *task)
{
    pthread_mutex_lock(&loop->task_lock);
    const bool becomes_ready = !task->scheduled && task->running == NULL;
    task->scheduled = true;
    if (becomes_ready) {
        make_ready(loop, task);
    }
    pthread_mutex_unlock(&loop->task_lock);
    if (becomes_ready) {
        faro_loop_wake(loop);
    }
}

void faro_loop_start_task(faro_loop_t *loop, faro_task_t *task)
{
    pthread_mutex_lock(&loop->task_lock);
    make_ready(loop, task);
    pthread_mutex_unlock(&loop->task_lock);
    faro_loop_wake(loop);
}

void faro_loop_retire(faro_loop_t *loop, faro_task_t *task)
{
    pthread_mutex_lock(&loop->task_lock);
    while (task->running != NULL && task->running->thread != &faro_this_thread) {
        pthread_cond_wait(&loop->task_ended, &loop->task_lock);
    }
    if (task->running != NULL) {
        task->running->retired = true;
        task->running = NULL;
    } else if (task->link.next != NULL && !faro_list_is_empty(&task->link)) {
        faro_list_remove(&task->link);
        atomic_fetch_sub(&loop->num_ready, 1);
    }
    task->scheduled = true;
    pthread_mutex_unlock(&loop->task_lock);
}

static bool run_next_task(faro_loop_t *loop)
{
    struct faro_task_run run = {.thread = &faro_this_thread};

    pthread_mutex_lock(&loop->task_lock);
    faro_link_t *link = faro_list_pop_front(&loop->ready);
    if (link != NULL) {
        faro_task_t *task = FARO_CONTAINER_OF(link, faro_task_t, link);
        atomic_fetch_sub(&loop->num_ready, 1);
        task->scheduled = false;
        task->running = &run;
        faro_list_push_back(&loop->runs, &run.link);
        pthread_mutex_unlock(&loop->task_lock);

        task->run(task);

        pthread_mutex_lock(&loop->task_lock);
        faro_list_remove(&run.link);
        if (!run.retired) {
            task->running = NULL;
            if (task->scheduled) {
                make_ready(loop, task);
            }
        }
        pthread_cond_broadcast(&loop->task_ended);
    }
    pthread_mutex_unlock(&loop->task_lock);
    return link != NULL;
}

unsigned faro_loop_turn(faro_loop_t *loop)
{
    const faro_loop_device_t *device = loop->device;
    const bool enters = FARO_UNLIKELY(device != NULL) && device->enter != NULL;
    const int entered = enters ? device->enter(device->arg) : 0;
    unsigned count = drive(loop);
    if (FARO_UNLIKELY(loop->polls_device)) {
        device = loop->device; /* it may have started since */
        count += device->poll(device->arg);
    }
    /* Only as many as are ready now, so that a task which schedules itself cannot keep us. */
    for (unsigned ready = atomic_load(&loop->num_ready); ready > 0 && run_next_task(loop);
         ready--) {
        count++;
    }
    if (enters) {
        device->leave(device->arg, entered);
    }
    if (count > 0) {
        faro_loop_wake(loop);
    }
    return count;
}

unsigned faro_loop_poll(faro_loop_t *loop)
{
    if (!faro_loop_may_enter(loop) || faro_loop_is_locked_by_me(loop)) {
        return 0;
    }
    faro_loop_note_life(&loop->turns);
    return faro_loop_turn(loop);
}

unsigned faro_loop_progress(faro_loop_t *loop)
{
    explicit_calls++;
    const unsigned count = faro_loop_poll(loop);
    explicit_calls--;
    return count;
}

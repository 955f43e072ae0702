/* The progress loop: tasks, sleeping and waking, and which threads may turn it. */
#include "opal/progress/loop.h"
#include "tests/support/harness.h"

#include <stdatomic.h>

typedef struct counter {
    faro_task_t task;
    faro_loop_t *loop;
    atomic_int runs;
    atomic_int inside;
    int goal;
} counter_t;

static counter_t *counter_of(faro_task_t *task)
{
    return FARO_CONTAINER_OF(task, counter_t, task);
}

static void count(faro_task_t *task)
{
    counter_of(task)->runs++;
}

static bool has_reached_goal(void *arg)
{
    const counter_t *counter = arg;
    return counter->runs >= counter->goal;
}

static faro_loop_t *make_loop(void)
{
    faro_loop_t *loop;
    ASSERT_OK(faro_loop_create(&loop));
    return loop;
}

SERIAL_TEST(a_task_runs_once_however_often_it_was_scheduled_and_not_while_held)
{
    counter_t counter = {.task = FARO_TASK_HELD(count), .loop = make_loop()};
    faro_loop_schedule(counter.loop, &counter.task);
    ck_assert_uint_eq(faro_loop_progress(counter.loop), 0);
    faro_loop_start_task(counter.loop, &counter.task);
    faro_loop_schedule(counter.loop, &counter.task);
    ck_assert_uint_eq(faro_loop_progress(counter.loop), 1);

    faro_loop_schedule(counter.loop, &counter.task);
    faro_loop_retire(counter.loop, &counter.task);
    faro_loop_schedule(counter.loop, &counter.task);
    ck_assert_uint_eq(faro_loop_progress(counter.loop), 0);
    ck_assert_int_eq(counter.runs, 1);
    faro_loop_destroy(counter.loop);
}

static void count_alone_and_again(faro_task_t *task)
{
    counter_t *counter = counter_of(task);
    ck_assert_int_eq(++counter->inside, 1);
    ASSERT(faro_loop_is_inside(counter->loop));
    faro_loop_schedule(counter->loop, task);
    counter->runs++;
    counter->inside--;
}

static void wait_for_goal(int index, void *arg)
{
    (void)index;
    counter_t *counter = arg;
    ASSERT_OK(faro_loop_wait(counter->loop, has_reached_goal, counter, FARO_FOREVER));
}

SERIAL_TEST(a_task_that_schedules_itself_keeps_no_turn_and_never_runs_beside_itself)
{
    counter_t counter = {.task.run = count_alone_and_again, .loop = make_loop(), .goal = 5000};
    faro_loop_schedule(counter.loop, &counter.task);
    ck_assert_uint_eq(faro_loop_progress(counter.loop), 1);
    ASSERT(!faro_loop_is_inside(counter.loop));
    test_run_threads(4, wait_for_goal, &counter);
    faro_loop_destroy(counter.loop);
}

static void count_slowly(faro_task_t *task)
{
    counter_of(task)->inside = 1;
    test_sleep_ms(20);
    count(task);
}

SERIAL_TEST(retiring_waits_for_a_task_that_the_progress_thread_is_running)
{
    counter_t counter = {.task.run = count_slowly, .loop = make_loop()};
    ASSERT_OK(faro_loop_start_thread(counter.loop));
    faro_loop_schedule(counter.loop, &counter.task);
    while (counter.inside == 0) {
        test_sleep_ms(1);
    }
    faro_loop_retire(counter.loop, &counter.task);
    ck_assert_int_eq(counter.runs, 1);
    faro_loop_destroy(counter.loop);
}

enum { PLAYERS = 3, ROUNDS = 3000 };

/* With no driver nothing but a wake ends these sleeps, so one that is lost hangs the test. */
static void take_turns(int index, void *arg)
{
    counter_t *counter = arg;
    for (int turn = index; turn < ROUNDS; turn += PLAYERS) {
        for (uint64_t epoch; epoch = faro_loop_epoch(counter->loop), counter->runs != turn;) {
            faro_loop_sleep(counter->loop, epoch, INT64_MAX);
        }
        counter->runs++;
        faro_loop_wake(counter->loop);
    }
}

SERIAL_TEST(no_wake_is_lost_among_threads_that_sleep)
{
    counter_t counter = {.loop = make_loop()};
    test_run_threads(PLAYERS, take_turns, &counter);
    ck_assert_int_eq(counter.runs, ROUNDS);
    faro_loop_destroy(counter.loop);
}

SERIAL_TEST(a_wait_lasts_its_timeout_and_is_refused_under_the_engines_lock)
{
    counter_t counter = {.loop = make_loop(), .goal = 1};
    const int64_t start_ns = faro_now_ns();
    ASSERT_STATUS(FARO_ERR_TIMEOUT, faro_loop_wait(counter.loop, has_reached_goal, &counter, 20));
    ck_assert_int_ge(faro_now_ns() - start_ns, 20 * FARO_NS_PER_MS);

    faro_loop_lock(counter.loop);
    ASSERT_FAILS(FARO_ERR_STATE,
                 faro_loop_wait(counter.loop, has_reached_goal, &counter, FARO_FOREVER),
                 "cannot wait");
    faro_loop_unlock(counter.loop);
    faro_loop_destroy(counter.loop);
}

static unsigned count_entry(void *arg)
{
    counter_t *counter = arg;
    counter->inside++;
    return 0;
}

static faro_status_t count_arming(void *arg, int *fd)
{
    *fd = -1;
    return (faro_status_t)count_entry(arg);
}

static faro_status_t count_nap(void *arg, int *fd)
{
    *fd = -1;
    ((counter_t *)arg)->runs++;
    return FARO_ERR_NOT_SUPPORTED;
}

/* Naps of 4 ms would be over 500. Load can only make them fewer. */
SERIAL_TEST(naps_grow_longer_in_a_long_wait)
{
    counter_t counter = {.loop = make_loop(), .goal = 300};
    faro_loop_set_driver(counter.loop, &(faro_loop_driver_t){.arg = &counter,
                                                             .progress = count_entry,
                                                             .arm = count_nap,
                                                             .access = FARO_LOOP_ANY_THREAD});
    ASSERT_STATUS(FARO_ERR_TIMEOUT, faro_loop_wait(counter.loop, has_reached_goal, &counter, 2000));
    ck_assert_int_gt(counter.runs, 0);
    faro_loop_destroy(counter.loop);
}

/* The goal is the driver's access. */
static void visit_from_abroad(int index, void *arg)
{
    (void)index;
    counter_t *counter = arg;
    faro_loop_poll(counter->loop);
    ASSERT_STATUS(FARO_ERR_TIMEOUT,
                  faro_loop_wait_in_passing(counter->loop, has_reached_goal, counter, 5));
    ck_assert_int_eq(counter->inside, 0);
    faro_loop_progress(counter->loop);
    ck_assert_int_eq(counter->inside, counter->goal == FARO_LOOP_ON_REQUEST);
}

SERIAL_TEST(other_threads_enter_a_restricted_driver_only_on_request_or_never)
{
    for (faro_loop_access_t access = FARO_LOOP_ON_REQUEST; access <= FARO_LOOP_HOME_THREAD;
         access++) {
        counter_t counter = {.loop = make_loop(), .goal = (int)access};
        faro_loop_set_driver(counter.loop, &(faro_loop_driver_t){.arg = &counter,
                                                                 .progress = count_entry,
                                                                 .arm = count_arming,
                                                                 .access = access});
        ASSERT_OK(faro_loop_start_thread(counter.loop));
        test_run_threads(1, visit_from_abroad, &counter);
        counter.inside = 0;
        faro_loop_poll(counter.loop);
        ck_assert_int_eq(counter.inside, 1);
        faro_loop_destroy(counter.loop);
    }
}

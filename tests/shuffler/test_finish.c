/* How a rank learns of the finish: waiting, polling and the callback. */
#include "tests/shuffler/workload.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

typedef struct watch {
    faro_context_t *ctx;
    workload_t workload;
    /* What the callback does. */
    bool reads;
    bool destroys;
    /* What it saw. */
    faro_status_t status;
    char message[512];
    pthread_t thread;
    atomic_int calls;
} watch_t;

static void on_finished(faro_shuffler_t *shuffler, faro_status_t status, void *arg)
{
    watch_t *watch = arg;
    watch->status = status;
    watch->thread = pthread_self();
    snprintf(watch->message, sizeof watch->message, "%s", faro_error_message());
    if (watch->reads) {
        ASSERT_OK(workload_verify(watch->ctx, &watch->workload, shuffler));
        test_sleep_ms(10); /* a wait that did not await the callback would return meanwhile */
    }
    if (watch->destroys) {
        ASSERT_OK(faro_shuffler_destroy(shuffler));
    }
    atomic_fetch_add(&watch->calls, 1);
}

static faro_shuffler_t *create_watched(watch_t *watch)
{
    watch->workload = workload_small(1);
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.on_finished = on_finished;
    options.finished_arg = watch;
    faro_shuffler_t *shuffler;
    ASSERT_OK(faro_shuffler_create(watch->ctx, 1, watch->workload.partitions, &options, &shuffler));
    return shuffler;
}

static faro_shuffler_t *start_watched(watch_t *watch)
{
    faro_shuffler_t *shuffler = create_watched(watch);
    ASSERT_OK(workload_insert(watch->ctx, &watch->workload, shuffler));
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    return shuffler;
}

RANK_TEST(the_callback_runs_once_may_extract_and_precedes_the_end_of_wait)
{
    watch_t watch = {.ctx = ctx, .reads = true};
    faro_shuffler_t *shuffler = start_watched(&watch);
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));
    ck_assert_int_eq(atomic_load(&watch.calls), 1);
    ASSERT_OK(watch.status);

    ASSERT_OK(faro_shuffler_wait(shuffler, 0));
    ASSERT(faro_shuffler_finished(shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ASSERT_OK(faro_barrier(ctx));
    ck_assert_int_eq(atomic_load(&watch.calls), 1);
}

RANK_TEST_AS(the_progress_thread_finishes_a_shuffle_whose_callback_destroys_it, .ranks = "1 3")
{
    watch_t watch = {.ctx = ctx, .reads = true, .destroys = true};
    start_watched(&watch);
    while (atomic_load(&watch.calls) == 0) {
        test_sleep_ms(1);
    }
    ASSERT_OK(watch.status);
    ASSERT_OK(workload_run(ctx, &watch.workload));
}

RANK_TEST_AS(with_no_progress_thread_the_callback_runs_in_the_programs_own_calls, .ranks = "2",
             SETTINGS({"progress_thread", "0"}))
{
    watch_t watch = {.ctx = ctx, .reads = true, .destroys = true};
    start_watched(&watch);
    for (int calls; (calls = atomic_load(&watch.calls)) == 0;) {
        test_sleep_ms(5);
        ck_assert_int_eq(atomic_load(&watch.calls), calls);
        faro_progress(ctx);
    }
    ASSERT(pthread_equal(watch.thread, pthread_self()));
    ASSERT_OK(watch.status);
}

RANK_TEST_AS(the_callback_gets_a_failure_with_its_message, .ranks = "1 3")
{
    watch_t watch = {.ctx = ctx};
    faro_shuffler_t *shuffler = create_watched(&watch);
    if (faro_rank(ctx) == 0) {
        ASSERT_OK(faro_shuffler_shutdown(shuffler, "100% %s wrong"));
    }
    ASSERT_STATUS(FARO_ERR_CANCELLED, faro_shuffler_wait(shuffler, FARO_FOREVER));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ck_assert_int_eq(atomic_load(&watch.calls), 1);
    ASSERT_STATUS(FARO_ERR_CANCELLED, watch.status);
    ASSERT_CONTAINS(watch.message, "rank 0", "100% %s wrong");
}

RANK_TEST_AS(the_callback_runs_once_when_the_shuffler_is_destroyed_unfinished, .ranks = "2")
{
    watch_t watch = {.ctx = ctx};
    ASSERT_OK(faro_shuffler_destroy(create_watched(&watch)));
    ck_assert_int_eq(atomic_load(&watch.calls), 1);
    ASSERT_STATUS(FARO_ERR_CANCELLED, watch.status);
}

RANK_TEST_AS(polling_for_the_finish_is_enough_to_reach_it, .ranks = "1 3",
             SETTINGS({"progress_thread", "0"}))
{
    const workload_t workload = workload_small(1);
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    ASSERT_OK(workload_insert(ctx, &workload, shuffler));
    ASSERT(!faro_shuffler_finished(shuffler));
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    while (!faro_shuffler_finished(shuffler)) {
        test_sleep_ms(1);
    }
    ASSERT_OK(faro_shuffler_wait(shuffler, 0));
    ASSERT_OK(workload_verify(ctx, &workload, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_AS(shuffles_go_on_during_a_barrier, .ranks = "2", SETTINGS({"progress_thread", "0"}))
{
    const workload_t workload = {.partitions = 2, .messages = 40, .max_payload = 400000};
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    ASSERT_OK(workload_insert(ctx, &workload, shuffler));
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    if (faro_rank(ctx) == 0) {
        ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));
    }
    ASSERT_OK(faro_barrier(ctx));
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));
    ASSERT_OK(workload_verify(ctx, &workload, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

/* Times out until the message no longer names `settled`, however slow that rank is. */
static void time_out_without(faro_shuffler_t *shuffler, const char *settled)
{
    do {
        ASSERT_STATUS(FARO_ERR_TIMEOUT, faro_shuffler_wait(shuffler, 10));
    } while (strstr(faro_error_message(), settled) != NULL);
}

RANK_TEST_AS(a_wait_that_times_out_says_who_is_awaited_for_what_and_the_shuffle_goes_on,
             .ranks = "4")
{
    /* Rank 1 is done inserting, rank 2 is not, and rank 3 has not created the shuffler. */
    workload_t workload = workload_small(1);
    workload.partitions = 3;
    const int rank = faro_rank(ctx);
    faro_shuffler_t *shuffler = rank < 3 ? workload_create(ctx, &workload) : NULL;
    if (rank < 2) {
        ASSERT_OK(workload_insert(ctx, &workload, shuffler));
        ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    }
    ASSERT_OK(faro_barrier(ctx));
    if (rank == 0) {
        time_out_without(shuffler, "rank 1");
        ASSERT_CONTAINS(faro_error_message(), "rank 2", "finish", "rank 3", "creat");
    }
    ASSERT_OK(faro_barrier(ctx));

    if (rank >= 2) {
        ASSERT_OK(workload_complete(ctx, &workload,
                                    rank == 2 ? shuffler : workload_create(ctx, &workload)));
        return;
    }
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));
    ASSERT_OK(workload_verify(ctx, &workload, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_AS(a_wait_lasts_its_timeout_and_tells_of_a_missing_insert_finished, .ranks = "1")
{
    const workload_t workload = workload_small(1);
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    ASSERT_STATUS(FARO_ERR_TIMEOUT, faro_shuffler_wait(shuffler, 0));
    const int64_t start = faro_now_ns();
    ASSERT_FAILS(FARO_ERR_TIMEOUT, faro_shuffler_wait(shuffler, 30), "insert_finished");
    ck_assert_int_ge(faro_now_ns() - start, 30 * FARO_NS_PER_MS);
    ASSERT_OK(workload_complete(ctx, &workload, shuffler));
}

RANK_TEST_AS(a_description_is_one_line_cut_to_fit, .ranks = "2")
{
    const workload_t workload = workload_small(4711);
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    char text[1024];
    ck_assert_ptr_eq(faro_shuffler_describe(shuffler, sizeof text, text), text);
    ASSERT_CONTAINS(text, "4711");
    ck_assert_ptr_null(strchr(text, '\n'));

    for (size_t size = 0; size < 12; size++) {
        memset(text, '#', sizeof text);
        faro_shuffler_describe(shuffler, size, text);
        ck_assert_int_eq(text[size], '#');
        ASSERT(size == 0 || strlen(text) == size - 1);
    }
    ASSERT_OK(workload_complete(ctx, &workload, shuffler));
}

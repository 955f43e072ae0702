/* Callbacks that run in the middle of the program's own calls, and call the library themselves. */
#include "tests/shuffler/wrapper.h"

/* With no progress thread, a callback runs in whichever call next turns the loop. */
#define REENTRY_TEST(sentence, count)                                                              \
    RANK_TEST_AS(sentence, .ranks = (count), SETTINGS({"progress_thread", "0"}))

enum { INSERTS = 20000, FROM_CALLBACK = 10 };

static void insert_into_next(faro_shuffler_t *shuffler, faro_status_t status, void *next)
{
    (void)shuffler;
    ASSERT_OK(status);
    for (uint64_t number = INSERTS; number < INSERTS + FROM_CALLBACK; number++) {
        ASSERT_OK(faro_shuffler_insert(next, 0, NULL, 0, &number, sizeof number));
    }
}

static void expect_numbers_in_order(faro_shuffler_t *shuffler, uint64_t count)
{
    faro_reader_t *reader;
    faro_message_t message;
    ASSERT_OK(faro_shuffler_extract(shuffler, 0, &reader));
    for (uint64_t number = 0; number < count; number++) {
        ASSERT_OK(faro_reader_next(reader, &message));
        ck_assert_uint_eq(*(const uint64_t *)message.payload, number);
    }
    ASSERT_STATUS(FARO_END, faro_reader_next(reader, &message));
    faro_reader_close(reader);
}

/* Rank 1 finishes while rank 0 makes no call but inserts, so the callback runs in one of them. */
REENTRY_TEST(a_callback_may_feed_the_shuffler_that_its_thread_is_inserting_into, "2")
{
    faro_shuffler_t *first;
    faro_shuffler_t *next = workload_create(ctx, &(workload_t){.id = 1, .partitions = 1});
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.on_finished = faro_rank(ctx) == 0 ? insert_into_next : NULL;
    options.finished_arg = next;
    ASSERT_OK(faro_shuffler_create(ctx, 0, 1, &options, &first));
    if (faro_rank(ctx) == 0) {
        ASSERT_OK(faro_shuffler_insert_finished(first));
        ASSERT_OK(faro_shuffler_insert(next, 0, NULL, 0, &(uint64_t){0}, sizeof(uint64_t)));
    }
    ASSERT_OK(faro_barrier(ctx));
    test_sleep_ms(faro_rank(ctx) == 0 ? 100 : 20); /* only makes that likely */
    if (faro_rank(ctx) == 1) {
        ASSERT_OK(faro_shuffler_insert_finished(first));
    }
    for (uint64_t number = 1; number < INSERTS && faro_rank(ctx) == 0; number++) {
        ASSERT_OK(faro_shuffler_insert(next, 0, NULL, 0, &number, sizeof number));
    }
    ASSERT_OK(faro_shuffler_wait(first, FARO_FOREVER));
    ASSERT_OK(workload_finish(next));
    if (faro_rank(ctx) == 0) {
        expect_numbers_in_order(next, INSERTS + FROM_CALLBACK);
    }
    ASSERT_OK(faro_shuffler_destroy(first));
    ASSERT_OK(faro_shuffler_destroy(next));
}

typedef struct evictor {
    faro_shuffler_t *shuffler;
    unsigned calls;
    bool is_running;
} evictor_t;

static size_t evict(faro_memory_kind_t kind, size_t amount, void *arg)
{
    (void)kind;
    evictor_t *evictor = arg;
    size_t spilled = 0;
    evictor->calls++;
    evictor->is_running = true;
    ASSERT_OK(faro_shuffler_spill(evictor->shuffler, amount, &spilled));
    evictor->is_running = false;
    return spilled;
}

static void expect_no_eviction(faro_shuffler_t *shuffler, faro_status_t status, void *evictor)
{
    (void)shuffler;
    ASSERT_STATUS(FARO_ERR_CORRUPT, status);
    ASSERT(!((const evictor_t *)evictor)->is_running);
}

static faro_status_t fail_to_receive(faro_exchange_t *self, faro_channel_t *channel,
                                     faro_chunk_t *chunk)
{
    (void)self;
    (void)channel;
    (void)chunk;
    return faro_fail(FARO_ERR_CORRUPT, "on purpose");
}

/* The other shuffler fails at the first turn of the loop, which a flush would make. */
RANK_TEST_AS(a_spill_function_may_spill_a_shuffler_and_runs_no_callback, .ranks = "1",
             SETTINGS({"progress_thread", "0"}, {"memory_limit", "1M"}))
{
    faro_buffer_manager_t *buffers = faro_buffer_manager(ctx);
    evictor_t evictor = {.shuffler = workload_create(ctx, &(workload_t){.id = 1, .partitions = 1})};
    ASSERT_OK(faro_memory_add_spill_function(buffers, 1, evict, &evictor));
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.on_finished = expect_no_eviction;
    options.finished_arg = &evictor;
    wrapper_t wrapper;
    wrapper_init(ctx, &wrapper);
    wrapper.table.receive = fail_to_receive;
    options.exchange = &wrapper.table;
    faro_shuffler_t *other = NULL;
    for (uint64_t number = 0; number < INSERTS; number++) {
        ASSERT_OK(faro_shuffler_insert(evictor.shuffler, 0, NULL, 0, &number, sizeof number));
        if (number == 300) {
            ASSERT_OK(faro_shuffler_create(ctx, 0, 1, &options, &other));
            ASSERT_OK(faro_memory_reserve(buffers, FARO_MEMORY_HOST, 930000));
            ASSERT_OK(faro_memory_release(buffers, FARO_MEMORY_HOST, 130000));
        }
    }
    ASSERT(evictor.calls > 1);
    ASSERT_OK(faro_memory_release(buffers, FARO_MEMORY_HOST, 800000));
    ASSERT_STATUS(FARO_ERR_CORRUPT, faro_shuffler_wait(other, FARO_FOREVER));
    ASSERT_OK(workload_finish(evictor.shuffler));
    expect_numbers_in_order(evictor.shuffler, INSERTS);
    ASSERT_OK(faro_memory_remove_spill_function(buffers, evict, &evictor));
    ASSERT_OK(faro_shuffler_destroy(evictor.shuffler));
    ASSERT_OK(faro_shuffler_destroy(other));
}

static void destroy_in_callback(faro_shuffler_t *shuffler, faro_status_t status, void *outcome)
{
    *(faro_status_t *)outcome = status;
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

/* Rank 1's cancellation reaches rank 0 while insert_finished is sealing its blocks. A use after
 * free takes AddressSanitizer to see. */
REENTRY_TEST(a_callback_may_destroy_a_shuffler_that_fails_during_insert_finished, "2")
{
    const workload_t workload = workload_small(0);
    faro_status_t outcome = FARO_OK;
    faro_shuffler_t *shuffler;
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.on_finished = destroy_in_callback;
    options.finished_arg = &outcome;
    ASSERT_OK(faro_shuffler_create(ctx, workload.id, workload.partitions, &options, &shuffler));
    ASSERT_OK(workload_insert(ctx, &workload, shuffler));
    ASSERT_OK(faro_barrier(ctx));

    test_sleep_ms(faro_rank(ctx) == 0 ? 100 : 20);
    if (faro_rank(ctx) == 1) {
        ASSERT_OK(faro_shuffler_destroy(shuffler));
    } else if (outcome == FARO_OK && faro_shuffler_insert_finished(shuffler) != FARO_OK) {
        ASSERT_CONTAINS(faro_error_message(), "rank 1", "destroyed");
    }
    while (outcome == FARO_OK) {
        faro_progress(ctx);
    }
    ASSERT_STATUS(FARO_ERR_CANCELLED, outcome);
}

/* Active messages, tags, progress and waiting. */
#include "tests/mca/comm/base/support.h"

enum { TAG = 7 };

static void check_message(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    ck_assert_uint_eq(message->tag, TAG);
    ck_assert_uint_eq(((uintptr_t)message->header | (uintptr_t)message->data) % 8, 0);
    ck_assert_uint_eq(message->header_size, message->data_size % (FARO_COMM_MAX_HEADER + 1));
    assert_pattern(message->header, (uint64_t)message->source, message->header_size);
    assert_pattern(message->data, (uint64_t)message->source, message->data_size);
    count_message(engine, message, arg);
}

void check_messages_up_to(comm_engine_t *engine, size_t largest)
{
    const size_t eager = engine->attributes(engine)->eager_size;
    const size_t sizes[] = {0, 1, 8, 255, 256, eager - 1, eager, eager + 1, 3 * eager, largest};
    const uint64_t rank = (uint64_t)engine->rank(engine);
    int received = 0;
    int completed = 0;
    int sent = 0;
    ASSERT_OK(engine->tag_register(engine, TAG, check_message, &received));
    for (size_t i = 0; i < FARO_ARRAY_SIZE(sizes); i++) {
        const size_t size = sizes[i];
        const size_t header_size = size % (FARO_COMM_MAX_HEADER + 1);
        unsigned char *header = pattern(rank, header_size);
        unsigned char *lent = pattern(rank, size);
        unsigned char *copied = pattern(rank, size);
        for (int peer = 0; peer < engine->size(engine); peer++, sent++) {
            ASSERT_OK(engine->send(engine, peer, TAG, header, header_size, lent, size,
                                   count_success, &completed));
            ASSERT_OK(
                engine->send(engine, peer, TAG, header, header_size, copied, size, NULL, NULL));
        }
        memset(header, 0, header_size);
        memset(copied, 0, size);
        await(engine, &completed, sent);
        memset(lent, 0, size);
        free(header);
        free(lent);
        free(copied);
    }
    await(engine, &received, 2 * sent);
    ASSERT_OK(faro_comm_barrier(engine));
    ASSERT_OK(engine->tag_unregister(engine, TAG));
}

RANK_TEST(messages_of_every_size_reach_every_rank_intact_and_aligned)
{
    check_messages_up_to(faro_comm_engine(ctx), FARO_MIB + 3);
}

RANK_TEST_AS(every_tag_of_the_program_has_its_own_handler, .ranks = "1 2")
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    int counts[FARO_COMM_NUM_TAGS] = {0};
    for (faro_tag_t tag = 0; tag < FARO_COMM_NUM_TAGS; tag++) {
        ASSERT_OK(engine->tag_register(engine, tag, count_message, &counts[tag]));
        ASSERT_OK(engine->send(engine, right_of(engine), tag, NULL, 0, NULL, 0, NULL, NULL));
    }
    for (size_t tag = 0; tag < FARO_COMM_NUM_TAGS; tag++) {
        await(engine, &counts[tag], 1);
    }
}

RANK_TEST_AS(bad_tags_peers_and_headers_are_refused, .ranks = "2")
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    const char header[FARO_COMM_MAX_HEADER + 1] = "";
    ASSERT_OK(engine->tag_register(engine, TAG, count_message, NULL));
    ASSERT_FAILS(FARO_ERR_EXISTS, engine->tag_register(engine, TAG, count_message, NULL), "tag 7");
    ASSERT_STATUS(FARO_ERR_INVALID, engine->tag_register(engine, 8, NULL, NULL));
    ASSERT_FAILS(FARO_ERR_NOT_FOUND, engine->tag_unregister(engine, 8), "tag 8");
    for (faro_tag_t own = FARO_COMM_NUM_TAGS; own < FARO_COMM_NUM_TAGS + 64; own++) {
        ASSERT_FAILS(FARO_ERR_INVALID, engine->tag_register(engine, own, count_message, NULL),
                     "out of range");
        ASSERT_STATUS(FARO_ERR_INVALID, engine->tag_unregister(engine, own));
        ASSERT_STATUS(FARO_ERR_INVALID, engine->send(engine, 0, own, NULL, 0, NULL, 0, NULL, NULL));
    }
    ASSERT_FAILS(FARO_ERR_INVALID, engine->send(engine, 2, TAG, NULL, 0, NULL, 0, NULL, NULL),
                 "rank 2");
    ASSERT_STATUS(FARO_ERR_INVALID, engine->send(engine, -1, TAG, NULL, 0, NULL, 0, NULL, NULL));
    ASSERT_STATUS(FARO_ERR_INVALID, engine->send(engine, 0, TAG, NULL, 0, NULL, 1, NULL, NULL));
    ASSERT_FAILS(FARO_ERR_INVALID,
                 engine->send(engine, 0, TAG, header, sizeof header, NULL, 0, NULL, NULL), "257");
    ASSERT(!engine->can_send(engine, 2));
}

RANK_TEST_AS(a_message_is_held_until_its_tag_is_registered_and_enabled, .ranks = "1 3")
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    int received = 0;
    int completed = 0;
    unsigned char *data = pattern((uint64_t)faro_rank(ctx), 257 * 100);
    ASSERT_OK(engine->send(engine, right_of(engine), TAG, NULL, 0, NULL, 0, NULL, NULL));
    ASSERT_OK(engine->send(engine, right_of(engine), TAG, NULL, 0, data, 257 * 100, count_success,
                           &completed));
    await(engine, &completed, 1);
    free(data);
    ASSERT_OK(faro_comm_barrier(engine));

    ASSERT_OK(engine->disable(engine));
    ASSERT_OK(engine->tag_register(engine, TAG, check_message, &received));
    ASSERT_OK(faro_comm_barrier(engine));
    ck_assert_int_eq(received, 0);
    ASSERT_OK(engine->enable(engine));
    await(engine, &received, 2);
}

typedef struct relay {
    bool inside;
    int handled;
} relay_t;

static void pass_on(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    relay_t *relay = arg;
    ASSERT(!relay->inside);
    relay->inside = true;
    relay->handled++;
    const int hops = *(const int *)message->header - 1;
    if (hops > 0) {
        ASSERT_OK(
            engine->send(engine, right_of(engine), TAG, &hops, sizeof hops, NULL, 0, NULL, NULL));
    }
    ck_assert_uint_eq(engine->progress(engine), 0);
    ASSERT_STATUS(FARO_ERR_STATE, engine->wait(engine, 0));
    ASSERT_STATUS(FARO_ERR_STATE, faro_comm_barrier(engine));
    ASSERT_STATUS(FARO_ERR_STATE, engine->finalize(engine));
    relay->inside = false;
}

RANK_TEST(finalize_waits_for_handlers_that_go_on_sending_and_never_nest)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    const int hops = 200;
    relay_t relay = {.inside = true};
    ASSERT_OK(engine->tag_register(engine, TAG, pass_on, &relay));
    ASSERT_OK(engine->send(engine, right_of(engine), TAG, &hops, sizeof hops, NULL, 0, NULL, NULL));
    relay.inside = false;

    ASSERT_OK(engine->finalize(engine));
    ck_assert_int_eq(relay.handled, hops);
    ASSERT_FAILS(FARO_ERR_STATE, engine->send(engine, 0, TAG, NULL, 0, NULL, 0, NULL, NULL),
                 "finalized");
    ASSERT_STATUS(FARO_ERR_STATE, faro_comm_barrier(engine));
    ASSERT_OK(engine->finalize(engine));
}

RANK_TEST_AS(progress_returns_how_many_callbacks_ran, .ranks = "1 2")
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    int count = 0;
    ASSERT_OK(engine->tag_register(engine, TAG, count_message, &count));
    for (int i = 0; i < 10; i++) {
        ASSERT_OK(
            engine->send(engine, right_of(engine), TAG, NULL, 0, NULL, 0, count_success, &count));
    }
    ck_assert_int_eq(count, 0);
    unsigned reported = 0;
    while (count < 20) {
        reported += engine->progress(engine);
    }
    ck_assert_uint_eq(reported, 20);
}

enum { THREADS = 3, FLOOD = 5000 };

static void flood(int index, void *arg)
{
    comm_engine_t *engine = arg;
    for (int i = 0; i < FLOOD; i++) {
        ASSERT_OK(engine->send(engine, 0, TAG, &index, sizeof index, NULL, 0, NULL, NULL));
    }
}

static void check_flood(faro_context_t *ctx, void *arg)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    int received = 0;
    (void)arg;
    ASSERT_OK(engine->tag_register(engine, TAG, count_message, &received));
    test_run_threads(THREADS, flood, engine);
    if (engine->attributes(engine)->threads == FARO_THREADS_FUNNELED && faro_rank(ctx) != 0) {
        ASSERT(!engine->can_send(engine, 0));
    }
    ASSERT_OK(engine->finalize(engine));
    ck_assert_int_eq(received, faro_rank(ctx) == 0 ? THREADS * FLOOD * faro_size(ctx) : 0);
}

RANK_TEST_AS(a_flood_from_several_threads_arrives_exactly_once, .ranks = "3")
{
    check_flood(ctx, NULL);
}

JOB_TEST_AS(sends_from_a_thread_that_may_not_enter_are_queued, .ranks = "2",
            .engines = "mpi ucx ofi")
{
    test_run_chaos(SETTING_LIST({"comm_chaos_threads", "funneled"}), check_flood, NULL);
}

typedef struct turn {
    comm_engine_t *engine;
    int received;
} turn_t;

static void exchange_elsewhere(int index, void *arg)
{
    turn_t *turn = arg;
    comm_engine_t *engine = turn->engine;
    const uint64_t packets = engine->packets_sent(engine);
    ASSERT_OK(
        engine->send(engine, right_of(engine), TAG, &index, sizeof index, NULL, 0, NULL, NULL));
    ck_assert_uint_eq(engine->packets_sent(engine), packets + 1);
    await(engine, &turn->received, 1);
    ASSERT_OK(faro_comm_barrier(engine));
}

static void check_serialized(faro_context_t *ctx, void *arg)
{
    turn_t turn = {.engine = faro_comm_engine(ctx)};
    comm_engine_t *engine = turn.engine;
    (void)arg;
    ck_assert_int_eq(engine->attributes(engine)->threads, FARO_THREADS_SERIALIZED);
    ASSERT_OK(engine->tag_register(engine, TAG, count_message, &turn.received));
    test_run_threads(1, exchange_elsewhere, &turn);

    /* A shuffler starts no progress thread, so nothing runs between the program's calls. */
    faro_shuffler_t *shuffler = NULL;
    ASSERT_OK(faro_shuffler_create(ctx, 0, 1, NULL, &shuffler));
    ASSERT_OK(engine->send(engine, faro_rank(ctx), TAG, NULL, 0, NULL, 0, NULL, NULL));
    test_sleep_ms(50);
    ck_assert_int_eq(turn.received, 1);
    await(engine, &turn.received, 2);
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

JOB_TEST_AS(a_serialized_engine_is_entered_by_any_thread_but_only_in_its_calls, .ranks = "2",
            .engines = "mpi ucx ofi")
{
    test_run_chaos(SETTING_LIST({"comm_chaos_threads", "serialized"}), check_serialized, NULL);
}

static void sleep_or_wake(int index, void *arg)
{
    comm_engine_t *engine = arg;
    if (index == 0) {
        ASSERT_OK(engine->wait(engine, FARO_FOREVER));
    } else {
        test_sleep_ms(20);
        engine->wake(engine);
    }
}

RANK_TEST_AS(a_wait_ends_at_its_timeout_or_at_a_wake, .ranks = "1")
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    faro_status_t status = FARO_OK;
    int64_t start = 0;
    while (status == FARO_OK) {
        (void)engine->progress(engine);
        start = faro_now_ns();
        status = engine->wait(engine, 30);
    }
    ASSERT_STATUS(FARO_ERR_TIMEOUT, status);
    ck_assert_int_ge(faro_now_ns() - start, 30 * FARO_NS_PER_MS);

    engine->wake(engine);
    ASSERT_OK(engine->wait(engine, FARO_FOREVER));
    test_run_threads(2, sleep_or_wake, engine);
}

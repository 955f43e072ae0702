/* Flushing a rank's sends. */
#include "tests/mca/comm/base/support.h"

enum { COUNT = 50, SIZE = 20000 };

static void check_flush(faro_context_t *ctx, void *arg)
{
    (void)arg;
    comm_engine_t *engine = faro_comm_engine(ctx);
    static const char data[SIZE];
    int arrived = 0;
    int completed = 0;
    ASSERT_OK(engine->tag_register(engine, 0, count_message, &arrived));
    for (int i = 0; i < COUNT; i++) {
        const int peer = right_of(engine);
        ASSERT_OK(engine->send(engine, peer, 0, NULL, 0, data, 8, NULL, NULL));
        ASSERT_OK(engine->send(engine, peer, 0, NULL, 0, data, SIZE, NULL, NULL));
        ASSERT_OK(engine->send(engine, peer, 0, NULL, 0, data, SIZE, count_success, &completed));
    }
    ASSERT_OK(faro_comm_flush(engine));
    ck_assert_int_eq(completed, COUNT);

    /* Nothing was left to send. */
    const uint64_t packets = engine->packets_sent(engine);
    await(engine, &arrived, 3 * COUNT);
    ck_assert_uint_eq(engine->packets_sent(engine), packets);
    ASSERT_OK(faro_comm_barrier(engine));
}

RANK_TEST(a_flush_waits_for_every_earlier_send)
{
    check_flush(ctx, NULL);
}

JOB_TEST_AS(a_flush_waits_for_packets_that_the_transport_holds_back, .ranks = "2")
{
    test_run_chaos(SETTING_LIST({"comm_chaos_max_packet", "5000"}, {"comm_chaos_delay", "400"},
                                {"comm_chaos_again", "200"}),
                   check_flush, NULL);
}

RANK_TEST(a_flush_with_nothing_to_wait_for_completes_in_progress)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    int completed = 0;
    ASSERT_OK(engine->flush(engine, count_success, &completed));
    ASSERT_OK(engine->flush(engine, count_success, &completed));
    ck_assert_int_eq(completed, 0);
    await(engine, &completed, 2);
}

/*
 * What becomes of blocks on offer and on loan when two ranks lose each other, though both live.
 * The ranks are threads, so that they can still take turns afterwards.
 */
#include "tests/mca/comm/chaos/run.h"
#include "tests/mca/mpe/support.h"

#include <faro/comm.h>

/* Only a packet with this much data is damaged, and only one of rank 1's. */
enum { FATAL_SIZE = 3000 };
#define FRAGILE(...)                                                                               \
    SETTING_LIST({"progress_thread", "0"}, {"comm_chaos_corrupt_header", "1000"},                  \
                 {"comm_chaos_rank", "1"}, {"comm_chaos_min_data", "3000"}, __VA_ARGS__)

typedef struct turns {
    atomic_bool link_is_cut;
    atomic_bool writer_is_done;
    atomic_bool is_released;
} turns_t;

static void await(const atomic_bool *flag)
{
    while (!*flag) {
        test_sleep_ms(1);
    }
}

static void on_lost(comm_engine_t *engine, int peer, const char *reason, void *is_lost)
{
    (void)engine;
    (void)peer;
    (void)reason;
    *(bool *)is_lost = true;
}

static void cut_link(faro_context_t *ctx, turns_t *turns)
{
    static const char data[FATAL_SIZE];
    comm_engine_t *engine = faro_comm_engine(ctx);
    ASSERT_OK(engine->send(engine, 0, 0, NULL, 0, data, sizeof data, NULL, NULL));
    for (int turn = 0; turn < 1000; turn++) {
        faro_progress(ctx); /* comm/chaos holds what it damages for a few turns */
    }
    turns->link_is_cut = true;
    await(&turns->writer_is_done);
}

static void await_loss(faro_context_t *ctx, const turns_t *turns)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    bool is_lost = false; /* with one peer it is written only once */
    await(&turns->link_is_cut);
    ASSERT_OK(engine->watch_peers(engine, on_lost, &is_lost));
    PROGRESS_UNTIL(ctx, is_lost);
}

static void note_release(void *data, size_t size, void *turns)
{
    (void)data;
    (void)size;
    ((turns_t *)turns)->is_released = true;
}

static void lose_the_receiver_during_its_get(faro_context_t *ctx, void *arg)
{
    static _Alignas(64) char bytes[FARO_MIB];
    turns_t *turns = arg;
    lane_t lane;
    lane_open(ctx, 1, &lane);
    if (faro_rank(ctx) == 0) {
        faro_buffer_t *block;
        ASSERT_OK(faro_buffer_wrap(faro_buffer_manager(ctx), FARO_MEMORY_HOST, bytes, sizeof bytes,
                                   note_release, turns, &block));
        PROGRESS_UNTIL(ctx, lane_can_send(&lane, 1, sizeof bytes));
        ASSERT_OK(lane_try_send(&lane, 1, 0, block));
        faro_buffer_release(block);
        await_loss(ctx, turns);
        /* The answer to the get lies unread in the receiver's queue, and points into the block. */
        ASSERT(!turns->is_released);
        turns->writer_is_done = true;
    } else {
        PROGRESS_UNTIL(ctx, lane.exchange->progress(lane.exchange, lane.channel) != FARO_OK ||
                                memory_used(ctx) > 0);
        cut_link(ctx, turns);
    }
    lane.exchange->close(lane.exchange, lane.channel);
    ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
}

JOB_TEST_AS(a_block_on_offer_to_a_lost_peer_stays_until_the_transport_lets_go, .engines = "self",
            .ranks = "2")
{
    turns_t turns = {0};
    test_run_finalizing_chaos(FRAGILE({"mpe", "tag"}), lose_the_receiver_during_its_get, &turns);
    ASSERT(turns.is_released);
}

static void lose_the_reader_and_need_the_room(faro_context_t *ctx, void *arg)
{
    const workload_t workload = {
        .partitions = 2, .messages = 2000, .max_payload = 1000, .shape = from_0_to_1};
    faro_buffer_manager_t *manager = faro_buffer_manager(ctx);
    turns_t *turns = arg;
    wrapper_t wrapper;
    faro_shuffler_t *shuffler = shuffle_counted(ctx, &workload, &wrapper);
    if (faro_rank(ctx) == 0) {
        ck_assert_int_gt(wrapper.sent[FARO_PATH_IN_PLACE], 0);
        await_loss(ctx, turns);
        ck_assert_uint_eq(memory_used(ctx), 0);
        ASSERT_OK(faro_memory_reserve(manager, FARO_MEMORY_HOST,
                                      faro_memory_limit(manager, FARO_MEMORY_HOST)));
        turns->writer_is_done = true;
    } else {
        cut_link(ctx, turns);
    }
    verify_and_destroy(ctx, &workload, shuffler);
    ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
}

JOB_TEST_AS(a_writer_that_loses_its_reader_gets_its_room_back_and_erases_nothing, .engines = "self",
            .ranks = "2")
{
    turns_t turns = {0};
    test_run_finalizing_chaos(FRAGILE({"mpe", "shm,tag"}, {"memory_limit", "32M"},
                                      {"mpe_shm_threshold", "0"}, {"mpe_shm_slab_size", "1M"}),
                              lose_the_reader_and_need_the_room, &turns);
}

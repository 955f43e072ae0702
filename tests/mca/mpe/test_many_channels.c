/* What all channels of a rank take together, and what is left of them afterwards. */
#include "mca/mpe/base/uses.h"
#include "tests/mca/mpe/support.h"

#include <malloc.h>
#include <stdlib.h>

enum { CHANNELS = 700 };

#define CHANNELS_TEST(sentence)                                                                    \
    RANK_TEST_AS(sentence, .ranks = "2",                                                           \
                 SETTINGS({"mpe", "tag"}, {"memory_limit", "64M"}, {"progress_thread", "0"}))

static lane_t *open_lanes(faro_context_t *ctx)
{
    lane_t *lanes = calloc(CHANNELS, sizeof *lanes);
    ASSERT(lanes != NULL);
    for (uint32_t id = 0; id < CHANNELS; id++) {
        lane_open(ctx, id, &lanes[id]);
    }
    await_invitations(ctx);
    return lanes;
}

static void close_lanes(lane_t *lanes)
{
    ASSERT_OK(faro_barrier(lanes[0].ctx));
    for (size_t i = 0; i < CHANNELS; i++) {
        lanes[i].exchange->close(lanes[i].exchange, lanes[i].channel);
    }
    free(lanes);
}

/* Rank 1 fetches nothing. A short payload pins its whole block. */
CHANNELS_TEST(a_stalled_peer_pins_a_quarter_of_the_limit_however_many_channels_send_to_it)
{
    lane_t *lanes = open_lanes(ctx);
    for (size_t i = 0; i < CHANNELS && faro_rank(ctx) == 0; i++) {
        faro_chunk_t chunk = {
            .struct_size = sizeof chunk, .peer = 1, .payload_size = 100 * FARO_KIB};
        if (lane_can_send(&lanes[i], 1, chunk.payload_size)) {
            faro_exchange_t *exchange = lanes[i].exchange;
            ASSERT_OK(exchange->allocate(exchange, lanes[i].channel, 1, FARO_MIB, &chunk.payload));
            ASSERT_OK(exchange->send(exchange, lanes[i].channel, &chunk));
            faro_buffer_release(chunk.payload);
        }
    }
    ck_assert_uint_eq(memory_used(ctx), faro_rank(ctx) == 0 ? 16 * FARO_MIB : 0);
    close_lanes(lanes);
}

CHANNELS_TEST(channels_share_a_pool_of_credits_and_each_gets_one)
{
    lane_t *lanes = open_lanes(ctx);
    size_t total = 0;
    for (size_t i = 0; i < CHANNELS && faro_rank(ctx) == 0; i++) {
        size_t credits = 0;
        for (; lane_can_send(&lanes[i], 1, 0); credits++) {
            ASSERT_OK(lane_try_send(&lanes[i], 1, 0, NULL));
        }
        ck_assert_uint_ge(credits, i == 0 ? 32 : 1);
        total += credits;
    }
    ck_assert_uint_le(total, 64 * 32 + CHANNELS);
    close_lanes(lanes);
}

/* Sends one chunk on each lane as soon as it is notified. Returns how often lanes were refused. */
static size_t send_when_notified(lane_t *lanes, size_t size)
{
    size_t refusals = 0;
    bool is_sent[CHANNELS] = {false};
    for (size_t left = CHANNELS; left > 0; test_sleep_ms(faro_progress(lanes[0].ctx) == 0)) {
        for (size_t i = 0; i < CHANNELS; i++) {
            if (is_sent[i] || atomic_exchange(&lanes[i].notices, 0) == 0) {
                continue;
            }
            is_sent[i] = lane_can_send(&lanes[i], 1, size);
            if (is_sent[i]) {
                lane_send(&lanes[i], 1, i, size);
                left--;
            }
            refusals += !is_sent[i];
        }
    }
    return refusals;
}

static void receive_one_on_each(lane_t *lanes)
{
    for (size_t left = CHANNELS; left > 0; test_sleep_ms(faro_progress(lanes[0].ctx) == 0)) {
        for (lane_t *lane = lanes; lane < lanes + CHANNELS; lane++) {
            faro_chunk_t chunk = {.struct_size = sizeof chunk};
            ASSERT_OK(lane->exchange->progress(lane->exchange, lane->channel));
            while (lane->exchange->receive(lane->exchange, lane->channel, &chunk) == FARO_OK) {
                faro_buffer_release(chunk.payload);
                left--;
            }
        }
    }
}

CHANNELS_TEST(room_in_the_window_wakes_the_channels_that_wait_one_at_a_time)
{
    const size_t size = 256 * FARO_KIB;
    lane_t *lanes = open_lanes(ctx);
    if (faro_rank(ctx) == 0) {
        ck_assert_uint_le(send_when_notified(lanes, size), 2 * CHANNELS);
    } else {
        receive_one_on_each(lanes);
    }
    close_lanes(lanes);
}

SERIAL_TEST(the_uses_of_ids_match_a_plain_array)
{
    /* Across the end of a page, and up to the last id. */
    enum { IDS = 64 };
    const uint32_t firsts[] = {0, (1 << 16) - IDS / 2, UINT32_MAX - IDS + 1};
    uint32_t plain[FARO_ARRAY_SIZE(firsts)][IDS] = {{0}};
    faro_mpe_uses_t uses = {0};
    test_random_t random = test_random(0);
    for (int round = 0; round < 3000; round++) {
        const size_t range = test_random_below(&random, FARO_ARRAY_SIZE(firsts));
        const uint32_t changed = (uint32_t)test_random_below(&random, IDS);
        plain[range][changed] = (uint32_t)test_random_below(&random, 3);
        ASSERT_OK(faro_mpe_uses_set(&uses, firsts[range] + changed, plain[range][changed]));
        for (uint32_t i = 0; i < IDS; i++) {
            ck_assert_uint_eq(faro_mpe_uses_get(&uses, firsts[range] + i), plain[range][i]);
        }
    }
    faro_mpe_uses_cleanup(&uses);
}

/* 0 where it cannot be measured. */
static size_t heap_size(void)
{
#if __GLIBC_PREREQ(2, 33)
    return test_sanitized() ? 0 : mallinfo2().uordblks;
#else
    return 0;
#endif
}

RANK_TEST_AS(ids_that_count_up_leave_nothing_behind, .engines = "self", .ranks = "1")
{
    enum { IDS = 100000 };
    const size_t before = heap_size();
    if (before == 0) {
        SKIP("the heap cannot be measured here");
    }
    for (uint32_t id = 0; id < IDS; id++) {
        lane_t lane;
        lane_open(ctx, id, &lane);
        lane_end(&lane);
    }
    ck_assert_uint_lt(heap_size(), before + IDS);
}

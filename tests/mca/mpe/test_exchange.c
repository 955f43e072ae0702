/* The contract of <faro/mpe.h>, as mpe/base and mpe/tag keep it. */
#include "tests/mca/mpe/support.h"

#define PAIR_TEST(sentence, ...)                                                                   \
    RANK_TEST_AS(sentence, .ranks = "2", SETTINGS({"mpe", "tag"}, __VA_ARGS__))

PAIR_TEST(a_channel_that_is_not_open_grants_no_credit_and_its_opening_is_notified,
          {"progress_thread", "0"})
{
    lane_t lane;
    int notices = 0;
    if (faro_rank(ctx) == 0) {
        lane_open(ctx, 1, &lane);
    }
    ASSERT_OK(faro_barrier(ctx));
    if (faro_rank(ctx) == 0) {
        char text[128];
        ASSERT(!lane_can_send(&lane, 1, 0));
        ASSERT_STATUS(FARO_ERR_AGAIN, lane_try_send(&lane, 1, 0, NULL));
        lane.exchange->describe(lane.exchange, lane.channel, sizeof text, text);
        ck_assert_str_eq(text, "awaiting rank 1 to create its shuffler");
        notices = lane.notices;
    }
    ASSERT_OK(faro_barrier(ctx));
    if (faro_rank(ctx) == 0) {
        PROGRESS_UNTIL(ctx, lane_can_send(&lane, 1, 0));
        ck_assert_int_gt(lane.notices, notices);
    } else {
        lane_open(ctx, 1, &lane);
    }
    lane_end(&lane);
}

PAIR_TEST(credits_bound_what_is_outstanding_and_come_back_as_it_is_received,
          {"mpe_base_credits", "4"})
{
    enum { CREDITS = 4, CHUNKS = 40 };
    lane_t lane;
    lane_open(ctx, 1, &lane);
    for (uint64_t number = 0; number < CREDITS && faro_rank(ctx) == 0; number++) {
        lane_send(&lane, 1, number, 100);
    }
    await_invitations(ctx); /* any credit that was coming has come */
    if (faro_rank(ctx) == 0) {
        ASSERT_STATUS(FARO_ERR_AGAIN, lane_try_send(&lane, 1, 0, NULL));
    }
    ASSERT_OK(faro_barrier(ctx));

    for (uint64_t number = 0; number < CHUNKS; number++) {
        if (faro_rank(ctx) == 1) {
            ck_assert_uint_eq(lane_receive(&lane, 100, FARO_PATH_EAGER), number);
        } else if (number >= CREDITS) {
            lane_send(&lane, 1, number, 100);
        }
    }
    lane_end(&lane);
}

/* The small ones are there before the large ones have been fetched. */
PAIR_TEST(the_chunks_of_a_peer_are_received_in_the_order_of_their_sending,
          {"mpe_tag_eager_size", "1K"})
{
    enum { CHUNKS = 10 };
    lane_t lane;
    lane_open(ctx, 1, &lane);
    for (uint64_t number = 0; number < CHUNKS && faro_rank(ctx) == 0; number++) {
        lane_send(&lane, 1, number, number % 3 == 0 ? FARO_MIB : 100);
    }
    await_invitations(ctx);
    for (uint64_t number = 0; number < CHUNKS && faro_rank(ctx) == 1; number++) {
        ck_assert_uint_eq(number % 3 == 0 ? lane_receive(&lane, FARO_MIB, FARO_PATH_RENDEZVOUS)
                                          : lane_receive(&lane, 100, FARO_PATH_EAGER),
                          number);
    }
    lane_end(&lane);
}

/* The first channel fills the window, and its receiver fetches nothing until the second is over. */
PAIR_TEST(a_stalled_channel_holds_up_no_other, {"memory_limit", "32M"})
{
    enum { STALLED_CHUNKS = 4 };
    const size_t sizes[] = {0, 100, FARO_MIB, 8 * FARO_MIB};
    lane_t stalled;
    lane_t other;
    lane_open(ctx, 1, &stalled);
    lane_open(ctx, 2, &other);
    for (uint64_t number = 0; number < STALLED_CHUNKS && faro_rank(ctx) == 0; number++) {
        lane_send(&stalled, 1, number, FARO_MIB);
    }
    ASSERT(faro_rank(ctx) == 1 || !lane_can_send(&stalled, 1, FARO_MIB));
    for (size_t i = 0; i < FARO_ARRAY_SIZE(sizes); i++) {
        if (faro_rank(ctx) == 0) {
            lane_send(&other, 1, i, sizes[i]);
        } else {
            lane_receive(&other, sizes[i], i < 2 ? FARO_PATH_EAGER : FARO_PATH_RENDEZVOUS);
        }
        ASSERT_OK(faro_barrier(ctx));
    }
    lane_end(&other);
    for (int i = 0; i < STALLED_CHUNKS && faro_rank(ctx) == 1; i++) {
        lane_receive(&stalled, FARO_MIB, FARO_PATH_RENDEZVOUS);
    }
    lane_end(&stalled);
}

PAIR_TEST(an_empty_or_small_payload_costs_one_packet, {"mpe_tag_eager_size", "1K"})
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    lane_t lane;
    lane_open(ctx, 1, &lane);
    await_invitations(ctx);
    /* Each chunk is answered with another, so all that it cost has been counted by then. */
    for (size_t size = 0; size <= FARO_KIB; size += FARO_KIB / 2) {
        const uint64_t before = engine->packets_sent(engine);
        if (faro_rank(ctx) == 1) {
            lane_receive(&lane, size, FARO_PATH_EAGER);
        }
        lane_send(&lane, 1 - faro_rank(ctx), size, size);
        if (faro_rank(ctx) == 0) {
            lane_receive(&lane, size, FARO_PATH_EAGER);
            ck_assert_uint_eq(engine->packets_sent(engine) - before, 1);
        }
    }
    lane_end(&lane);
}

PAIR_TEST(a_large_payload_stays_with_its_sender_until_the_receiver_is_ready,
          {"mpe_tag_eager_size", "1K"})
{
    lane_t lane;
    lane_open(ctx, 1, &lane);
    if (faro_rank(ctx) == 0) {
        lane_send(&lane, 1, 7, FARO_MIB);
        ASSERT_OK(lane.exchange->finish(lane.exchange, lane.channel));
        ASSERT_FAILS(FARO_ERR_STATE, lane_try_send(&lane, 1, 0, NULL), "after its finish");
    }
    await_invitations(ctx);
    ck_assert_uint_eq(memory_used(ctx), faro_rank(ctx) == 0 ? FARO_MIB : 0);
    ASSERT(!lane.exchange->is_idle(lane.exchange, lane.channel));
    ASSERT_OK(faro_barrier(ctx));
    if (faro_rank(ctx) == 1) {
        /* The finish marker is here already, and ends nothing. */
        faro_chunk_t chunk = {.struct_size = sizeof chunk};
        ASSERT_STATUS(FARO_ERR_AGAIN, lane.exchange->receive(lane.exchange, lane.channel, &chunk));
        ck_assert_uint_eq(lane_receive(&lane, FARO_MIB, FARO_PATH_RENDEZVOUS), 7);
    }
    lane_end(&lane);
    ck_assert_uint_eq(memory_used(ctx), 0);
}

PAIR_TEST(closing_waits_for_no_peer_and_a_block_on_offer_is_freed_once_refused,
          {"mpe_tag_eager_size", "1K"})
{
    lane_t lane;
    lane_open(ctx, 1, &lane);
    if (faro_rank(ctx) == 0) {
        lane_send(&lane, 1, 0, FARO_MIB);
        lane.exchange->close(lane.exchange, lane.channel);
    } else {
        faro_chunk_t chunk = {.struct_size = sizeof chunk};
        faro_status_t status;
        PROGRESS_UNTIL(ctx, (status = lane.exchange->receive(lane.exchange, lane.channel,
                                                             &chunk)) != FARO_ERR_AGAIN);
        ASSERT_FAILS(FARO_ERR_CANCELLED, status, "rank 0", "closed before it had finished");
        lane.exchange->close(lane.exchange, lane.channel);
    }
    PROGRESS_UNTIL(ctx, memory_used(ctx) == 0);
}

/* It is on its way to where it can spill, so it must not make a request fail that fits without it.
 */
PAIR_TEST(a_chunk_that_awaits_its_receive_goes_on_the_overdraft, {"memory_limit", "8M"})
{
    faro_buffer_manager_t *manager = faro_buffer_manager(ctx);
    lane_t lane;
    lane_open(ctx, 1, &lane);
    if (faro_rank(ctx) == 0) {
        lane_send(&lane, 1, 0, 2 * FARO_MIB);
    }
    await_invitations(ctx);
    ASSERT_OK(lane.exchange->progress(lane.exchange, lane.channel));
    PROGRESS_UNTIL(ctx, faro_rank(ctx) == 1 || memory_used(ctx) == 0);
    await_invitations(ctx);
    if (faro_rank(ctx) == 1) {
        ASSERT_OK(faro_memory_reserve(manager, FARO_MEMORY_HOST, 7 * FARO_MIB));
        lane_receive(&lane, 2 * FARO_MIB, FARO_PATH_RENDEZVOUS);
    }
    lane_end(&lane);
    if (faro_rank(ctx) == 1) {
        ASSERT_STATUS(FARO_ERR_LIMIT, faro_memory_reserve(manager, FARO_MEMORY_HOST, 2 * FARO_MIB));
    }
}

PAIR_TEST(a_chunk_needs_its_struct_size_and_keeps_it, {"progress_thread", "0"})
{
    const int peer = 1 - faro_rank(ctx);
    lane_t lane;
    lane_open(ctx, 1, &lane);
    faro_exchange_t *exchange = lane.exchange;
    struct {
        faro_chunk_t chunk;
        uint64_t appended;
    } later = {.chunk.peer = peer, .appended = 7};
    ASSERT_FAILS(FARO_ERR_INVALID, exchange->send(exchange, lane.channel, &later.chunk),
                 "struct_size");
    ASSERT_FAILS(FARO_ERR_INVALID, exchange->receive(exchange, lane.channel, &later.chunk),
                 "struct_size");

    lane_send(&lane, peer, 0, 0);
    later.chunk.struct_size = sizeof later;
    PROGRESS_UNTIL(ctx, exchange->receive(exchange, lane.channel, &later.chunk) == FARO_OK);
    ASSERT(later.chunk.struct_size == sizeof later && later.appended == 7);
    ck_assert_uint_eq(later.chunk.metadata_size, sizeof(uint64_t));
    lane_end(&lane);
}

PAIR_TEST(a_chunk_for_no_peer_or_larger_than_its_buffer_is_refused, {"progress_thread", "0"})
{
    lane_t lane;
    lane_open(ctx, 1, &lane);
    const int strangers[] = {-1, faro_rank(ctx), 2};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(strangers); i++) {
        ASSERT(!lane_can_send(&lane, strangers[i], 0));
        ASSERT_FAILS(FARO_ERR_INVALID, lane_try_send(&lane, strangers[i], 0, NULL), "no peer");
    }
    faro_chunk_t chunk = {
        .struct_size = sizeof chunk, .peer = 1 - faro_rank(ctx), .payload_size = 1};
    ASSERT_FAILS(FARO_ERR_INVALID, lane.exchange->send(lane.exchange, lane.channel, &chunk),
                 "larger");
    lane_end(&lane);
}

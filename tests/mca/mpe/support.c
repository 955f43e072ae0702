/* What the tests of the exchange share. */
#include "tests/mca/mpe/support.h"

static void count_notice(void *arg)
{
    lane_t *lane = arg;
    lane->notices++;
}

void lane_open(faro_context_t *ctx, uint32_t id, lane_t *lane)
{
    *lane = (lane_t){.ctx = ctx, .exchange = faro_exchange(ctx)};
    const faro_channel_config_t config = {
        .struct_size = sizeof config, .id = id, .notify = count_notice, .arg = lane};
    ASSERT_OK(lane->exchange->open(lane->exchange, &config, &lane->channel));
}

bool lane_can_send(lane_t *lane, int peer, size_t size)
{
    return lane->exchange->can_send(lane->exchange, lane->channel, peer, size);
}

faro_status_t lane_try_send(lane_t *lane, int peer, uint64_t number, faro_buffer_t *payload)
{
    faro_chunk_t chunk = {.struct_size = sizeof chunk,
                          .peer = peer,
                          .metadata = &number,
                          .metadata_size = sizeof number,
                          .payload = payload,
                          .payload_size = payload != NULL ? faro_buffer_size(payload) : 0};
    return lane->exchange->send(lane->exchange, lane->channel, &chunk);
}

void lane_send(lane_t *lane, int peer, uint64_t number, size_t size)
{
    faro_buffer_t *payload = NULL;
    if (size > 0) {
        ASSERT_OK(lane->exchange->allocate(lane->exchange, lane->channel, peer, size, &payload));
        workload_fill(&(plan_t){.key = number, .payload_size = size}, NULL,
                      faro_buffer_data(payload));
    }
    PROGRESS_UNTIL(lane->ctx, lane_can_send(lane, peer, size));
    ASSERT_OK(lane_try_send(lane, peer, number, payload));
    faro_buffer_release(payload);
}

static faro_status_t try_receive(lane_t *lane, faro_chunk_t *chunk)
{
    ASSERT_OK(lane->exchange->progress(lane->exchange, lane->channel));
    return lane->exchange->receive(lane->exchange, lane->channel, chunk);
}

static faro_status_t receive(lane_t *lane, faro_chunk_t *chunk)
{
    *chunk = (faro_chunk_t){.struct_size = sizeof *chunk};
    faro_status_t status;
    PROGRESS_UNTIL(lane->ctx, (status = try_receive(lane, chunk)) != FARO_ERR_AGAIN);
    return status;
}

uint64_t lane_receive(lane_t *lane, size_t size, faro_path_t path)
{
    faro_chunk_t chunk;
    uint64_t number;
    ASSERT_OK(receive(lane, &chunk));
    ck_assert_int_eq(chunk.path, path);
    ck_assert_uint_eq(chunk.metadata_size, sizeof number);
    memcpy(&number, chunk.metadata, sizeof number);
    ASSERT((chunk.payload == NULL) == (size == 0));

    const faro_message_t message = {.payload = size > 0 ? faro_buffer_data(chunk.payload) : NULL,
                                    .payload_size = chunk.payload_size};
    ASSERT((uintptr_t)message.payload % 64 == 0);
    workload_expect(&(plan_t){.key = number, .payload_size = size}, &message);
    faro_buffer_release(chunk.payload);
    return number;
}

void lane_end(lane_t *lane)
{
    faro_chunk_t chunk;
    ASSERT_OK(lane->exchange->finish(lane->exchange, lane->channel));
    ASSERT_STATUS(FARO_END, receive(lane, &chunk));
    PROGRESS_UNTIL(lane->ctx, lane->exchange->is_idle(lane->exchange, lane->channel));
    lane->exchange->close(lane->exchange, lane->channel);
}

/* The engines under test keep small messages in order, so an invitation has arrived after one round
 * between every two ranks, and its answer after two. A barrier would not pass between every two. */
void await_invitations(faro_context_t *ctx)
{
    for (int round = 0; round < 2; round++) {
        lane_t lane;
        lane_open(ctx, UINT32_MAX, &lane);
        lane_end(&lane);
    }
}

bool from_0_to_1(const workload_t *workload, plan_t *plan)
{
    plan->partition = 1;
    return workload_full_size(workload, plan) && plan->source == 0;
}

faro_shuffler_t *shuffle_counted(faro_context_t *ctx, const workload_t *workload,
                                 wrapper_t *wrapper)
{
    await_invitations(ctx);
    wrapper_init(ctx, wrapper);
    faro_shuffler_t *shuffler = wrapper_shuffler(ctx, workload, wrapper);
    /* What spills for want of credit is read back into private memory. */
    ASSERT_OK(faro_barrier(ctx));
    ASSERT_OK(workload_insert(ctx, workload, shuffler));
    ASSERT_OK(workload_finish(shuffler));
    return shuffler;
}

void verify_and_destroy(faro_context_t *ctx, const workload_t *workload, faro_shuffler_t *shuffler)
{
    ASSERT_OK(workload_verify(ctx, workload, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

size_t memory_used(faro_context_t *ctx)
{
    return faro_memory_used(faro_buffer_manager(ctx), FARO_MEMORY_HOST);
}

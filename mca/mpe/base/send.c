/* The sending side of a channel: blocks for a peer, and handing chunks to a component. */
#include "mca/mpe/base/exchange.h"
#include "opal/memory/memory.h"

static faro_status_t allocate(faro_exchange_t *exchange, faro_channel_t *channel, int peer,
                              size_t size, faro_buffer_t **block)
{
    (void)channel;
    const faro_mpe_t *mpe = faro_mpe_of(exchange);
    if (peer < 0 || peer >= mpe->size) {
        return faro_fail(FARO_ERR_INVALID, "there is no rank %d", peer);
    }
    for (size_t i = 0; i < mpe->num_carriers && peer != mpe->rank; i++) {
        const faro_mpe_base_t *carrier = &mpe->carriers[i];
        const faro_status_t status =
            carrier->ops->allocate != NULL
                ? carrier->ops->allocate(carrier->module, peer, size, block)
                : FARO_ERR_NOT_SUPPORTED;
        if (status != FARO_ERR_NOT_SUPPORTED) {
            return status;
        }
    }
    return faro_memory_allocate(mpe->services->buffers, FARO_MEMORY_HOST, size, FARO_NEED_OUTGOING,
                                block);
}

static bool is_peer(const faro_mpe_t *mpe, int rank)
{
    return rank >= 0 && rank < mpe->size && rank != mpe->rank;
}

/* The peer, if a chunk may go to it now. */
static faro_mpe_peer_t *ready_peer(faro_channel_t *channel, int rank, size_t payload_size)
{
    if (faro_channel_has_failed(channel)) {
        return NULL;
    }
    faro_mpe_peer_t *peer = faro_channel_need_peer(channel, rank);
    if (peer == NULL) {
        return NULL;
    }
    if (peer->credits == 0) {
        faro_channel_ask(channel, peer);
        return NULL;
    }
    return faro_mpe_flow_admits(&peer->sending, payload_size) ? peer : NULL;
}

static bool can_send(faro_exchange_t *exchange, faro_channel_t *channel, int peer,
                     size_t payload_size)
{
    const faro_mpe_t *mpe = faro_mpe_of(exchange);
    faro_loop_lock(mpe->services->loop);
    const bool can = is_peer(mpe, peer) && ready_peer(channel, peer, payload_size) != NULL;
    faro_loop_unlock(mpe->services->loop);
    return can;
}

static faro_status_t hand_to_carrier(faro_channel_t *channel, faro_mpe_peer_t *peer,
                                     faro_chunk_t *chunk)
{
    faro_mpe_t *mpe = channel->mpe;
    faro_mpe_op_t *op;
    faro_status_t status = faro_mpe_create_op(channel, peer, chunk, &op);
    if (status != FARO_OK) {
        return status;
    }
    faro_mpe_hold_payload(op, faro_buffer_retain(chunk->payload));
    const faro_mpe_label_t label = {channel->key, peer->sent++,
                                    chunk->payload != NULL ? chunk->payload->kind : 0};
    faro_parcel_t parcel = {.chunk = op->chunk};
    memcpy(&parcel.envelope, &label, sizeof label);
    peer->credits--;
    channel->sending++;
    faro_mpe_begin_transit(op, &peer->sending);

    status = FARO_ERR_NOT_SUPPORTED;
    for (size_t i = 0; i < mpe->num_carriers && status == FARO_ERR_NOT_SUPPORTED; i++) {
        if (label.memory_kind != FARO_MEMORY_DEVICE ||
            faro_mpe_can(mpe->carriers[i].ops, FARO_MPE_CAP_DEVICE_MEMORY)) {
            status = mpe->carriers[i].ops->send(mpe->carriers[i].module, &parcel, op);
        }
    }
    if (status == FARO_ERR_NOT_SUPPORTED) {
        faro_error_set("no selected mpe component carries this chunk: allow mpe/tag as well");
    }
    if (status != FARO_OK) {
        faro_mpe_complete(op, status);
    }
    chunk->path = parcel.chunk.path;
    return FARO_OK;
}

static faro_status_t check_outgoing(const faro_mpe_t *mpe, const faro_chunk_t *chunk)
{
    const faro_status_t status = faro_mpe_check_chunk(chunk);
    if (status != FARO_OK) {
        return status;
    }
    if (!is_peer(mpe, chunk->peer)) {
        return faro_fail(FARO_ERR_INVALID, "rank %d is no peer of rank %d", chunk->peer, mpe->rank);
    }
    if (chunk->payload_size > (chunk->payload != NULL ? chunk->payload->size : 0) ||
        (chunk->metadata_size > 0 && chunk->metadata == NULL)) {
        return faro_fail(FARO_ERR_INVALID, "a chunk is larger than the memory that it names");
    }
    if (chunk->payload != NULL && chunk->payload->kind == FARO_MEMORY_DEVICE &&
        !faro_mpe_carries_device_memory(&mpe->table)) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "this exchange cannot read device memory");
    }
    return FARO_OK;
}

static faro_status_t send_chunk(faro_exchange_t *exchange, faro_channel_t *channel,
                                faro_chunk_t *chunk)
{
    const faro_mpe_t *mpe = faro_mpe_of(exchange);
    faro_status_t status = check_outgoing(mpe, chunk);
    if (status != FARO_OK) {
        return status;
    }
    faro_loop_lock(mpe->services->loop);
    if (channel->finish.has_begun) {
        status = faro_fail(FARO_ERR_STATE, "a channel cannot send after its finish");
    } else {
        faro_mpe_peer_t *peer = ready_peer(channel, chunk->peer, chunk->payload_size);
        status = peer != NULL ? hand_to_carrier(channel, peer, chunk) : FARO_ERR_AGAIN;
    }
    if (faro_channel_has_failed(channel)) {
        status = faro_failure_raise(&channel->failure);
    }
    faro_loop_unlock(mpe->services->loop);
    return status;
}

static void fail_to_send(faro_channel_t *channel, int rank, faro_status_t status)
{
    if (faro_channel_has_failed(channel)) {
        /* The peer waits for this chunk, and all its partners may have finished. */
        faro_channel_tell_failure(channel, rank);
        return;
    }
    faro_error_prefix("cannot send a chunk to rank %d", rank);
    faro_channel_fail(channel, status);
}

void faro_mpe_complete(faro_mpe_op_t *op, faro_status_t status)
{
    faro_channel_t *channel = op->channel;
    if (status != FARO_OK) {
        fail_to_send(channel, op->chunk.peer, status);
    }
    const bool may_admit_more = op->peer->sending.was_refused;
    const bool was_awaited = --channel->sending == 0 && channel->awaits_sends;
    channel->awaits_sends &= !was_awaited;
    faro_mpe_end_transit(op, &op->peer->sending);
    faro_mpe_free_op(op);
    if (may_admit_more || was_awaited ||
        (channel->pending == 0 && (channel->finish.has_begun || channel->is_closed))) {
        faro_channel_changed(channel);
    }
}

bool faro_mpe_is_sending(faro_exchange_t *exchange, faro_channel_t *channel)
{
    faro_loop_t *loop = faro_mpe_of(exchange)->services->loop;
    faro_loop_lock(loop);
    const bool is_sending = channel->sending > 0;
    channel->awaits_sends = is_sending;
    faro_loop_unlock(loop);
    return is_sending;
}

void faro_send_fill_table(faro_exchange_t *table)
{
    table->allocate = allocate;
    table->can_send = can_send;
    table->send = send_chunk;
}

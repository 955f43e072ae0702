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

static bool may_send(faro_channel_t *channel, int peer, size_t payload_size)
{
    const faro_mpe_link_t *link = &channel->links[peer];
    return channel->failure.status == FARO_OK && link->credits > 0 &&
           faro_mpe_window_admits(channel, &channel->mpe->outgoing, link->sending, payload_size);
}

static bool can_send(faro_exchange_t *exchange, faro_channel_t *channel, int peer,
                     size_t payload_size)
{
    const faro_mpe_t *mpe = faro_mpe_of(exchange);
    faro_loop_lock(mpe->services->loop);
    const bool can = is_peer(mpe, peer) && may_send(channel, peer, payload_size);
    faro_loop_unlock(mpe->services->loop);
    return can;
}

static faro_status_t hand_to_carrier(faro_channel_t *channel, faro_chunk_t *chunk)
{
    faro_mpe_t *mpe = channel->mpe;
    faro_mpe_link_t *link = &channel->links[chunk->peer];
    faro_mpe_op_t *op;
    faro_status_t status = faro_mpe_create_op(channel, chunk, &op);
    if (status != FARO_OK) {
        return status;
    }
    faro_mpe_hold_payload(op, faro_buffer_retain(chunk->payload));
    const faro_mpe_label_t label = {channel->id, channel->use, link->sent++,
                                    chunk->payload != NULL ? chunk->payload->kind : 0};
    faro_parcel_t parcel = {.chunk = op->chunk};
    memcpy(&parcel.envelope, &label, sizeof label);
    link->credits--;
    faro_mpe_begin_transit(op, &mpe->outgoing, &link->sending);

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
    status = FARO_ERR_AGAIN;
    if (channel->finishing) {
        status = faro_fail(FARO_ERR_STATE, "a channel cannot send after its finish");
    } else if (may_send(channel, chunk->peer, chunk->payload_size)) {
        status = hand_to_carrier(channel, chunk);
    }
    if (channel->failure.status != FARO_OK) {
        status = faro_failure_raise(&channel->failure);
    }
    faro_loop_unlock(mpe->services->loop);
    return status;
}

void faro_mpe_complete(faro_mpe_op_t *op, faro_status_t status)
{
    faro_channel_t *channel = op->channel;
    if (status != FARO_OK && channel->is_open) {
        faro_error_prefix("cannot send a chunk to rank %d", op->chunk.peer);
        faro_channel_fail(channel, status);
    }
    faro_mpe_end_transit(op, &channel->mpe->outgoing, &channel->links[op->chunk.peer].sending);
    faro_mpe_free_op(op);
    if (channel->pending == 0 && (channel->finishing || channel->is_closed)) {
        faro_channel_changed(channel);
    }
}

void faro_send_fill_table(faro_exchange_t *table)
{
    table->allocate = allocate;
    table->can_send = can_send;
    table->send = send_chunk;
}

/*
 * Chunks on their way through a channel.
 *
 * Credits bound how many chunks a peer has outstanding. Two windows bound the payload bytes that
 * are pinned in transit, which cannot be spilled: a sender holds back, and a receiver leaves offers
 * waiting.
 */
#include "mca/mpe/base/exchange.h"
#include "opal/memory.h"

#include <stdlib.h>

static faro_mpe_op_t *op_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_mpe_op_t, link);
}

/* It holds no reference to the payload yet. */
static faro_status_t create_op(faro_channel_t *channel, const faro_chunk_t *chunk,
                               faro_mpe_op_t **op)
{
    faro_mpe_op_t *self = malloc(sizeof *self + chunk->metadata_size);
    if (self == NULL) {
        return faro_fail_no_memory("a chunk");
    }
    *self = (faro_mpe_op_t){.channel = channel, .chunk = *chunk};
    faro_list_init(&self->link);
    faro_copy(self->metadata, chunk->metadata, chunk->metadata_size);
    self->chunk.metadata = self->metadata;
    self->chunk.payload = NULL;
    *op = self;
    return FARO_OK;
}

void faro_mpe_free_op(faro_mpe_op_t *op)
{
    if (op != NULL) {
        faro_list_remove(&op->link);
        faro_buffer_release(op->chunk.payload);
        free(op);
    }
}

/* `in_transit` counts the link's own chunks, so that no stalled peer or channel stops another. */
static bool window_admits(faro_channel_t *channel, const faro_mpe_window_t *window,
                          uint32_t in_transit, size_t size)
{
    if (window->used == 0 || window->used + size <= window->size ||
        (in_transit == 0 && size <= window->always)) {
        return true;
    }
    faro_list_remove(&channel->stalled);
    faro_list_push_back(&channel->mpe->stalled, &channel->stalled);
    return false;
}

static void begin_transit(faro_mpe_op_t *op, faro_mpe_window_t *window, uint32_t *in_transit)
{
    faro_mpe_t *mpe = op->channel->mpe;
    faro_list_push_back(&mpe->in_transit, &op->link);
    op->channel->pending++;
    ++*in_transit;
    window->used += op->chunk.payload_size;
    faro_memory_transit_begin(mpe->services->buffers, op->chunk.payload_size);
}

static void end_transit(faro_mpe_op_t *op, faro_mpe_window_t *window, uint32_t *in_transit)
{
    faro_mpe_t *mpe = op->channel->mpe;
    faro_list_remove(&op->link);
    op->channel->pending--;
    --*in_transit;
    window->used -= op->chunk.payload_size;
    faro_memory_transit_end(mpe->services->buffers, op->chunk.payload_size);
    for (faro_link_t *link; (link = faro_list_pop_front(&mpe->stalled)) != NULL;) {
        faro_channel_changed(FARO_CONTAINER_OF(link, faro_channel_t, stalled));
    }
}

/* Sending. */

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
    return faro_buffer_allocate(mpe->services->buffers, FARO_MEMORY_HOST, size, block);
}

static bool is_peer(const faro_mpe_t *mpe, int rank)
{
    return rank >= 0 && rank < mpe->size && rank != mpe->rank;
}

static bool may_send(faro_channel_t *channel, int peer, size_t payload_size)
{
    const faro_mpe_link_t *link = &channel->links[peer];
    return channel->failure.status == FARO_OK && link->credits > 0 &&
           window_admits(channel, &channel->mpe->outgoing, link->sending, payload_size);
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
    faro_status_t status = create_op(channel, chunk, &op);
    if (status != FARO_OK) {
        return status;
    }
    op->chunk.payload = faro_buffer_retain(chunk->payload);
    const faro_mpe_label_t label = {channel->id, channel->use, link->sent++,
                                    chunk->payload != NULL ? chunk->payload->kind : 0};
    faro_parcel_t parcel = {.chunk = op->chunk};
    memcpy(&parcel.envelope, &label, sizeof label);
    link->credits--;
    begin_transit(op, &mpe->outgoing, &link->sending);

    status = FARO_ERR_NOT_SUPPORTED;
    for (size_t i = 0; i < mpe->num_carriers && status == FARO_ERR_NOT_SUPPORTED; i++) {
        status = mpe->carriers[i].ops->send(mpe->carriers[i].module, &parcel, op);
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

static faro_status_t send_chunk(faro_exchange_t *exchange, faro_channel_t *channel,
                                faro_chunk_t *chunk)
{
    const faro_mpe_t *mpe = faro_mpe_of(exchange);
    if (!is_peer(mpe, chunk->peer)) {
        return faro_fail(FARO_ERR_INVALID, "rank %d is no peer of rank %d", chunk->peer, mpe->rank);
    }
    if (chunk->payload_size > (chunk->payload != NULL ? chunk->payload->size : 0) ||
        (chunk->metadata_size > 0 && chunk->metadata == NULL)) {
        return faro_fail(FARO_ERR_INVALID, "a chunk is larger than the memory that it names");
    }
    faro_loop_lock(mpe->services->loop);
    faro_status_t status = FARO_ERR_AGAIN;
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
    faro_buffer_release(op->chunk.payload);
    end_transit(op, &channel->mpe->outgoing, &channel->links[op->chunk.peer].sending);
    free(op);
    if (channel->pending == 0 && (channel->finishing || channel->is_closed)) {
        faro_channel_changed(channel);
    }
}

/* Receiving. */

void faro_channel_check_link(faro_channel_t *channel, int peer)
{
    const faro_mpe_link_t *link = &channel->links[peer];
    if (faro_mpe_link_is_complete(link)) {
        channel->awaited--;
    } else if (link->finished && link->arrived > link->expected) {
        faro_error_set("more chunks came from rank %d than it sent", peer);
        faro_channel_fail(channel, FARO_ERR_CORRUPT);
    }
}

static void fail_to_receive(faro_channel_t *channel, int source, faro_status_t status)
{
    faro_error_prefix("cannot receive a chunk from rank %d", source);
    faro_channel_fail(channel, status);
}

static faro_mpe_label_t label_of(const faro_parcel_t *parcel)
{
    faro_mpe_label_t label;
    memcpy(&label, &parcel->envelope, sizeof label);
    return label;
}

/* The channel that wants this parcel, or NULL. */
static faro_channel_t *channel_for(faro_mpe_t *mpe, const faro_parcel_t *parcel)
{
    const faro_mpe_label_t label = label_of(parcel);
    faro_channel_t *channel = faro_mpe_find_open_channel(mpe, label.id, label.use);
    return channel != NULL && channel->failure.status == FARO_OK ? channel : NULL;
}

void faro_mpe_reject(faro_mpe_base_t *base, const faro_parcel_t *parcel, faro_status_t status)
{
    faro_channel_t *channel = channel_for(base->mpe, parcel);
    if (channel != NULL) {
        fail_to_receive(channel, parcel->chunk.peer, status);
    }
}

static faro_status_t admit(faro_mpe_base_t *base, const faro_parcel_t *parcel, faro_mpe_op_t **op)
{
    faro_channel_t *channel = channel_for(base->mpe, parcel);
    if (channel == NULL) {
        return faro_fail(FARO_ERR_CANCELLED, "the parcel's channel is over");
    }
    const faro_status_t status = create_op(channel, &parcel->chunk, op);
    if (status != FARO_OK) {
        fail_to_receive(channel, parcel->chunk.peer, status);
    }
    return status;
}

static void arrive(faro_mpe_op_t *op, faro_status_t status)
{
    faro_channel_t *channel = op->channel;
    const int source = op->chunk.peer;
    if (status != FARO_OK && channel->is_open) {
        fail_to_receive(channel, source, status);
    }
    if (channel->failure.status == FARO_OK) {
        faro_list_push_back(&channel->arrived, &op->link);
        channel->links[source].arrived++;
        faro_channel_check_link(channel, source);
    } else {
        faro_mpe_free_op(op);
    }
    faro_channel_changed(channel);
}

void faro_mpe_deliver(faro_mpe_base_t *base, const faro_parcel_t *parcel, const void *payload)
{
    const faro_chunk_t *chunk = &parcel->chunk;
    faro_mpe_op_t *op;
    faro_status_t status = admit(base, parcel, &op);
    if (status != FARO_OK) {
        return;
    }
    op->chunk.payload = faro_buffer_retain(chunk->payload);
    if (chunk->payload == NULL && chunk->payload_size > 0) {
        status = faro_memory_allocate(base->mpe->services->buffers, FARO_MEMORY_HOST,
                                      chunk->payload_size, FARO_NEED_NOW, &op->chunk.payload);
        if (status == FARO_OK) {
            memcpy(op->chunk.payload->data, payload, chunk->payload_size);
        }
    }
    arrive(op, status);
}

faro_status_t faro_mpe_offer(faro_mpe_base_t *base, const faro_parcel_t *parcel, void *offer)
{
    faro_mpe_op_t *op;
    const faro_status_t status = admit(base, parcel, &op);
    if (status == FARO_OK) {
        op->carrier = base;
        op->offer = offer;
        op->kind = (faro_memory_kind_t)label_of(parcel).memory_kind;
        faro_list_push_back(&op->channel->offered, &op->link);
        faro_channel_changed(op->channel);
    }
    return status;
}

void faro_mpe_fetched(faro_mpe_op_t *op, faro_status_t status)
{
    faro_channel_t *channel = op->channel;
    end_transit(op, &channel->mpe->incoming, &channel->links[op->chunk.peer].fetching);
    arrive(op, status);
}

void faro_channel_drop_chunks(faro_channel_t *channel)
{
    for (faro_link_t *link; (link = faro_list_pop_front(&channel->offered)) != NULL;) {
        faro_mpe_op_t *op = op_at(link);
        op->carrier->ops->refuse(op->carrier->module, op->offer);
        faro_mpe_free_op(op);
    }
    for (faro_link_t *link; (link = faro_list_pop_front(&channel->arrived)) != NULL;) {
        faro_mpe_free_op(op_at(link));
    }
}

static faro_mpe_op_t *next_to_fetch(faro_channel_t *channel)
{
    FARO_LIST_FOR_EACH (link, &channel->offered) {
        faro_mpe_op_t *op = op_at(link);
        uint32_t *fetching = &channel->links[op->chunk.peer].fetching;
        if (window_admits(channel, &channel->mpe->incoming, *fetching, op->chunk.payload_size)) {
            faro_list_remove(link);
            begin_transit(op, &channel->mpe->incoming, fetching);
            return op;
        }
    }
    return NULL;
}

/* It lets go of the engine's lock to make room, since that may spill. */
static void fetch(faro_mpe_op_t *op)
{
    const faro_services_t *services = op->channel->mpe->services;
    const faro_mpe_base_t *carrier = op->carrier;

    faro_loop_unlock(services->loop);
    faro_status_t status =
        faro_memory_allocate(services->buffers, FARO_MEMORY_HOST, op->chunk.payload_size,
                             FARO_NEED_TRANSIT, &op->chunk.payload);
    faro_loop_lock(services->loop);

    if (status != FARO_OK) {
        fail_to_receive(op->channel, op->chunk.peer, status);
        carrier->ops->refuse(carrier->module, op->offer);
    } else {
        status = carrier->ops->fetch(carrier->module, op->offer, op->chunk.payload, op);
    }
    if (status != FARO_OK) {
        faro_mpe_fetched(op, status);
    }
}

static faro_status_t progress(faro_exchange_t *exchange, faro_channel_t *channel)
{
    faro_loop_t *loop = faro_mpe_of(exchange)->services->loop;
    faro_loop_lock(loop);
    for (faro_mpe_op_t *op; (op = next_to_fetch(channel)) != NULL;) {
        fetch(op);
    }
    const faro_status_t status = faro_failure_raise(&channel->failure);
    faro_loop_unlock(loop);
    return status;
}

static faro_status_t receive(faro_exchange_t *exchange, faro_channel_t *channel,
                             faro_chunk_t *chunk)
{
    faro_loop_t *loop = faro_mpe_of(exchange)->services->loop;
    faro_loop_lock(loop);
    faro_mpe_free_op(channel->lent);
    faro_link_t *link = faro_list_pop_front(&channel->arrived);
    channel->lent = link != NULL ? op_at(link) : NULL;

    faro_status_t status = faro_failure_raise(&channel->failure);
    if (link != NULL) {
        *chunk = channel->lent->chunk;
        channel->lent->chunk.payload = NULL;
        faro_channel_return_credit(channel, chunk->peer);
    } else if (status == FARO_OK) {
        status = channel->awaited == 0 ? FARO_END : FARO_ERR_AGAIN;
    }
    faro_loop_unlock(loop);
    return status;
}

void faro_transfer_fill_table(faro_exchange_t *table)
{
    table->allocate = allocate;
    table->can_send = can_send;
    table->send = send_chunk;
    table->progress = progress;
    table->receive = receive;
}

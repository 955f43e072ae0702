/* The receiving side of a channel: parcels that components deliver or offer, and fetching them. */
#include "mca/accelerator/base/base.h"
#include "mca/mpe/base/exchange.h"
#include "opal/memory/memory.h"

static faro_mpe_op_t *op_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_mpe_op_t, link);
}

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
    faro_status_t status = faro_mpe_check_chunk(&parcel->chunk);
    if (status == FARO_OK) {
        status = faro_mpe_create_op(channel, &parcel->chunk, op);
    }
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
    faro_buffer_t *buffer = faro_buffer_retain(chunk->payload);
    if (chunk->payload == NULL && chunk->payload_size > 0) {
        status = faro_memory_allocate(base->mpe->services->buffers, FARO_MEMORY_HOST,
                                      chunk->payload_size, FARO_NEED_NOW, &buffer);
        if (status == FARO_OK) {
            memcpy(buffer->data, payload, chunk->payload_size);
        }
    }
    faro_mpe_hold_payload(op, buffer);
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
    faro_mpe_end_transit(op, &channel->mpe->incoming, &channel->links[op->chunk.peer].fetching);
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
        if (faro_mpe_window_admits(channel, &channel->mpe->incoming, *fetching,
                                   op->chunk.payload_size)) {
            faro_list_remove(link);
            faro_mpe_begin_transit(op, &channel->mpe->incoming, fetching);
            return op;
        }
    }
    return NULL;
}

/* The kind of memory that the sender had, or else the next best. Nothing is spilled from the device
 * to make room, and a rank that has not used its device yet is not made to. */
static faro_status_t allocate_target(const faro_mpe_op_t *op, faro_buffer_t **target)
{
    const faro_mpe_t *mpe = op->channel->mpe;
    faro_buffer_manager_t *buffers = mpe->services->buffers;
    const size_t size = op->chunk.payload_size;
    if (op->kind != FARO_MEMORY_HOST && faro_accelerator_is_started(mpe->services->accelerator)) {
        if (op->kind == FARO_MEMORY_DEVICE && faro_mpe_carries_device_memory(&mpe->table) &&
            faro_memory_has_room_in(buffers, FARO_MEMORY_DEVICE, size) &&
            faro_memory_allocate(buffers, FARO_MEMORY_DEVICE, size, FARO_NEED_NOW, target) ==
                FARO_OK) {
            return FARO_OK;
        }
        return faro_memory_allocate_staging(buffers, size, FARO_NEED_TRANSIT, target);
    }
    return faro_memory_allocate(buffers, FARO_MEMORY_HOST, size, FARO_NEED_TRANSIT, target);
}

/* It lets go of the engine's lock to make room, since that may spill. */
static void fetch(faro_mpe_op_t *op)
{
    const faro_services_t *services = op->channel->mpe->services;
    const faro_mpe_base_t *carrier = op->carrier;

    faro_buffer_t *target = NULL;
    faro_loop_unlock(services->loop);
    faro_status_t status = allocate_target(op, &target);
    faro_loop_lock(services->loop);
    faro_mpe_hold_payload(op, target);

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
        /* Another thread may be completing fetches. What has arrived cannot spill and is in no
         * window, so it must be received before more is fetched. */
        if (!faro_list_is_empty(&channel->arrived)) {
            faro_channel_changed(channel);
            break;
        }
    }
    const faro_status_t status = faro_failure_raise(&channel->failure);
    faro_loop_unlock(loop);
    return status;
}

static faro_status_t receive(faro_exchange_t *exchange, faro_channel_t *channel,
                             faro_chunk_t *chunk)
{
    faro_loop_t *loop = faro_mpe_of(exchange)->services->loop;
    faro_status_t status = faro_mpe_check_chunk(chunk);
    if (status != FARO_OK) {
        return status;
    }
    faro_loop_lock(loop);
    faro_mpe_free_op(channel->lent);
    faro_link_t *link = faro_list_pop_front(&channel->arrived);
    channel->lent = link != NULL ? op_at(link) : NULL;

    status = faro_failure_raise(&channel->failure);
    if (link != NULL) {
        const size_t size = chunk->struct_size;
        memcpy(chunk, &channel->lent->chunk, faro_min(size, sizeof *chunk));
        chunk->struct_size = size;
        channel->lent->chunk.payload = NULL;
        faro_channel_return_credit(channel, chunk->peer);
    } else if (status == FARO_OK) {
        status = channel->awaited == 0 ? FARO_END : FARO_ERR_AGAIN;
    }
    faro_loop_unlock(loop);
    return status;
}

void faro_receive_fill_table(faro_exchange_t *table)
{
    table->progress = progress;
    table->receive = receive;
}

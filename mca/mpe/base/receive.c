/* The receiving side of a channel: parcels that components deliver or offer, and fetching them. */
#include "mca/accelerator/base/base.h"
#include "mca/mpe/base/exchange.h"
#include "opal/memory/memory.h"

static faro_mpe_op_t *op_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_mpe_op_t, link);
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
    faro_channel_t *channel = faro_mpe_find_open_channel(mpe, label_of(parcel).key);
    return channel != NULL && !faro_channel_has_failed(channel) ? channel : NULL;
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
    faro_mpe_peer_t *peer =
        channel != NULL ? faro_channel_need_peer(channel, parcel->chunk.peer) : NULL;
    if (peer == NULL) {
        return faro_fail(FARO_ERR_CANCELLED, "the parcel's channel is over");
    }
    faro_status_t status = faro_mpe_check_chunk(&parcel->chunk);
    if (status == FARO_OK) {
        status = faro_mpe_create_op(channel, peer, &parcel->chunk, op);
    }
    if (status != FARO_OK) {
        fail_to_receive(channel, parcel->chunk.peer, status);
        return status;
    }
    (*op)->number = label_of(parcel).number;
    return FARO_OK;
}

static void insert_in_order(faro_link_t *list, faro_mpe_op_t *op)
{
    faro_link_t *place = list->prev;
    while (place != list && op_at(place)->number > op->number) {
        place = place->prev;
    }
    faro_list_insert_after(place, &op->link);
}

/* Components may reorder chunks, and two of them may carry those of one peer. */
static void queue_in_order(faro_channel_t *channel, faro_mpe_op_t *op)
{
    faro_mpe_peer_t *peer = op->peer;
    insert_in_order(&peer->early, op);
    FARO_LIST_FOR_EACH (link, &peer->early) {
        if (op_at(link)->number > peer->arrived) {
            break;
        }
        if (op_at(link)->number < peer->arrived) {
            fail_to_receive(channel, peer->rank, faro_fail(FARO_ERR_CORRUPT, "it came twice"));
            return;
        }
        faro_list_remove(link);
        faro_list_push_back(&channel->arrived, link);
        peer->arrived++;
        channel->num_arrived++;
    }
    faro_channel_check_count(channel);
}

static void arrive(faro_mpe_op_t *op, faro_status_t status)
{
    faro_channel_t *channel = op->channel;
    const int source = op->chunk.peer;
    if (status != FARO_OK && channel->is_open) {
        fail_to_receive(channel, source, status);
    }
    if (!faro_channel_has_failed(channel)) {
        queue_in_order(channel, op);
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
        if (faro_list_is_empty(&op->peer->offered)) {
            faro_list_push_back(&op->channel->offering, &op->peer->of_offering);
        }
        insert_in_order(&op->peer->offered, op);
        faro_channel_changed(op->channel);
    }
    return status;
}

void faro_mpe_fetched(faro_mpe_op_t *op, faro_status_t status)
{
    faro_mpe_end_transit(op, &op->peer->fetching);
    arrive(op, status);
}

static void free_ops(faro_link_t *list)
{
    for (faro_link_t *link; (link = faro_list_pop_front(list)) != NULL;) {
        faro_mpe_free_op(op_at(link));
    }
}

void faro_channel_drop_chunks(faro_channel_t *channel)
{
    FARO_LIST_FOR_EACH (of_channel, &channel->peers) {
        faro_mpe_peer_t *peer = faro_mpe_peer_at(of_channel);
        FARO_LIST_FOR_EACH (link, &peer->offered) {
            const faro_mpe_base_t *carrier = op_at(link)->carrier;
            carrier->ops->refuse(carrier->module, op_at(link)->offer);
        }
        faro_list_remove(&peer->of_offering);
        free_ops(&peer->offered);
        free_ops(&peer->early);
    }
    free_ops(&channel->arrived);
}

/* The peers take turns, each with its oldest offer. */
static faro_mpe_op_t *next_to_fetch(faro_channel_t *channel)
{
    FARO_LIST_FOR_EACH (link, &channel->offering) {
        faro_mpe_peer_t *peer = FARO_CONTAINER_OF(link, faro_mpe_peer_t, of_offering);
        faro_mpe_op_t *op = op_at(peer->offered.next);
        if (!faro_mpe_flow_admits(&peer->fetching, op->chunk.payload_size)) {
            continue;
        }
        faro_list_remove(&op->link);
        faro_list_remove(link);
        if (!faro_list_is_empty(&peer->offered)) {
            faro_list_push_back(&channel->offering, link);
        }
        faro_mpe_begin_transit(op, &peer->fetching);
        return op;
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
    faro_mpe_free_op(channel->current);
    faro_link_t *link = faro_list_pop_front(&channel->arrived);
    channel->current = link != NULL ? op_at(link) : NULL;

    status = faro_failure_raise(&channel->failure);
    if (link != NULL) {
        const size_t size = chunk->struct_size;
        memcpy(chunk, &channel->current->chunk, faro_min(size, sizeof *chunk));
        chunk->struct_size = size;
        channel->current->chunk.payload = NULL;
        faro_channel_return_credit(channel, channel->current->peer);
    } else if (status == FARO_OK) {
        status = faro_channel_has_all_chunks(channel) ? FARO_END : FARO_ERR_AGAIN;
    }
    faro_loop_unlock(loop);
    return status;
}

void faro_receive_fill_table(faro_exchange_t *table)
{
    table->progress = progress;
    table->receive = receive;
}

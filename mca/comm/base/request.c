/* The life of a request: its peer's queue, its packets, and its end. */
#include "mca/comm/base/request.h"

#include "mca/comm/base/message.h"
#include "mca/comm/base/rma/region.h"
#include "opal/util/log.h"

#include <stdlib.h>

/* The pieces of one request that the component may hold. It bounds the staging memory. */
enum { WINDOW = 4 };

void faro_requests_init(faro_comm_work_t *work)
{
    faro_entries_init(&work->requests, sizeof(faro_request_t));
    faro_entries_init(&work->operations, sizeof(faro_comm_op_t));
    faro_list_init(&work->completed);
    faro_list_init(&work->blocked);
    faro_list_init(&work->ready);
}

faro_comm_op_t *faro_op_create(faro_comm_base_t *base, int peer, void (*finish)(faro_comm_op_t *))
{
    faro_comm_op_t *op = faro_entries_take(&base->work.operations);
    if (op == NULL) {
        (void)faro_fail_no_memory("a packet");
        return NULL;
    }
    memset(&op->entry + 1, 0, offsetof(faro_comm_op_t, header) - sizeof op->entry);
    op->base = base;
    op->peer = peer;
    op->finish = finish;
    return op;
}

void faro_op_free(faro_comm_op_t *op)
{
    free(op->staging);
    faro_entries_give(&op->base->work.operations, &op->entry);
}

faro_request_t *faro_request_create(faro_comm_base_t *base, int peer)
{
    faro_request_t *request = faro_entries_take(&base->work.requests);
    if (request == NULL) {
        (void)faro_fail_no_memory("a request");
        return NULL;
    }
    memset(&request->entry + 1, 0, offsetof(faro_request_t, header) - sizeof request->entry);
    request->base = base;
    request->peer = peer;
    request->issue = faro_request_issue_packet;
    request->finish = faro_request_finish;
    base->turn.wake_on_leave = true;
    return request;
}

static void release_memory(faro_request_t *request)
{
    if (request->region != NULL) {
        faro_region_release(request->base, request->region);
        request->region = NULL;
    }
    if (request->remote != NULL) {
        faro_remote_release(request->base, request->remote);
        request->remote = NULL;
    }
}

void faro_request_free(faro_request_t *request)
{
    if (request->number > 0) {
        faro_flush_count_out(request);
    }
    release_memory(request);
    free(request->copy);
    free(request->message);
    faro_entries_give(&request->base->work.requests, &request->entry);
}

void faro_request_set_header(faro_request_t *request, faro_tag_t tag, const void *header,
                             size_t size)
{
    faro_copy(request->header, header, size);
    request->wire.tag = tag;
    request->wire.header = request->header;
    request->wire.header_size = size;
}

void faro_request_deliver_at_end(faro_request_t *request)
{
    request->delivers = true;
    request->delivery = (faro_am_t){.source = request->peer,
                                    .tag = request->wire.tag,
                                    .header = request->header,
                                    .header_size = request->wire.header_size};
}

void faro_request_settle(faro_request_t *request)
{
    if (!request->sending && !request->awaiting && request->in_flight == 0 && !request->ready) {
        request->ready = true;
        faro_list_remove(&request->entry.link);
        faro_list_push_back(&request->base->work.ready, &request->entry.link);
    }
}

void faro_request_fail(faro_request_t *request, faro_status_t status)
{
    if (request->ready) {
        return;
    }
    if (request->status == FARO_OK) {
        request->status = status;
        request->message = strdup(faro_error_message());
    }
    if (request->prepared != NULL) {
        faro_op_free(request->prepared);
        request->prepared = NULL;
    }
    request->sending = false;
    request->awaiting = false;
    faro_list_remove(&request->entry.link);
    faro_request_settle(request);
}

void faro_request_finish(faro_request_t *request)
{
    faro_comm_base_t *base = request->base;
    const faro_status_t status = request->status;
    release_memory(request); /* the callbacks may unregister it, and expect it gone */

    if (status != FARO_OK) {
        faro_error_set("%s", request->message ? request->message : faro_status_string(status));
    } else if (request->delivers) {
        faro_message_handle(base, &request->delivery);
    }
    if (request->done != NULL) {
        base->turn.callbacks += request->engine == &base->program.table;
        request->done(request->engine, status, request->arg);
    } else if (status == FARO_ERR_INVALID) {
        faro_log(base->services, base->attributes.component,
                 "a transfer with no callback failed: %s", faro_error_message());
    }
    faro_request_free(request);
}

static bool is_staged(const faro_request_t *request)
{
    return request->region != NULL && !request->region->contiguous;
}

static bool involves_device(const faro_request_t *request)
{
    return (request->wire.flags & FARO_WIRE_DEVICE) != 0 ||
           (request->region != NULL && request->region->kind == FARO_MEMORY_DEVICE);
}

size_t faro_request_piece_size(const faro_request_t *request)
{
    const size_t limit = request->base->attributes.max_message_size;
    const bool staged = is_staged(request) || (request->wire.flags & FARO_WIRE_STAGED) != 0;
    return staged ? faro_min(limit, FARO_STAGING_SIZE) : limit;
}

static faro_status_t prepare_packet(faro_request_t *request)
{
    faro_comm_base_t *base = request->base;
    faro_comm_op_t *op = faro_op_create(base, request->peer, faro_request_op_done);
    if (op == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    request->prepared = op;
    op->request = request;
    op->size = faro_min(request->size - request->issued, faro_request_piece_size(request));
    if (is_staged(request) && op->size > 0) {
        op->staging = malloc(op->size);
        if (op->staging == NULL) {
            return faro_fail_no_memory("gathering a region");
        }
        faro_datatype_gather(request->region->type, request->region->address,
                             request->region_offset + request->issued, op->size, op->staging);
    }
    faro_wire_t wire = request->wire;
    wire.body.offset += request->issued;
    op->header_size = faro_wire_encode(&wire, op->size, &op->header);
    return FARO_OK;
}

static const void *data_of(const faro_request_t *request, const faro_comm_op_t *op)
{
    if (op->size == 0 || op->staging != NULL) {
        return op->staging;
    }
    if (request->region != NULL) {
        return request->region->address + request->region_offset + request->issued;
    }
    return request->data + request->issued;
}

faro_status_t faro_packet_send(faro_comm_base_t *base, int peer, const faro_wire_t *wire,
                               const void *data, size_t size)
{
    faro_wire_bytes_t header;
    const faro_packet_t packet = {.struct_size = sizeof packet,
                                  .peer = peer,
                                  .header = &header,
                                  .header_size = faro_wire_encode(wire, size, &header),
                                  .data = data,
                                  .data_size = size};
    return faro_packet_offer(base, &packet, NULL, faro_wire_is_counted(wire));
}

static faro_status_t issue_untracked(faro_request_t *request)
{
    const faro_status_t status = faro_packet_send(request->base, request->peer, &request->wire,
                                                  request->data, request->size);
    if (status == FARO_OK) {
        faro_request_issued(request, NULL, request->size);
    }
    return status;
}

faro_status_t faro_request_issue_packet(faro_request_t *request)
{
    faro_comm_base_t *base = request->base;
    if (!request->tracked && request->size <= base->eager_size) {
        return issue_untracked(request);
    }
    faro_status_t status = request->prepared != NULL ? FARO_OK : prepare_packet(request);
    if (status != FARO_OK) {
        return status;
    }
    faro_comm_op_t *op = request->prepared;
    const faro_packet_t packet = {
        .struct_size = sizeof packet,
        .peer = request->peer,
        .flags = op->size > 0 && involves_device(request) ? FARO_PACKET_DEVICE : 0,
        .header = &op->header,
        .header_size = op->header_size,
        .data = data_of(request, op),
        .data_size = op->size};
    status = faro_packet_offer(base, &packet, op, faro_wire_is_counted(&request->wire));
    if (status == FARO_OK) {
        request->prepared = NULL;
        faro_request_issued(request, op, op->size);
    }
    return status;
}

void faro_request_issued(faro_request_t *request, faro_comm_op_t *op, size_t size)
{
    if (op != NULL) {
        op->request = request;
        request->in_flight++;
    }
    request->issued += size;
    request->sending = request->issued < request->size;
}

/* Issues the peer's queue until the component takes no more. Returns how many pieces it took. */
static unsigned pump(faro_comm_base_t *base, faro_peer_t *peer)
{
    unsigned taken = 0;
    while (base->turn.may_enter && peer->status == FARO_OK && !faro_list_is_empty(&peer->queue)) {
        faro_request_t *request = FARO_CONTAINER_OF(peer->queue.next, faro_request_t, entry.link);
        const faro_status_t status = peer->unreachable ? FARO_ERR_AGAIN : request->issue(request);
        if (status == FARO_ERR_AGAIN) {
            break;
        }
        if (status != FARO_OK) {
            faro_loss_report(base, request->peer, status);
            break;
        }
        taken++;
        if (!request->sending || request->in_flight >= WINDOW) {
            faro_list_remove(&request->entry.link);
            faro_request_settle(request);
        }
    }
    if (!faro_list_is_empty(&peer->queue) && faro_list_is_empty(&peer->blocked)) {
        faro_list_push_back(&base->work.blocked, &peer->blocked);
    }
    return taken;
}

static void enqueue(faro_request_t *request)
{
    faro_comm_base_t *base = request->base;
    faro_peer_t *peer = &base->peers[request->peer];
    if (peer->status != FARO_OK) {
        faro_request_fail(request, faro_loss_raise(base, request->peer));
        return;
    }
    /* A request that has begun goes first, so that the receiver holds few partial messages. */
    faro_list_insert_after(request->issued > 0 ? &peer->queue : peer->queue.prev,
                           &request->entry.link);
    if (faro_list_is_empty(&peer->blocked)) {
        (void)pump(base, peer);
    }
}

void faro_request_start(faro_request_t *request)
{
    request->issued = 0;
    request->sending = true;
    request->ready = false;
    enqueue(request);
}

void faro_request_op_done(faro_comm_op_t *op)
{
    faro_request_t *request = op->request;
    request->in_flight--;
    if (op->status != FARO_OK) {
        faro_request_fail(request, faro_loss_raise(op->base, op->peer));
    } else if (request->sending && faro_list_is_empty(&request->entry.link)) {
        enqueue(request);
    } else {
        faro_request_settle(request);
    }
}

unsigned faro_requests_retry(faro_comm_base_t *base)
{
    faro_link_t batch;
    faro_list_init(&batch);
    faro_list_splice(&batch, &base->work.blocked);

    unsigned taken = 0;
    for (faro_link_t *link; (link = faro_list_pop_front(&batch)) != NULL;) {
        taken += pump(base, FARO_CONTAINER_OF(link, faro_peer_t, blocked));
    }
    return taken;
}

void faro_requests_cleanup(faro_comm_base_t *base)
{
    size_t cursor = 0;
    for (faro_request_t *request; (request = faro_entries_next(&base->work.requests, &cursor));) {
        free(request->copy);
        free(request->message);
    }
    cursor = 0;
    for (faro_comm_op_t *op; (op = faro_entries_next(&base->work.operations, &cursor));) {
        free(op->staging);
    }
    faro_entries_destroy(&base->work.requests);
    faro_entries_destroy(&base->work.operations);
}

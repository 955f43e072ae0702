/* Starting a get or a put: within this rank, by the component's own access, or in packets. */
#include "mca/comm/base/rma/transfer.h"

#include "mca/comm/base/message.h"
#include "mca/comm/base/rma/registration.h"

void faro_transfer_refused(faro_request_t *request, faro_refusal_t refusal)
{
    faro_error_set("rank %d refused a %s: %s", request->peer,
                   request->wire.type == FARO_WIRE_GET ? "get" : "put",
                   refusal == FARO_REFUSAL_NO_REGION ? "the handle's region is not registered"
                                                     : "the bytes lie outside its region");
    faro_request_fail(request, FARO_ERR_INVALID);
}

static void start_here(faro_request_t *request)
{
    const faro_wire_body_t *body = &request->wire.body;
    faro_region_t *other = NULL;
    const faro_refusal_t refusal =
        faro_region_find(request->base, body->region, body->offset, body->size, &other);
    if (refusal != FARO_REFUSAL_NONE) {
        faro_transfer_refused(request, refusal);
        return;
    }
    if (request->wire.type == FARO_WIRE_GET) {
        faro_region_copy(request->region, request->region_offset, other, body->offset, body->size);
    } else {
        faro_region_copy(other, body->offset, request->region, request->region_offset, body->size);
    }
    if (request->wire.flags & FARO_WIRE_NOTIFY) {
        faro_request_deliver_at_end(request);
    }
    faro_request_settle(request);
}

/* The `finish` of a transfer whose notice did not travel with it. */
static void send_notice(faro_request_t *request)
{
    if (request->status != FARO_OK || !(request->wire.flags & FARO_WIRE_NOTIFY)) {
        faro_request_finish(request);
        return;
    }
    request->wire.type = FARO_WIRE_MESSAGE;
    request->wire.flags = 0;
    request->size = 0;
    request->tracked = true;
    request->issue = faro_request_issue_packet;
    request->finish = faro_request_finish;
    faro_request_start(request);
}

static void start_in_packets(faro_request_t *request)
{
    const bool is_get = request->wire.type == FARO_WIRE_GET;
    const size_t size = request->wire.body.size;
    request->wire.flags |=
        is_get ? faro_region_flags(request->region) : request->remote->handle.flags;
    request->size = is_get ? 0 : size;
    request->missing = size;
    request->awaiting = true;
    request->tracked = !is_get;
    request->issue = faro_request_issue_packet;
    request->finish = faro_request_finish;
    if (!is_get && faro_request_piece_size(request) < size) {
        request->finish = send_notice;
    }
    faro_request_start(request);
}

void faro_transfer_fetch(faro_request_t *request, faro_region_t *local, uint64_t peers_region,
                         size_t offset, size_t size)
{
    request->wire.type = FARO_WIRE_GET;
    request->wire.body = (faro_wire_body_t){
        .id = request->entry.id, .region = peers_region, .offset = offset, .size = size};
    request->region = local;
    request->region->users++;
    request->region_offset = offset;
    start_in_packets(request);
}

/* The `finish` of a transfer that the component turned down. */
static void start_again_in_packets(faro_request_t *request)
{
    if (request->status == FARO_OK) {
        start_in_packets(request);
    } else {
        faro_request_finish(request);
    }
}

static faro_status_t unpack_key(faro_comm_base_t *base, faro_remote_t *remote)
{
    if (remote->unpacked) {
        return FARO_OK;
    }
    const faro_status_t status =
        base->ops.mem_unpack(base->module, remote->handle.owner, remote->key,
                             remote->handle.key_size, &remote->remote_key);
    remote->unpacked = status == FARO_OK;
    if (status == FARO_ERR_NOT_SUPPORTED) {
        remote->handle.has_key = false;
    }
    return status;
}

static void piece_done(faro_comm_op_t *op)
{
    op->base->rma.num_one_sided--;
    faro_request_op_done(op);
}

static faro_status_t issue_piece(faro_request_t *request)
{
    faro_comm_base_t *base = request->base;
    const faro_region_t *local = request->region;
    const faro_rma_t rma = {
        .struct_size = sizeof rma,
        .peer = request->peer,
        .local_address = local->address + request->region_offset + request->issued,
        .local_registration = local->has_registration ? local->registration : NULL,
        .remote_address =
            request->remote->handle.address + request->wire.body.offset + request->issued,
        .remote_key = request->remote->remote_key,
        .size = faro_min(request->size - request->issued, base->attributes.max_transfer_size),
        .local_kind = local->kind};
    faro_comm_op_t *op = faro_op_create(base, request->peer, piece_done);
    if (op == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    const faro_status_t status = request->wire.type == FARO_WIRE_GET
                                     ? base->ops.get(base->module, &rma, op)
                                     : base->ops.put(base->module, &rma, op);
    if (status == FARO_OK) {
        base->rma.num_one_sided++;
        faro_request_issued(request, op, rma.size);
    } else {
        faro_op_free(op);
    }
    return status;
}

/* With no registration to spare, a transfer waits for those under way, which end by themselves.
 * Other registrations may be held for a peer that in turn waits for this transfer, so it then moves
 * in packets. */
static faro_status_t register_local_side(faro_comm_base_t *base, faro_region_t *local)
{
    if (faro_registration_acquire(base, local) != FARO_ERR_AGAIN) {
        return FARO_OK;
    }
    return base->rma.num_one_sided > 0 && base->losses.count == 0 ? FARO_ERR_AGAIN
                                                                  : FARO_ERR_NOT_SUPPORTED;
}

static faro_status_t issue_one_sided(faro_request_t *request)
{
    faro_status_t status = unpack_key(request->base, request->remote);
    if (status == FARO_OK) {
        status = register_local_side(request->base, request->region);
    }
    if (status == FARO_OK) {
        status = issue_piece(request);
    }
    if (status != FARO_ERR_NOT_SUPPORTED) {
        return status;
    }
    request->sending = false;
    request->finish = start_again_in_packets;
    return FARO_OK;
}

static void start(faro_request_t *request)
{
    if (request->peer == request->base->rank) {
        start_here(request);
    } else if (request->remote->handle.has_key && request->base->ops.get != NULL &&
               request->region->contiguous && request->wire.body.size > 0) {
        request->size = request->wire.body.size;
        request->issue = issue_one_sided;
        request->finish = send_notice;
        faro_request_start(request);
    } else {
        start_in_packets(request);
    }
}

static faro_status_t check_range(const char *side, size_t offset, size_t size, size_t region_size)
{
    if (offset > region_size || size > region_size - offset) {
        return faro_fail(FARO_ERR_INVALID,
                         "%zu bytes at offset %zu lie outside the %s region of %zu bytes", size,
                         offset, side, region_size);
    }
    return FARO_OK;
}

static faro_status_t check(const comm_engine_t *engine, const faro_transfer_t *transfer)
{
    const faro_comm_base_t *base = faro_comm_base(engine);
    const faro_remote_t *remote = transfer->remote;
    if (remote == NULL || faro_entries_find(&base->rma.remotes, remote->entry.id) != remote ||
        !remote->held) {
        return faro_fail(FARO_ERR_INVALID, "the remote region is not unpacked in this engine");
    }
    faro_status_t status = faro_region_check(base, transfer->local);
    if (status == FARO_OK) {
        status =
            check_range("local", transfer->local_offset, transfer->size, transfer->local->size);
    }
    if (status == FARO_OK) {
        status =
            check_range("remote", transfer->remote_offset, transfer->size, remote->handle.size);
    }
    if (status == FARO_OK && transfer->notify) {
        status = faro_message_check_header(engine, transfer->notice_tag, transfer->notice,
                                           transfer->notice_size);
    }
    if (status == FARO_OK && remote->handle.owner == base->rank &&
        ((remote->handle.flags | faro_region_flags(transfer->local)) & FARO_WIRE_DEVICE)) {
        status = faro_fail(FARO_ERR_NOT_SUPPORTED, "a rank cannot transfer its own device memory");
    }
    return status == FARO_OK ? faro_message_check_peer(base, remote->handle.owner) : status;
}

static faro_status_t submit(comm_engine_t *engine, const faro_transfer_t *transfer,
                            faro_wire_type_t type)
{
    const faro_status_t status = check(engine, transfer);
    if (status != FARO_OK) {
        return status;
    }
    const faro_handle_t *handle = &transfer->remote->handle;
    faro_request_t *request = faro_request_create(faro_comm_base(engine), handle->owner);
    if (request == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    request->wire.type = type;
    request->wire.body = (faro_wire_body_t){.id = request->entry.id,
                                            .region = handle->region,
                                            .offset = transfer->remote_offset,
                                            .size = transfer->size};
    if (transfer->notify) {
        request->wire.flags = FARO_WIRE_NOTIFY;
        faro_request_set_header(request, transfer->notice_tag, transfer->notice,
                                transfer->notice_size);
    }
    request->region = transfer->local;
    request->region->users++;
    request->region_offset = transfer->local_offset;
    request->remote = transfer->remote;
    request->remote->users++;
    request->engine = engine;
    request->done = transfer->done;
    request->arg = transfer->arg;
    faro_flush_count_in(request);
    start(request);
    return FARO_OK;
}

static faro_status_t transfer_slot(comm_engine_t *engine, const faro_transfer_t *theirs,
                                   faro_wire_type_t type)
{
    if (theirs == NULL || theirs->struct_size < offsetof(faro_transfer_t, done)) {
        return faro_fail(FARO_ERR_INVALID, "the transfer is NULL, or its struct_size is not set");
    }
    faro_transfer_t transfer;
    faro_copy_sized(&transfer, sizeof transfer, theirs);
    faro_comm_base_t *base = faro_comm_enter(engine);
    return faro_comm_leave(base, submit(engine, &transfer, type));
}

static faro_status_t get(comm_engine_t *engine, const faro_transfer_t *transfer)
{
    return transfer_slot(engine, transfer, FARO_WIRE_GET);
}

static faro_status_t put(comm_engine_t *engine, const faro_transfer_t *transfer)
{
    return transfer_slot(engine, transfer, FARO_WIRE_PUT);
}

void faro_transfer_slots(comm_engine_t *table)
{
    table->get = get;
    table->put = put;
}

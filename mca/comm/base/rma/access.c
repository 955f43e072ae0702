/* The packets of a get or put, as they arrive. See the picture in transfer.h. */
#include "mca/comm/base/rma/transfer.h"

#include <stdlib.h>

/* Makes the request that answers a peer's access to `size` bytes: an ACK, which holds the region
 * unless it refuses. */
static faro_request_t *create_answer(faro_comm_base_t *base, int source, const faro_wire_t *wire,
                                     size_t size, bool notify)
{
    faro_request_t *answer = faro_request_create(base, source);
    if (answer == NULL) {
        return NULL;
    }
    const faro_refusal_t refusal =
        faro_region_find(base, wire->body.region, wire->body.offset, size, &answer->region);
    if (refusal == FARO_REFUSAL_NONE) {
        answer->region->users++;
        answer->region_offset = wire->body.offset;
    }
    if (refusal == FARO_REFUSAL_NONE && notify) {
        faro_request_set_header(answer, wire->tag, wire->header, wire->header_size);
        faro_request_deliver_at_end(answer);
    }
    answer->wire = (faro_wire_t){.type = FARO_WIRE_ACK,
                                 .body = {.id = wire->body.id, .size = size, .refusal = refusal}};
    /* After its notice the target may stop calling progress, so the answer must have left. */
    answer->tracked = answer->delivers;
    return answer;
}

faro_status_t faro_access_serve_get(faro_comm_base_t *base, int source, const faro_wire_t *wire)
{
    faro_request_t *answer =
        create_answer(base, source, wire, wire->body.size, wire->flags & FARO_WIRE_NOTIFY);
    if (answer == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    if (answer->region != NULL) {
        answer->wire.type = FARO_WIRE_DATA;
        answer->wire.flags = wire->flags & (FARO_WIRE_STAGED | FARO_WIRE_DEVICE);
        answer->size = wire->body.size;
        answer->tracked = true;
    }
    faro_request_start(answer);
    return FARO_OK;
}

/* Makes the operation that lands `size` bytes at `offset` of the request's part of its region. */
static faro_status_t land(faro_request_t *request, size_t offset, size_t size,
                          void (*landed)(faro_comm_op_t *), faro_comm_op_t **op)
{
    const bool staged = !request->region->contiguous && size > 0;
    if (staged && size > FARO_STAGING_SIZE) {
        return faro_fail(FARO_ERR_CORRUPT, "it sent a piece too large to be scattered");
    }
    faro_comm_op_t *landing = faro_op_create(request->base, request->peer, landed);
    if (landing == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    landing->request = request;
    landing->offset = request->region_offset + offset;
    landing->size = size;
    if (staged) {
        landing->target = landing->staging = malloc(size);
        if (landing->staging == NULL) {
            faro_op_free(landing);
            return faro_fail_no_memory("scattering a region");
        }
    } else if (size > 0) {
        landing->target = request->region->address + landing->offset;
    }
    request->in_flight++;
    *op = landing;
    return FARO_OK;
}

static void scatter_staged(const faro_comm_op_t *op)
{
    const faro_region_t *region = op->request->region;
    if (op->staging != NULL && op->status == FARO_OK) {
        faro_datatype_scatter(region->type, region->address, op->offset, op->size, op->staging);
    }
}

static void data_landed(faro_comm_op_t *op)
{
    scatter_staged(op);
    faro_request_op_done(op);
}

static void put_landed(faro_comm_op_t *op)
{
    faro_request_t *answer = op->request;
    if (op->status != FARO_OK || answer->status != FARO_OK) {
        faro_request_op_done(op);
        return;
    }
    scatter_staged(op);
    answer->in_flight--;
    faro_request_start(answer);
}

faro_status_t faro_access_accept_put(faro_comm_base_t *base, int source, const faro_wire_t *wire,
                                     size_t data_size, faro_comm_op_t **op)
{
    const bool notify = (wire->flags & FARO_WIRE_NOTIFY) && data_size == wire->body.size;
    faro_request_t *answer = create_answer(base, source, wire, data_size, notify);
    if (answer == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    if (answer->region == NULL) {
        faro_request_start(answer);
        return faro_fail(FARO_ERR_INVALID, "a put from rank %d was refused", source);
    }
    const faro_status_t status = land(answer, 0, data_size, put_landed, op);
    if (status != FARO_OK) {
        faro_request_free(answer);
    }
    return status;
}

/* The transfer that awaits this answer, or NULL. */
static faro_request_t *find_transfer(faro_comm_base_t *base, int source, const faro_wire_t *wire)
{
    faro_request_t *request = faro_entries_find(&base->work.requests, wire->body.id);
    return request != NULL && request->awaiting && request->peer == source ? request : NULL;
}

faro_status_t faro_access_accept_data(faro_comm_base_t *base, int source, const faro_wire_t *wire,
                                      size_t data_size, faro_comm_op_t **op)
{
    faro_request_t *request = find_transfer(base, source, wire);
    if (request == NULL || request->wire.type != FARO_WIRE_GET ||
        wire->body.size != request->wire.body.size || data_size > request->missing) {
        return faro_fail(FARO_ERR_CORRUPT, "it sent data that no get asked for");
    }
    const faro_status_t status = land(request, wire->body.offset, data_size, data_landed, op);
    if (status == FARO_OK) {
        request->missing -= data_size;
        request->awaiting = request->missing > 0;
    }
    return status;
}

faro_status_t faro_access_accept_ack(faro_comm_base_t *base, int source, const faro_wire_t *wire)
{
    faro_request_t *request = find_transfer(base, source, wire);
    if (request == NULL) {
        return FARO_OK; /* another piece of the put was refused before */
    }
    if (wire->body.refusal != FARO_REFUSAL_NONE) {
        faro_transfer_refused(request, (faro_refusal_t)wire->body.refusal);
        return FARO_OK;
    }
    if (request->wire.type != FARO_WIRE_PUT || wire->body.size > request->missing) {
        return faro_fail(FARO_ERR_CORRUPT, "it acknowledged bytes that no put sent");
    }
    request->missing -= wire->body.size;
    request->awaiting = request->missing > 0;
    faro_request_settle(request);
    return FARO_OK;
}

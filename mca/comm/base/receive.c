/* What a component calls: packets that arrive, and operations that end. */
#include "mca/comm/base/message.h"
#include "mca/comm/base/rma/transfer.h"

#include <assert.h>

/* Decodes a header. A failure has been dealt with. */
static faro_status_t admit(faro_comm_base_t *base, int source, const void *header,
                           size_t header_size, size_t data_size, faro_wire_t *wire)
{
    base->turn.is_calm = false;
    if (!faro_comm_is_peer(base, source)) {
        faro_error_set("a packet came from rank %d, which is no peer", source);
        faro_loss_withdraw(base, FARO_ERR_CORRUPT);
        return FARO_ERR_CORRUPT;
    }
    const char *defect = faro_wire_decode(header, header_size, data_size, wire);
    if (FARO_UNLIKELY(base->peers[source].status != FARO_OK)) {
        if (defect == NULL && wire->type == FARO_WIRE_LOST) {
            faro_loss_record_answer(base, source, wire);
        }
        return faro_loss_raise(base, source);
    }
    if (FARO_UNLIKELY(defect != NULL)) {
        faro_error_set("a damaged packet came from it, with %s", defect);
        faro_loss_report(base, source, FARO_ERR_CORRUPT);
        return FARO_ERR_CORRUPT;
    }
    base->counts.received += faro_wire_is_counted(wire);
    return FARO_OK;
}

/* Acts on a header. `*op` stays NULL for a packet that has no data. A failure has been dealt with.
 */
static faro_status_t accept_packet(faro_comm_base_t *base, int source, const faro_wire_t *wire,
                                   size_t data_size, faro_comm_op_t **op)
{
    faro_status_t status = FARO_OK;
    switch (wire->type) {
    case FARO_WIRE_MESSAGE:
    case FARO_WIRE_FRAGMENT:
        status = faro_arrival_accept(base, source, wire, data_size, op);
        break;
    case FARO_WIRE_GET:
        status = faro_access_serve_get(base, source, wire);
        break;
    case FARO_WIRE_PUT:
        status = faro_access_accept_put(base, source, wire, data_size, op);
        break;
    case FARO_WIRE_DATA:
        status = faro_access_accept_data(base, source, wire, data_size, op);
        break;
    case FARO_WIRE_ACK:
        status = faro_access_accept_ack(base, source, wire);
        break;
    case FARO_WIRE_LOST:
        faro_loss_hear(base, source, wire);
        break;
    }
    if (status != FARO_OK && status != FARO_ERR_INVALID) {
        faro_loss_report(base, source, status);
    }
    return status;
}

static void deliver_by_copy(faro_comm_base_t *base, int source, const faro_wire_t *wire,
                            const void *data, size_t size)
{
    faro_comm_op_t *op = NULL;
    if (accept_packet(base, source, wire, size, &op) != FARO_OK || op == NULL) {
        return;
    }
    if (size > 0 && op->staging == NULL && op->request != NULL &&
        op->request->region->kind == FARO_MEMORY_DEVICE) {
        faro_comm_complete(op, faro_fail(FARO_ERR_PLUGIN, "data for a device did not land"));
        return;
    }
    faro_copy(op->target, data, size);
    op->finish(op);
    faro_op_free(op);
}

static inline bool may_run_now(const faro_comm_base_t *base, const faro_am_t *message)
{
    return base->turn.may_call && faro_message_is_welcome(base, message);
}

static inline void run_now(faro_comm_base_t *base, const faro_am_t *message)
{
    base->turn.may_call = false;
    faro_message_run(base, message);
    base->turn.may_call = true;
}

/* UCX's shared memory, for one, seldom aligns a message. This saves it an allocation. */
typedef struct aligned_copy {
    uint64_t header[FARO_COMM_MAX_HEADER / sizeof(uint64_t)];
    uint64_t data[8 * FARO_KIB / sizeof(uint64_t)];
} aligned_copy_t;

static inline const void *aligned(const void *bytes, size_t size, uint64_t *room)
{
    if ((uintptr_t)bytes % sizeof *room == 0) {
        return bytes;
    }
    faro_copy(room, bytes, size);
    return room;
}

static void deliver_message(faro_comm_base_t *base, faro_am_t message)
{
    aligned_copy_t copy;
    if (message.data_size <= sizeof copy.data) {
        message.header = aligned(message.header, message.header_size, copy.header);
        message.data = aligned(message.data, message.data_size, copy.data);
    }
    if (may_run_now(base, &message)) {
        run_now(base, &message);
    } else {
        faro_message_keep(base, &message);
    }
}

FARO_SLOW_PATH static void deliver_any(faro_comm_base_t *base, int source, const void *header,
                                       size_t header_size, const void *data, size_t data_size)
{
    faro_wire_t wire;
    if (admit(base, source, header, header_size, data_size, &wire) != FARO_OK) {
        return;
    }
    if (wire.type == FARO_WIRE_MESSAGE) {
        deliver_message(base, (faro_am_t){source, wire.tag, wire.header, wire.header_size,
                                          data_size > 0 ? data : NULL, data_size});
    } else {
        deliver_by_copy(base, source, &wire, data, data_size);
    }
}

/* The usual packet is a sound message whose handler can run on it where it lies. A step of a
 * collective is not one: it goes uncounted, and its handler is part of the base. */
static FARO_ALWAYS_INLINE void deliver(faro_comm_base_t *base, int source, const void *header,
                                       size_t header_size, const void *data, size_t data_size)
{
    faro_am_t message;
    message.source = source;
    message.data = data_size > 0 ? data : NULL;
    message.data_size = data_size;
    base->turn.wake_on_leave = true;
    if (FARO_UNLIKELY(!faro_comm_is_peer(base, source) || base->losses.count > 0 ||
                      !faro_wire_decode_message(header, header_size, &message) ||
                      message.tag == FARO_TAG_COLLECTIVE || !may_run_now(base, &message))) {
        deliver_any(base, source, header, header_size, data, data_size);
        return;
    }
    base->counts.received++;
    run_now(base, &message);
}

FARO_SLOW_PATH static void deliver_any_shape(faro_comm_base_t *base, int source, const void *header,
                                             size_t header_size, const void *data, size_t data_size)
{
    deliver(base, source, header, header_size, data, data_size);
}

/* A message of data alone has code of its own, in which the header's size is a constant. */
void faro_comm_deliver(faro_comm_base_t *base, int source, const void *header, size_t header_size,
                       const void *data, size_t data_size)
{
    if (FARO_LIKELY(header_size == FARO_WIRE_WORD && data_size > 0)) {
        deliver(base, source, header, FARO_WIRE_WORD, data, data_size);
    } else {
        deliver_any_shape(base, source, header, header_size, data, data_size);
    }
}

static void ignore(faro_comm_op_t *op)
{
    (void)op;
}

faro_status_t faro_comm_land(faro_comm_base_t *base, int source, const void *header,
                             size_t header_size, size_t data_size, void **target,
                             faro_comm_op_t **op)
{
    faro_wire_t wire;
    faro_comm_op_t *landing = NULL;
    faro_status_t status = admit(base, source, header, header_size, data_size, &wire);
    if (status == FARO_OK) {
        status = accept_packet(base, source, &wire, data_size, &landing);
    }
    if (status != FARO_OK) {
        return status;
    }
    if (landing == NULL && (landing = faro_op_create(base, source, ignore)) == NULL) {
        faro_loss_withdraw(base, FARO_ERR_NO_MEMORY);
        return FARO_ERR_NO_MEMORY;
    }
    *target = data_size > 0 ? landing->target : &landing->header;
    *op = landing;
    return FARO_OK;
}

/* It only takes note, so a component may call it from inside any slot. */
void faro_comm_complete(faro_comm_op_t *op, faro_status_t status)
{
    faro_comm_base_t *base = op->base;
    assert(op->entry.taken && faro_list_is_empty(&op->entry.link));
    if (FARO_UNLIKELY(status != FARO_OK)) {
        faro_loss_report(base, op->peer, status);
    }
    base->turn.is_calm = false;
    op->status = status;
    faro_list_push_back(&base->work.completed, &op->entry.link);
    base->turn.wake_on_leave = true;
}

static void call_component(faro_comm_op_t *op)
{
    op->done(op->arg, op->status);
}

faro_status_t faro_comm_op_create(faro_comm_base_t *base, int peer, faro_comm_op_fn done, void *arg,
                                  faro_comm_op_t **op)
{
    faro_comm_op_t *own = faro_op_create(base, peer, call_component);
    if (own == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    own->done = done;
    own->arg = arg;
    *op = own;
    return FARO_OK;
}

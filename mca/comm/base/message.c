/* The slots for tags and for sending active messages. */
#include "mca/comm/base/message.h"

#include <stdlib.h>

static inline bool is_open_to(const comm_engine_t *engine, faro_tag_t tag)
{
    const faro_comm_view_t *view = faro_comm_view(engine);
    return FARO_LIKELY(tag < FARO_COMM_NUM_TAGS) ||
           (view->internal && tag > FARO_TAG_COLLECTIVE && tag < view->base->messages.next_tag);
}

static faro_status_t check_tag(const comm_engine_t *engine, faro_tag_t tag)
{
    return is_open_to(engine, tag)
               ? FARO_OK
               : faro_fail(FARO_ERR_INVALID, "tag %u is out of range: tags go from 0 to %d", tag,
                           FARO_COMM_NUM_TAGS - 1);
}

faro_status_t faro_message_check_header(const comm_engine_t *engine, faro_tag_t tag,
                                        const void *header, size_t header_size)
{
    if (header_size > FARO_COMM_MAX_HEADER) {
        return faro_fail(FARO_ERR_INVALID, "a header or notice of %zu bytes is longer than %d",
                         header_size, FARO_COMM_MAX_HEADER);
    }
    if (header == NULL && header_size > 0) {
        return faro_fail(FARO_ERR_INVALID, "a header or notice of %zu bytes is NULL", header_size);
    }
    return check_tag(engine, tag);
}

faro_status_t faro_message_check_peer(const faro_comm_base_t *base, int peer)
{
    if (peer < 0 || peer >= base->size) {
        return faro_fail(FARO_ERR_INVALID, "there is no rank %d in a job of %d", peer, base->size);
    }
    return base->peers[peer].status != FARO_OK ? faro_loss_raise(base, peer)
                                               : faro_comm_check_open(base);
}

/* Lets progress look at the held messages again. */
static void reconsider_held(faro_comm_base_t *base)
{
    if (!faro_list_is_empty(&base->messages.held)) {
        faro_list_splice(&base->messages.held, &base->messages.inbox);
        faro_list_splice(&base->messages.inbox, &base->messages.held);
        base->turn.wake_on_leave = true;
    }
}

static faro_status_t tag_register(comm_engine_t *engine, faro_tag_t tag, faro_am_fn handler,
                                  void *arg)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    faro_status_t status = check_tag(engine, tag);
    if (status == FARO_OK && handler == NULL) {
        status = faro_fail(FARO_ERR_INVALID, "the handler for tag %u is NULL", tag);
    } else if (status == FARO_OK && base->messages.handlers[tag].run != NULL) {
        status = faro_fail(FARO_ERR_EXISTS, "tag %u is already registered", tag);
    } else if (status == FARO_OK) {
        base->messages.handlers[tag] = (faro_handler_t){.run = handler, .arg = arg};
        reconsider_held(base);
    }
    return faro_comm_leave(base, status);
}

static faro_status_t tag_unregister(comm_engine_t *engine, faro_tag_t tag)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    faro_status_t status = check_tag(engine, tag);
    if (status == FARO_OK && base->messages.handlers[tag].run == NULL) {
        status = faro_fail(FARO_ERR_NOT_FOUND, "tag %u is not registered", tag);
    } else if (status == FARO_OK) {
        base->messages.handlers[tag].run = NULL;
    }
    return faro_comm_leave(base, status);
}

faro_status_t faro_comm_claim_tag(comm_engine_t *engine, faro_am_fn handler, void *arg,
                                  faro_tag_t *tag)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    if (base->messages.next_tag == FARO_TAG_END) {
        return faro_comm_leave(base, faro_fail(FARO_ERR_LIMIT, "Faro's own tags are used up"));
    }
    *tag = base->messages.next_tag++;
    base->messages.handlers[*tag] = (faro_handler_t){.run = handler, .arg = arg};
    reconsider_held(base);
    return faro_comm_leave(base, FARO_OK);
}

static faro_status_t enable(comm_engine_t *engine)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    base->messages.disabled = false;
    reconsider_held(base);
    return faro_comm_leave(base, FARO_OK);
}

static faro_status_t disable(comm_engine_t *engine)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    base->messages.disabled = true;
    return faro_comm_leave(base, FARO_OK);
}

faro_request_t *faro_message_request(faro_comm_base_t *base, int peer, const faro_am_t *message,
                                     bool copy_data)
{
    faro_request_t *request = faro_request_create(base, peer);
    if (request == NULL) {
        return NULL;
    }
    request->data = message->data;
    request->size = message->data_size;
    if (copy_data && request->size > 0) {
        request->copy = malloc(request->size);
        if (request->copy == NULL) {
            faro_request_free(request);
            faro_error_set("out of memory for a copy of a message of %zu bytes",
                           message->data_size);
            return NULL;
        }
        request->data = memcpy(request->copy, message->data, request->size);
    }
    faro_request_set_header(request, message->tag, message->header, message->header_size);
    const bool fits = request->size <= base->attributes.max_message_size;
    request->wire.type = fits ? FARO_WIRE_MESSAGE : FARO_WIRE_FRAGMENT;
    request->wire.body = (faro_wire_body_t){.id = request->entry.id, .size = request->size};
    return request;
}

static faro_status_t check_send(const comm_engine_t *engine, int peer, const faro_am_t *message)
{
    if ((message->data == NULL && message->data_size > 0) ||
        message->data_size > FARO_WIRE_MAX_SIZE) {
        return faro_fail(FARO_ERR_INVALID, "there cannot be %zu bytes of data at %p",
                         message->data_size, message->data);
    }
    const faro_status_t status =
        faro_message_check_header(engine, message->tag, message->header, message->header_size);
    return status == FARO_OK ? faro_message_check_peer(faro_comm_base(engine), peer) : status;
}

FARO_SLOW_PATH static faro_status_t send_request(comm_engine_t *engine, int peer,
                                                 const faro_am_t *message, faro_done_fn done,
                                                 void *arg)
{
    faro_comm_base_t *base = faro_comm_base(engine);
    const faro_status_t status = check_send(engine, peer, message);
    if (status != FARO_OK) {
        return status;
    }
    faro_request_t *request = faro_message_request(base, peer, message, done == NULL);
    if (request == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    faro_flush_count_in(request);
    request->tracked = done != NULL;
    request->engine = engine;
    request->done = done;
    request->arg = arg;
    if (peer == base->rank) {
        faro_request_deliver_at_end(request);
        request->delivery.data = request->size > 0 ? request->data : NULL;
        request->delivery.data_size = request->size;
        faro_request_settle(request);
    } else {
        faro_request_start(request);
    }
    return FARO_OK;
}

static inline bool is_clear(const faro_peer_t *peer)
{
    return faro_list_is_empty(&peer->queue) && !peer->unreachable;
}

/* Whether check_send would pass the message, and the component can have it now, in one packet. */
static FARO_ALWAYS_INLINE bool may_send_now(const faro_comm_base_t *base,
                                            const comm_engine_t *engine, int peer,
                                            const faro_am_t *message)
{
    return FARO_LIKELY(message->data_size <= base->eager_size) &&
           (FARO_LIKELY(message->data != NULL) || message->data_size == 0) &&
           (message->header_size == 0 ||
            (message->header_size <= FARO_COMM_MAX_HEADER && message->header != NULL)) &&
           is_open_to(engine, message->tag) && base->phase != FARO_PHASE_CLOSED &&
           base->turn.may_enter && faro_comm_is_peer(base, peer) &&
           base->peers[peer].status == FARO_OK && is_clear(&base->peers[peer]);
}

/* The fast path, with no request. FARO_ERR_AGAIN if the message needs one. */
static FARO_ALWAYS_INLINE faro_status_t send_now(faro_comm_base_t *base, int peer,
                                                 const faro_am_t *message)
{
    faro_wire_bytes_t header;
    const size_t header_size = faro_wire_encode_message(
        message->tag, message->header, message->header_size, message->data_size, &header);
    const faro_packet_t packet = {.struct_size = sizeof packet,
                                  .peer = peer,
                                  .header = &header,
                                  .header_size = header_size,
                                  .data = message->data,
                                  .data_size = message->data_size};
    const faro_status_t status = faro_packet_offer(base, &packet, NULL, true);
    if (FARO_UNLIKELY(status != FARO_OK && status != FARO_ERR_AGAIN)) {
        faro_loss_report(base, peer, status);
        return faro_loss_raise(base, peer);
    }
    if (!base->turn.in_progress && base->ops.is_busy(base->module)) {
        base->turn.wake_on_leave = true;
    }
    return status;
}

static FARO_ALWAYS_INLINE faro_status_t send_or_queue(comm_engine_t *engine, int peer,
                                                      faro_am_t message, faro_done_fn done,
                                                      void *arg)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    faro_status_t status = FARO_ERR_AGAIN;
    if (FARO_LIKELY(done == NULL && may_send_now(base, engine, peer, &message))) {
        status = send_now(base, peer, &message);
    }
    if (FARO_UNLIKELY(status == FARO_ERR_AGAIN)) {
        /* Only a request needs the message in memory. */
        const faro_am_t stored = {base->rank,          message.tag,  message.header,
                                  message.header_size, message.data, message.data_size};
        status = send_request(engine, peer, &stored, done, arg);
    }
    return faro_comm_leave(base, status);
}

FARO_SLOW_PATH static faro_status_t send_any_shape(comm_engine_t *engine, int peer, faro_tag_t tag,
                                                   const void *header, size_t header_size,
                                                   const void *data, size_t data_size,
                                                   faro_done_fn done, void *arg)
{
    return send_or_queue(engine, peer, (faro_am_t){0, tag, header, header_size, data, data_size},
                         done, arg);
}

/* Not in line, so that send_message needs no frame to choose. */
__attribute__((noinline)) static faro_status_t
send_data(comm_engine_t *engine, int peer, faro_tag_t tag, const void *data, size_t data_size)
{
    return send_or_queue(engine, peer,
                         (faro_am_t){.tag = tag, .data = data, .data_size = data_size}, NULL, NULL);
}

/* A message of data alone has code of its own, in which the header's size is a constant. */
static faro_status_t send_message(comm_engine_t *engine, int peer, faro_tag_t tag,
                                  const void *header, size_t header_size, const void *data,
                                  size_t data_size, faro_done_fn done, void *arg)
{
    if (FARO_LIKELY(header_size == 0 && done == NULL)) {
        return send_data(engine, peer, tag, data, data_size);
    }
    return send_any_shape(engine, peer, tag, header, header_size, data, data_size, done, arg);
}

/* True for a peer that a send would fail on, so that a caller that waits for room finds out. */
static bool can_send(comm_engine_t *engine, int peer)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    const bool has_room = peer >= 0 && peer < base->size &&
                          (base->peers[peer].status != FARO_OK || is_clear(&base->peers[peer]));
    (void)faro_comm_leave(base, FARO_OK);
    return has_room;
}

void faro_messages_init(faro_comm_messages_t *messages)
{
    faro_list_init(&messages->inbox);
    faro_list_init(&messages->held);
    messages->next_tag = FARO_TAG_COLLECTIVE + 1;
}

void faro_message_slots(comm_engine_t *table)
{
    table->enable = enable;
    table->disable = disable;
    table->tag_register = tag_register;
    table->tag_unregister = tag_unregister;
    table->send = send_message;
    table->can_send = can_send;
}

/* Active messages: tags, sending, and the way from a packet to its handler. */
#ifndef FARO_MCA_COMM_MESSAGE_H
#define FARO_MCA_COMM_MESSAGE_H

#include "mca/comm/base/request.h"

/* message.c */
void faro_messages_init(faro_comm_messages_t *messages);
void faro_message_slots(comm_engine_t *table);

/* Refuses an operation on `peer` that cannot start. */
faro_status_t faro_message_check_peer(const faro_comm_base_t *base, int peer);
/* Refuses a tag that `engine` is not open to, and a header that cannot be sent. */
faro_status_t faro_message_check_header(const comm_engine_t *engine, faro_tag_t tag,
                                        const void *header, size_t header_size);

/* A request, not yet started, that sends `message` to `peer`. NULL if there is no memory. */
faro_request_t *faro_message_request(faro_comm_base_t *base, int peer, const faro_am_t *message,
                                     bool copy_data);

/* arrival.c */

/* Runs the message's handler, or else keeps a copy until it can. Not from inside a callback. */
void faro_message_handle(faro_comm_base_t *base, const faro_am_t *message);
/* Keeps a copy, which progress hands to the handler. */
void faro_message_keep(faro_comm_base_t *base, const faro_am_t *message);

static inline bool faro_message_is_aligned(const faro_am_t *message)
{
    return ((uintptr_t)message->header | (uintptr_t)message->data) % sizeof(uint64_t) == 0;
}

/* Whether the handler may be given the message, as it lies. */
static inline bool faro_message_is_welcome(const faro_comm_base_t *base, const faro_am_t *message)
{
    if (FARO_UNLIKELY(base->messages.disabled) && message->tag < FARO_COMM_NUM_TAGS) {
        return false;
    }
    return base->messages.handlers[message->tag].run != NULL && faro_message_is_aligned(message);
}

static inline void faro_message_run(faro_comm_base_t *base, const faro_am_t *message)
{
    const faro_handler_t *handler = &base->messages.handlers[message->tag];
    comm_engine_t *engine = &base->internal.table;
    if (FARO_LIKELY(message->tag < FARO_COMM_NUM_TAGS)) {
        engine = &base->program.table;
        base->turn.callbacks++;
    }
    handler->run(engine, message, handler->arg);
}

/* Finds the place for the data of a MESSAGE or a FRAGMENT. */
faro_status_t faro_arrival_accept(faro_comm_base_t *base, int source, const faro_wire_t *wire,
                                  size_t data_size, faro_comm_op_t **op);
/* Hands the inbox to the handlers. Returns how many messages it had. */
unsigned faro_arrivals_handle(faro_comm_base_t *base);
/* Frees the partial messages of a lost peer that the component is not writing to. */
void faro_arrivals_abandon(faro_peer_t *peer);
void faro_arrivals_cleanup(faro_comm_base_t *base);

#endif

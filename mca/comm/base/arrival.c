/* Messages that cannot be handled where they arrive: those that land, come in pieces, or are held.
 */
#include "mca/comm/base/message.h"

#include <stdlib.h>

struct faro_arrival {
    faro_link_t link; /* on its source's partials, the inbox or the held list */
    faro_am_t message;
    char *data;
    uint64_t id;      /* its sender's name for it, or 0 if it comes whole */
    size_t unclaimed; /* bytes of which no header has arrived */
    unsigned landing; /* operations that write to it */
    uint64_t bytes[];
};

static faro_arrival_t *arrival_create(const faro_am_t *message)
{
    const size_t header_room = faro_align_up(message->header_size, sizeof(uint64_t));
    faro_arrival_t *arrival = malloc(sizeof *arrival + header_room + message->data_size);
    if (arrival == NULL) {
        faro_error_set("out of memory for a message of %zu bytes from rank %d", message->data_size,
                       message->source);
        return NULL;
    }
    *arrival = (faro_arrival_t){.message = *message, .unclaimed = message->data_size};
    faro_copy(arrival->bytes, message->header, message->header_size);
    arrival->data = (char *)arrival->bytes + header_room;
    arrival->message.header = arrival->bytes;
    arrival->message.data = arrival->data;
    return arrival;
}

void faro_message_keep(faro_comm_base_t *base, const faro_am_t *message)
{
    faro_arrival_t *arrival = arrival_create(message);
    if (arrival == NULL) {
        faro_loss_withdraw(base, FARO_ERR_NO_MEMORY);
        return;
    }
    faro_copy(arrival->data, message->data, message->data_size);
    faro_list_push_back(&base->messages.inbox, &arrival->link);
}

void faro_message_handle(faro_comm_base_t *base, const faro_am_t *message)
{
    if (faro_message_is_welcome(base, message)) {
        faro_message_run(base, message);
    } else {
        faro_message_keep(base, message);
    }
}

static void piece_landed(faro_comm_op_t *op)
{
    faro_arrival_t *arrival = op->arrival;
    faro_peer_t *peer = &op->base->peers[op->peer];
    arrival->landing--;
    if (op->status != FARO_OK) {
        arrival->unclaimed += op->size + 1; /* it will never be whole */
    }
    if (arrival->landing == 0 && arrival->unclaimed == 0) {
        faro_list_remove(&arrival->link);
        faro_list_push_back(&op->base->messages.inbox, &arrival->link);
    } else if (peer->status != FARO_OK) {
        faro_arrivals_abandon(peer);
    }
}

static faro_arrival_t *find_partial(faro_peer_t *peer, uint64_t id)
{
    FARO_LIST_FOR_EACH (link, &peer->partials) {
        faro_arrival_t *arrival = FARO_CONTAINER_OF(link, faro_arrival_t, link);
        if (arrival->id == id) {
            return arrival;
        }
    }
    return NULL;
}

faro_status_t faro_arrival_accept(faro_comm_base_t *base, int source, const faro_wire_t *wire,
                                  size_t data_size, faro_comm_op_t **op)
{
    faro_peer_t *peer = &base->peers[source];
    const bool whole = wire->type == FARO_WIRE_MESSAGE;
    const faro_wire_body_t piece = whole ? (faro_wire_body_t){.size = data_size} : wire->body;

    faro_arrival_t *arrival = whole ? NULL : find_partial(peer, piece.id);
    if (arrival == NULL) {
        arrival = arrival_create(
            &(faro_am_t){source, wire->tag, wire->header, wire->header_size, NULL, piece.size});
        if (arrival == NULL) {
            return FARO_ERR_NO_MEMORY;
        }
        arrival->id = piece.id;
        faro_list_push_back(&peer->partials, &arrival->link);
    }
    if (piece.size != arrival->message.data_size || data_size > arrival->unclaimed) {
        return faro_fail(FARO_ERR_CORRUPT, "it sent a piece that does not fit its message");
    }
    *op = faro_op_create(base, source, piece_landed);
    if (*op == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    arrival->unclaimed -= data_size;
    arrival->landing++;
    (*op)->arrival = arrival;
    (*op)->target = arrival->data + piece.offset;
    (*op)->size = data_size;
    return FARO_OK;
}

unsigned faro_arrivals_handle(faro_comm_base_t *base)
{
    faro_link_t batch;
    faro_list_init(&batch);
    faro_list_splice(&batch, &base->messages.inbox);

    unsigned count = 0;
    for (faro_link_t *link; (link = faro_list_pop_front(&batch)) != NULL; count++) {
        faro_arrival_t *arrival = FARO_CONTAINER_OF(link, faro_arrival_t, link);
        if (faro_message_is_welcome(base, &arrival->message)) {
            faro_message_run(base, &arrival->message);
            free(arrival);
        } else {
            faro_list_push_back(&base->messages.held, link);
        }
    }
    return count;
}

void faro_arrivals_abandon(faro_peer_t *peer)
{
    FARO_LIST_FOR_EACH (link, &peer->partials) {
        faro_arrival_t *arrival = FARO_CONTAINER_OF(link, faro_arrival_t, link);
        if (arrival->landing == 0) {
            faro_list_remove(link);
            free(arrival);
        }
    }
}

void faro_arrivals_cleanup(faro_comm_base_t *base)
{
    faro_list_splice(&base->messages.held, &base->messages.inbox);
    for (int peer = 0; peer < base->size; peer++) {
        faro_list_splice(&base->messages.held, &base->peers[peer].partials);
    }
    FARO_LIST_FOR_EACH (link, &base->messages.held) {
        free(FARO_CONTAINER_OF(link, faro_arrival_t, link));
    }
}

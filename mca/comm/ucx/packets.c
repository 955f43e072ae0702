/*
 * Packets as UCP active messages.
 *
 *     up to eager_size:   header + data  ------------------------->  faro_comm_deliver
 *     larger, or device:  header         ------------------------->  faro_comm_land
 *                         data           == UCX's rendezvous ====>   straight into its target
 */
#include "request.h"

#include <stdlib.h>
#include <string.h>

enum { PREFIX_SIZE = offsetof(faro_ucx_header_t, packet) };

/* A message as UCX shows it. For a rendezvous, `data` is UCX's descriptor. */
typedef struct message {
    faro_ucx_peer_t *peer;
    int source;
    bool is_rendezvous;
    const void *header;
    size_t header_size;
    void *data;
    size_t data_size;
} message_t;

/* A message that came outside our progress slot, with a copy of its bytes. */
typedef struct arrival {
    faro_ucx_letter_t letter;
    message_t message;
    unsigned char bytes[];
} arrival_t;

static const void *copy_data(faro_ucx_request_t *request, const faro_packet_t *packet)
{
    void *copy = request->inline_data;
    if (packet->data_size > sizeof request->inline_data) {
        copy = request->heap_data = malloc(packet->data_size);
    }
    return copy != NULL ? memcpy(copy, packet->data, packet->data_size) : NULL;
}

faro_status_t faro_ucx_send(void *module, const faro_packet_t *packet, faro_comm_op_t *op)
{
    faro_ucx_t *ucx = module;
    faro_ucx_peer_t *peer = &ucx->peers[packet->peer];
    faro_ucx_request_t *request;
    const faro_status_t status =
        faro_ucx_request_get(peer, op != NULL ? FARO_UCX_SEND : FARO_UCX_COPIED_SEND, op, &request);
    if (status != FARO_OK) {
        return status;
    }
    request->header.source = (uint64_t)ucx->rank;
    memcpy(request->header.packet, packet->header, packet->header_size);

    const void *data = packet->data;
    if (op == NULL && packet->data_size > 0 && (data = copy_data(request, packet)) == NULL) {
        faro_ucx_request_put(request);
        return faro_fail_no_memory("the copy of a message");
    }

    const bool is_device = (packet->flags & FARO_PACKET_DEVICE) != 0;
    ucp_request_param_t param = faro_ucx_request_param(request);
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    param.memory_type = is_device ? UCS_MEMORY_TYPE_UNKNOWN : UCS_MEMORY_TYPE_HOST;
    param.flags = packet->data_size > (is_device ? 0 : ucx->config.eager_size)
                      ? UCP_AM_SEND_FLAG_RNDV
                      : UCP_AM_SEND_FLAG_EAGER;
    return faro_ucx_request_track(request, ucp_am_send_nbx(peer->ep, peer->am_id, &request->header,
                                                           PREFIX_SIZE + packet->header_size, data,
                                                           packet->data_size, &param));
}

bool faro_ucx_is_busy(void *module)
{
    const faro_ucx_t *ucx = module;
    return ucx->num_copied_sends > 0;
}

/* Returns whether UCX's descriptor was used up. */
static bool land(faro_ucx_t *ucx, const message_t *message)
{
    void *target;
    faro_comm_op_t *op;
    if (faro_comm_land(ucx->base, message->source, message->header, message->header_size,
                       message->data_size, &target, &op) != FARO_OK) {
        return false;
    }
    faro_ucx_request_t *request;
    faro_status_t status = faro_ucx_request_get(message->peer, FARO_UCX_RECEIVE, op, &request);
    const bool is_used = status == FARO_OK;
    if (is_used) {
        const ucp_request_param_t param = faro_ucx_request_param(request);
        status =
            faro_ucx_request_track(request, ucp_am_recv_data_nbx(ucx->worker, message->data, target,
                                                                 message->data_size, &param));
    }
    if (status != FARO_OK) {
        faro_comm_complete(op, status);
    }
    return is_used;
}

/* Returns whether a rendezvous has begun. */
static inline bool hand_to_base(faro_ucx_t *ucx, const message_t *message)
{
    if (message->peer->is_lost) {
        return false;
    }
    if (message->is_rendezvous) {
        return land(ucx, message);
    }
    faro_comm_deliver(ucx->base, message->source, message->header, message->header_size,
                      message->data, message->data_size);
    return false;
}

__attribute__((noinline)) static ucs_status_t keep_for_progress(faro_ucx_t *ucx,
                                                                const message_t *message)
{
    const size_t data_size = message->is_rendezvous ? 0 : message->data_size;
    arrival_t *arrival = malloc(sizeof *arrival + message->header_size + data_size);
    if (arrival == NULL) {
        faro_ucx_peer_failed(message->peer, UCS_ERR_NO_MEMORY);
        return UCS_OK;
    }
    arrival->message = *message;
    arrival->message.header = memcpy(arrival->bytes, message->header, message->header_size);
    if (data_size > 0) {
        arrival->message.data =
            memcpy(arrival->bytes + message->header_size, message->data, data_size);
    }
    faro_ucx_mailbox_post(&ucx->arrivals, &arrival->letter);
    faro_comm_wake(ucx->base);
    return message->is_rendezvous ? UCS_INPROGRESS : UCS_OK;
}

ucs_status_t faro_ucx_on_message(void *module, const void *header, size_t header_size, void *data,
                                 size_t data_size, const ucp_am_recv_param_t *param)
{
    faro_ucx_t *ucx = module;
    uint64_t source = UINT64_MAX;
    if (header_size > PREFIX_SIZE && header_size <= sizeof(faro_ucx_header_t)) {
        memcpy(&source, header, sizeof source);
    }
    if (source >= (uint64_t)ucx->size || source == (uint64_t)ucx->rank) {
        faro_plugin_log(ucx->plugin, FARO_LOG_WARNING,
                        "dropped an active message that is not Faro's: if the program uses the id "
                        "%d, set comm_ucx_am_id to another",
                        (int)ucx->config.am_id);
        return UCS_OK;
    }
    const message_t message = {.peer = &ucx->peers[source],
                               .source = (int)source,
                               .is_rendezvous =
                                   (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0,
                               .header = (const char *)header + PREFIX_SIZE,
                               .header_size = header_size - PREFIX_SIZE,
                               .data = data,
                               .data_size = data_size};
    if (!faro_ucx_is_progressing(ucx) || ucx->is_delivering) {
        return keep_for_progress(ucx, &message);
    }
    ucx->is_delivering = true;
    const bool has_begun = hand_to_base(ucx, &message);
    ucx->is_delivering = false;
    return has_begun ? UCS_INPROGRESS : UCS_OK;
}

static unsigned empty_arrivals(faro_ucx_t *ucx, bool deliver)
{
    unsigned count = 0;
    for (faro_ucx_letter_t *letter = faro_ucx_mailbox_take(&ucx->arrivals); letter != NULL;
         count++) {
        arrival_t *arrival = (arrival_t *)letter;
        letter = letter->next;
        const bool has_begun = deliver && hand_to_base(ucx, &arrival->message);
        if (arrival->message.is_rendezvous && !has_begun) {
            ucp_am_data_release(ucx->worker, arrival->message.data);
        }
        free(arrival);
    }
    return count;
}

unsigned faro_ucx_deliver_arrivals(faro_ucx_t *ucx)
{
    return empty_arrivals(ucx, true);
}

void faro_ucx_drop_arrivals(faro_ucx_t *ucx)
{
    (void)empty_arrivals(ucx, false);
}

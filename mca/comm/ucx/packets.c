/*
 * Packets as UCP active messages.
 *
 *     a few words:        one buffer, sent at once or not at all ->  faro_comm_deliver
 *     up to eager_size:   header + data  ------------------------->  faro_comm_deliver
 *     larger, or device:  header         ------------------------->  faro_comm_land
 *                         data           == UCX's rendezvous ====>   straight into its target
 */
#include "request.h"

#include <stdlib.h>
#include <string.h>

enum { PREFIX_SIZE = offsetof(faro_ucx_header_t, packet) };

/*
 * A short message has no header of UCP's, which would cost a copy of its own. Its data is
 *
 *     | the source, above the header's length in words | the packet's header | its data |
 *
 * and fits one element of a shared-memory queue, where four bytes in front also align the rest.
 * The prefix alone says that its sender disconnects.
 */
typedef uint32_t short_prefix_t;

enum { WORD = sizeof(uint64_t), SHORT_SIZE = 88, LENGTH_BITS = 4 };

static const ucp_request_param_t at_once = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};

/* A message as UCX shows it. For a rendezvous, `data` is UCX's descriptor. */
typedef struct message {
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

/* Whether UCX must copy the data of a send from host memory. See copier.c. */
static bool needs_copier(const faro_ucx_peer_t *peer, const faro_packet_t *packet,
                         const faro_comm_op_t *op)
{
    const faro_ucx_config_t *config = &peer->ucx->config;
    if (!faro_ucx_has(peer, FARO_UCX_PINS)) {
        return config->survive && faro_ucx_has(peer, FARO_UCX_SOCKETS);
    }
    /* With no `op` the data is our own copy. A little is not worth the system calls of asking. */
    return op != NULL && faro_comm_op_registration(op) == NULL &&
           (packet->data_size <= config->eager_size ||
            !faro_ucx_is_writable(packet->data, packet->data_size));
}

__attribute__((noinline)) static faro_status_t
send_by_request(faro_ucx_t *ucx, const faro_packet_t *packet, faro_comm_op_t *op)
{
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
    size_t count = packet->data_size;
    if (!is_device && count > 0 && needs_copier(peer, packet, op)) {
        request->data = (faro_ucx_bytes_t){data, count};
        data = &request->data;
        count = 1;
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        param.datatype = ucx->copier;
    } else if (op != NULL) {
        faro_ucx_use_registration(peer, faro_comm_op_registration(op), &param);
    }
    return faro_ucx_request_track(request, ucp_am_send_nbx(peer->ep, peer->am_id, &request->header,
                                                           PREFIX_SIZE + packet->header_size, data,
                                                           count, &param));
}

static inline bool is_short(const faro_ucx_t *ucx, const faro_packet_t *packet)
{
    return packet->header_size + packet->data_size <= SHORT_SIZE && packet->flags == 0 &&
           ucx->peers[packet->peer].is_open && (uint32_t)ucx->rank <= UINT32_MAX >> LENGTH_BITS;
}

/* These two are cheaper than a call, for so little. This one takes a word or more, and two
 * of its words may overlap. */
static inline void copy_words(unsigned char *target, const unsigned char *source, size_t size)
{
    memcpy(target, source, WORD);
    for (size_t end = size; end > WORD; end -= WORD) {
        memcpy(target + end - WORD, source + end - WORD, WORD);
    }
}

static inline void copy_short(unsigned char *target, const unsigned char *source, size_t size)
{
    if (size >= WORD) {
        copy_words(target, source, size);
    } else if (size > 0) {
        memcpy(target, source, size);
    }
}

/* If it has not left, for any reason, send_by_request queues it or describes the failure. */
__attribute__((always_inline)) static inline bool send_short(const faro_ucx_t *ucx,
                                                             const faro_packet_t *packet)
{
    const faro_ucx_peer_t *peer = &ucx->peers[packet->peer];
    const size_t header_size = packet->header_size;
    const size_t data_size = packet->data_size;
    const short_prefix_t prefix =
        (short_prefix_t)ucx->rank << LENGTH_BITS | (short_prefix_t)(header_size / WORD);
    unsigned char bytes[sizeof prefix + SHORT_SIZE];
    memcpy(bytes, &prefix, sizeof prefix);
    copy_words(bytes + sizeof prefix, packet->header, header_size);
    copy_short(bytes + sizeof prefix + header_size, packet->data, data_size);
    return ucp_am_send_nbx(peer->ep, peer->am_id, NULL, 0, bytes,
                           sizeof prefix + header_size + data_size, &at_once) == NULL;
}

__attribute__((always_inline)) static inline faro_status_t
send_short_or_long(faro_ucx_t *ucx, const faro_packet_t *packet, faro_comm_op_t *op)
{
    if (FARO_UCX_RARELY(!is_short(ucx, packet) || !send_short(ucx, packet))) {
        return send_by_request(ucx, packet, op);
    }
    if (op != NULL) {
        faro_comm_complete(op, FARO_OK);
    }
    return FARO_OK;
}

__attribute__((noinline)) static faro_status_t
send_any_shape(faro_ucx_t *ucx, const faro_packet_t *packet, faro_comm_op_t *op)
{
    return send_short_or_long(ucx, packet, op);
}

/* The usual packet has code of its own, in which the compiler knows the sizes: a header of one
 * word, and one or two words of data. */
faro_status_t faro_ucx_send(void *module, const faro_packet_t *packet, faro_comm_op_t *op)
{
    if (FARO_UCX_RARELY(op != NULL) || FARO_UCX_RARELY(packet->header_size != WORD) ||
        FARO_UCX_RARELY(packet->data_size < WORD || packet->data_size > 2 * (size_t)WORD)) {
        return send_any_shape(module, packet, op);
    }
    return send_short_or_long(module, packet, NULL);
}

/* Over TCP, a recent UCX sends nothing unless it may make a request. One that has to wait never
 * leaves our own worker, which is not driven again. On the program's it would outlive its data. */
void faro_ucx_send_disconnect(faro_ucx_t *ucx, const faro_ucx_peer_t *peer)
{
    static const ucp_request_param_t by_request = {.op_attr_mask = 0};
    ucx->disconnect_prefix = (short_prefix_t)ucx->rank << LENGTH_BITS;
    if (!peer->is_open || ucx->disconnect_prefix >> LENGTH_BITS != (uint32_t)ucx->rank) {
        return;
    }
    ucs_status_ptr_t result =
        ucp_am_send_nbx(peer->ep, peer->am_id, NULL, 0, &ucx->disconnect_prefix,
                        sizeof(short_prefix_t), ucx->is_adopted ? &at_once : &by_request);
    if (UCS_PTR_IS_PTR(result)) {
        ucp_request_free(result);
    }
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
    faro_status_t status =
        faro_ucx_request_get(&ucx->peers[message->source], FARO_UCX_RECEIVE, op, &request);
    const bool is_used = status == FARO_OK;
    if (is_used) {
        ucp_request_param_t param = faro_ucx_request_param(request);
        faro_ucx_use_registration(request->peer, faro_comm_op_registration(op), &param);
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
static bool hand_to_base(faro_ucx_t *ucx, const message_t *message)
{
    if (ucx->peers[message->source].is_lost) {
        return false;
    }
    if (message->header_size == 0) {
        faro_ucx_peer_failed(&ucx->peers[message->source], UCS_ERR_CONNECTION_RESET);
        return false;
    }
    if (message->is_rendezvous) {
        return land(ucx, message);
    }
    faro_comm_deliver(ucx->base, message->source, message->header, message->header_size,
                      message->data, message->data_size);
    return false;
}

static ucs_status_t keep_for_progress(faro_ucx_t *ucx, const message_t *message)
{
    const size_t data_size = message->is_rendezvous ? 0 : message->data_size;
    arrival_t *arrival = malloc(sizeof *arrival + message->header_size + data_size);
    if (arrival == NULL) {
        faro_ucx_peer_failed(&ucx->peers[message->source], UCS_ERR_NO_MEMORY);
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

static inline size_t header_size_in(short_prefix_t prefix)
{
    return (size_t)(prefix % (1U << LENGTH_BITS)) * WORD;
}

/* Each of these two takes our own prefix off the message, and returns the source that it names, or
 * UINT64_MAX. */
static inline uint64_t open_short(message_t *message)
{
    short_prefix_t prefix;
    if (message->is_rendezvous || message->data_size < sizeof prefix) {
        return UINT64_MAX;
    }
    memcpy(&prefix, message->data, sizeof prefix);
    message->header = (const char *)message->data + sizeof prefix;
    message->header_size = header_size_in(prefix);
    const size_t front = sizeof prefix + message->header_size;
    if (front > message->data_size || (message->header_size == 0 && front < message->data_size)) {
        return UINT64_MAX;
    }
    message->data = (char *)message->data + front;
    message->data_size -= front;
    return prefix >> LENGTH_BITS;
}

static inline uint64_t open_long(message_t *message)
{
    if (message->header_size <= PREFIX_SIZE || message->header_size > sizeof(faro_ucx_header_t)) {
        return UINT64_MAX;
    }
    uint64_t source;
    memcpy(&source, message->header, sizeof source);
    message->header = (const char *)message->header + PREFIX_SIZE;
    message->header_size -= PREFIX_SIZE;
    return source;
}

static inline bool is_peer(const faro_ucx_t *ucx, uint64_t source)
{
    return source < (uint64_t)ucx->size && source != (uint64_t)ucx->rank;
}

static inline bool is_rendezvous(const ucp_am_recv_param_t *param)
{
    return (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
}

static inline bool may_deliver(const faro_ucx_t *ucx)
{
    return faro_ucx_is_progressing(ucx) && !ucx->is_delivering;
}

__attribute__((noinline)) static ucs_status_t on_any(faro_ucx_t *ucx, const void *header,
                                                     size_t header_size, void *data,
                                                     size_t data_size,
                                                     const ucp_am_recv_param_t *param)
{
    message_t message = {0, is_rendezvous(param), header, header_size, data, data_size};
    const uint64_t source = header_size == 0 ? open_short(&message) : open_long(&message);
    if (!is_peer(ucx, source)) {
        faro_plugin_log(ucx->plugin, FARO_LOG_WARNING,
                        "dropped an active message that is not Faro's: if the program uses the id "
                        "%d, set comm_ucx_am_id to another",
                        (int)ucx->config.am_id);
        return UCS_OK;
    }
    message.source = (int)source;
    if (message.header_size == 0 || atomic_load(&ucx->is_closing)) {
        atomic_store(&ucx->failed_peer, &ucx->peers[source]);
    }
    if (!may_deliver(ucx)) {
        return keep_for_progress(ucx, &message);
    }
    ucx->is_delivering = true;
    const bool has_begun = hand_to_base(ucx, &message);
    ucx->is_delivering = false;
    return has_begun ? UCS_INPROGRESS : UCS_OK;
}

/* The usual message is a short one with a header of one word, inside our own progress. */
ucs_status_t faro_ucx_on_message(void *module, const void *header, size_t header_size, void *data,
                                 size_t data_size, const ucp_am_recv_param_t *param)
{
    faro_ucx_t *ucx = module;
    enum { FRONT = sizeof(short_prefix_t) + WORD };
    short_prefix_t prefix = 0; /* which is not that of the usual message */
    if (!FARO_UCX_RARELY(header_size > 0 || is_rendezvous(param) || data_size < FRONT)) {
        memcpy(&prefix, data, sizeof prefix);
    }
    const uint32_t source = prefix >> LENGTH_BITS;
    if (FARO_UCX_RARELY(header_size_in(prefix) != WORD) || FARO_UCX_RARELY(!is_peer(ucx, source)) ||
        FARO_UCX_RARELY(!may_deliver(ucx))) {
        return on_any(ucx, header, header_size, data, data_size, param);
    }
    const char *bytes = data;
    ucx->is_delivering = true;
    faro_comm_deliver(ucx->base, (int)source, bytes + sizeof prefix, WORD, bytes + FRONT,
                      data_size - FRONT);
    ucx->is_delivering = false;
    return UCS_OK;
}

static unsigned empty_arrivals(faro_ucx_t *ucx, bool delivers)
{
    unsigned count = 0;
    for (faro_ucx_letter_t *letter = faro_ucx_mailbox_take(&ucx->arrivals); letter != NULL;
         count++) {
        arrival_t *arrival = (arrival_t *)letter;
        letter = letter->next;
        const bool has_begun = delivers && hand_to_base(ucx, &arrival->message);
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

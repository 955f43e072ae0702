/* Packets as messages of libfabric:   | prefix | the packet's header | its data |   */
#include "request.h"

#include <string.h>

faro_status_t faro_ofi_send(void *module, const faro_packet_t *packet, faro_comm_op_t *op)
{
    faro_ofi_t *ofi = module;
    faro_ofi_request_t *request;
    const faro_status_t status =
        faro_ofi_request_get(ofi, FARO_OFI_SEND, packet->peer, op, &request);
    if (status != FARO_OK) {
        return status;
    }
    const faro_ofi_prefix_t prefix = {(uint32_t)ofi->rank, (uint32_t)packet->header_size};
    char *end = mempcpy(request->buffer, &prefix, sizeof prefix);
    end = mempcpy(end, packet->header, packet->header_size);
    if (packet->data_size > 0) {
        end = mempcpy(end, packet->data, packet->data_size);
    }
    const struct iovec bytes = {request->buffer, (size_t)(end - request->buffer)};
    const struct fi_msg message = {.msg_iov = &bytes,
                                   .desc = &request->descriptor,
                                   .iov_count = 1,
                                   .addr = ofi->peers[packet->peer].address,
                                   .context = &request->context};
    return faro_ofi_request_started(ofi, request, fi_sendmsg(ofi->ep, &message, FI_COMPLETION),
                                    "fi_sendmsg");
}

void faro_ofi_send_disconnect(faro_ofi_t *ofi, int rank)
{
    /* If it cannot leave now, the peer hears of the end from the bootstrap. */
    if (!ofi->peers[rank].is_lost) {
        (void)faro_ofi_send(ofi, &(faro_packet_t){.peer = rank, .header = ""}, NULL);
    }
}

bool faro_ofi_is_busy(void *module)
{
    const faro_ofi_t *ofi = module;
    return ofi->num_copied_sends > 0;
}

/* The first send buffers are made now too, while registrations cannot have run out. */
faro_status_t faro_ofi_receives_create(faro_ofi_t *ofi)
{
    const size_t wanted = (size_t)ofi->config.receive_buffers;
    const size_t most = ofi->info->rx_attr->size;
    faro_status_t status =
        faro_ofi_requests_create(ofi, wanted < most ? wanted : most, &ofi->unposted);
    if (status != FARO_OK ||
        (status = faro_ofi_requests_create(ofi, (size_t)ofi->config.max_in_flight, &ofi->spare)) !=
            FARO_OK) {
        return status;
    }
    const faro_ofi_request_t *first = LIST_FIRST(&ofi->unposted);
    faro_ofi_receives_post(ofi);
    return LIST_FIRST(&ofi->unposted) != first
               ? FARO_OK
               : faro_fail(FARO_ERR_TRANSPORT, "the provider takes no receive buffer");
}

/* What the provider does not take now is offered again in the next progress. */
void faro_ofi_receives_post(faro_ofi_t *ofi)
{
    for (faro_ofi_request_t *receive; (receive = LIST_FIRST(&ofi->unposted)) != NULL;) {
        if (fi_recv(ofi->ep, receive->buffer, ofi->config.packet_size, receive->descriptor,
                    FI_ADDR_UNSPEC, &receive->context) != 0) {
            return;
        }
        LIST_REMOVE(receive, link);
    }
}

/* Returns whether the message is a packet for the base. */
static bool open_message(faro_ofi_t *ofi, const faro_ofi_request_t *receive, size_t size,
                         faro_ofi_prefix_t *prefix)
{
    memcpy(prefix, receive->buffer, sizeof *prefix);
    if (size < sizeof *prefix || prefix->header_size > size - sizeof *prefix ||
        prefix->source >= (uint32_t)ofi->size || prefix->source == (uint32_t)ofi->rank) {
        faro_plugin_log(ofi->plugin, FARO_LOG_WARNING, "dropped a message that is not Faro's");
        return false;
    }
    ofi->peers[prefix->source].is_known = true;
    if (prefix->header_size == 0) {
        ofi->failed_peer = &ofi->peers[prefix->source];
        faro_ofi_peer_failed(ofi, (int)prefix->source, FI_ESHUTDOWN);
    }
    return prefix->header_size > 0;
}

void faro_ofi_deliver(faro_ofi_t *ofi, const faro_ofi_request_t *receive, size_t size)
{
    faro_ofi_prefix_t prefix;
    if (open_message(ofi, receive, size, &prefix)) {
        const char *header = receive->buffer + sizeof prefix;
        faro_comm_deliver(ofi->base, (int)prefix.source, header, prefix.header_size,
                          header + prefix.header_size, size - sizeof prefix - prefix.header_size);
    }
}

void faro_ofi_discard(faro_ofi_t *ofi, const faro_ofi_request_t *receive, size_t size)
{
    faro_ofi_prefix_t prefix;
    if (open_message(ofi, receive, size, &prefix)) {
        ofi->failed_peer = &ofi->peers[prefix.source];
    }
}

/* The receiver's side of mpe/tag: delivering what came whole, and fetching what was offered. */
#include "tag.h"

static void post_release(const tag_module_t *module, int peer, uint64_t ticket)
{
    const tag_header_t header = {.kind = TAG_RELEASE, .ticket = ticket};
    /* The parcel's channel has failed already. If this fails too, the sender's block stays pinned
     * until it finalizes. */
    (void)faro_mpe_post(module->base, peer, &header, RELEASE_SIZE, NULL, 0, NULL, NULL);
}

void faro_tag_refuse(void *module, void *offer)
{
    tag_transfer_t *transfer = offer;
    post_release(module, transfer->peer, transfer->ticket);
    faro_tag_transfer_destroy(transfer);
}

static void on_fetched(comm_engine_t *engine, faro_status_t status, void *arg)
{
    (void)engine;
    faro_mpe_fetched(faro_tag_transfer_destroy(arg), status);
}

faro_status_t faro_tag_fetch(void *arg, void *offer, faro_buffer_t *target, faro_mpe_op_t *op)
{
    const tag_module_t *module = arg;
    tag_transfer_t *transfer = offer;
    transfer->op = op;

    faro_status_t status = faro_tag_transfer_register(transfer, target, faro_buffer_size(target),
                                                      FARO_ACCESS_LOCAL_WRITE);
    if (status == FARO_OK) {
        const tag_header_t release = {.kind = TAG_RELEASE, .ticket = transfer->ticket};
        const faro_transfer_t get = {.struct_size = sizeof get,
                                     .local = transfer->region,
                                     .remote = transfer->remote,
                                     .size = faro_buffer_size(target),
                                     .done = on_fetched,
                                     .arg = transfer};
        status = faro_mpe_get(module->base, &get, &release, RELEASE_SIZE);
    }
    if (status != FARO_OK) {
        faro_tag_refuse(arg, transfer);
    }
    return status;
}

static void on_offer(tag_module_t *module, const tag_header_t *header, const faro_parcel_t *parcel,
                     const char *handle, size_t handle_size)
{
    const int peer = parcel->chunk.peer;
    tag_transfer_t *transfer = NULL;
    faro_status_t status =
        XXH32(handle, handle_size, 0) == header->handle_hash
            ? faro_tag_transfer_create(module, &module->others, peer, 0, &transfer)
            : faro_fail(FARO_ERR_CORRUPT, "it was damaged on its way");
    if (status == FARO_OK) {
        transfer->ticket = header->ticket;
        status = module->engine->mem_unpack(module->engine, peer, handle, handle_size,
                                            &transfer->remote);
    }
    if (status != FARO_OK) {
        faro_mpe_reject(module->base, parcel, status);
    } else if (faro_mpe_offer(module->base, parcel, transfer) == FARO_OK) {
        return;
    }
    post_release(module, peer, header->ticket);
    if (transfer != NULL) {
        faro_tag_transfer_destroy(transfer);
    }
}

void faro_tag_on_parcel(tag_module_t *module, const tag_header_t *header, const faro_am_t *message)
{
    const bool is_eager = header->kind == TAG_EAGER;
    const faro_parcel_t parcel = {
        .envelope = header->envelope,
        .chunk = {.struct_size = sizeof parcel.chunk,
                  .peer = message->source,
                  .path = is_eager ? FARO_PATH_EAGER : FARO_PATH_RENDEZVOUS,
                  .metadata = message->data,
                  .metadata_size = header->metadata_size,
                  .payload_size = header->payload_size}};
    const size_t rest_size = message->data_size - header->metadata_size;
    if (header->metadata_size > message->data_size ||
        (is_eager && rest_size != header->payload_size)) {
        faro_mpe_reject(module->base, &parcel,
                        faro_fail(FARO_ERR_CORRUPT, "its size was damaged on its way"));
        return;
    }
    const char *rest = rest_size > 0 ? (const char *)message->data + header->metadata_size : "";
    if (is_eager) {
        faro_mpe_deliver(module->base, &parcel, rest);
    } else {
        on_offer(module, header, &parcel, rest, rest_size);
    }
}

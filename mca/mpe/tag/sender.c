/* The sender's side of mpe/tag: small payloads ride along, and large ones are put on offer. */
#include "tag.h"

#include <string.h>

static void on_eager_sent(comm_engine_t *engine, faro_status_t status, void *arg)
{
    (void)engine;
    faro_mpe_complete(faro_tag_transfer_destroy(arg), status);
}

static faro_status_t send_eager(tag_transfer_t *transfer, const faro_chunk_t *chunk,
                                tag_header_t *header)
{
    if (chunk->payload_size > 0) {
        memcpy(transfer->data + chunk->metadata_size, faro_buffer_data(chunk->payload),
               chunk->payload_size);
    }
    header->kind = TAG_EAGER;
    return faro_mpe_post(transfer->module->base, chunk->peer, header, sizeof *header,
                         transfer->data, chunk->metadata_size + chunk->payload_size, on_eager_sent,
                         transfer);
}

static faro_status_t send_offer(tag_transfer_t *transfer, const faro_chunk_t *chunk,
                                tag_header_t *header)
{
    tag_module_t *module = transfer->module;
    comm_engine_t *engine = module->engine;
    char *handle = transfer->data + chunk->metadata_size;
    size_t handle_size = 0;

    faro_status_t status =
        faro_tag_transfer_register(transfer, chunk->payload, chunk->payload_size,
                                   FARO_ACCESS_LOCAL_READ | FARO_ACCESS_REMOTE_READ);
    if (status == FARO_OK) {
        status =
            engine->mem_pack(engine, transfer->region, FARO_COMM_MAX_HANDLE, handle, &handle_size);
    }
    if (status != FARO_OK) {
        return status;
    }
    header->kind = TAG_OFFER;
    header->handle_hash = XXH32(handle, handle_size, 0);
    header->ticket = transfer->ticket = ++module->next_ticket;
    return faro_mpe_post(module->base, chunk->peer, header, sizeof *header, transfer->data,
                         chunk->metadata_size + handle_size, NULL, NULL);
}

faro_status_t faro_tag_send(void *arg, faro_parcel_t *parcel, faro_mpe_op_t *op)
{
    tag_module_t *module = arg;
    faro_chunk_t *chunk = &parcel->chunk;
    const bool is_eager =
        chunk->payload_size == 0 || (chunk->payload_size <= module->eager_size &&
                                     faro_buffer_kind(chunk->payload) != FARO_MEMORY_DEVICE);
    tag_transfer_t *transfer;
    faro_status_t status = faro_tag_transfer_create(
        module, is_eager ? &module->others : &module->offered[chunk->peer], chunk->peer,
        chunk->metadata_size + (is_eager ? chunk->payload_size : FARO_COMM_MAX_HANDLE), &transfer);
    if (status != FARO_OK) {
        return status;
    }
    transfer->op = op;
    if (chunk->metadata_size > 0) {
        memcpy(transfer->data, chunk->metadata, chunk->metadata_size);
    }
    tag_header_t header = {.envelope = parcel->envelope,
                           .metadata_size = chunk->metadata_size,
                           .payload_size = chunk->payload_size};
    chunk->path = is_eager ? FARO_PATH_EAGER : FARO_PATH_RENDEZVOUS;
    status = is_eager ? send_eager(transfer, chunk, &header) : send_offer(transfer, chunk, &header);
    if (status != FARO_OK) {
        faro_tag_transfer_destroy(transfer);
    }
    return status;
}

void faro_tag_on_release(tag_module_t *module, int peer, uint64_t ticket)
{
    tag_transfer_t *transfer;
    TAILQ_FOREACH (transfer, &module->offered[peer], link) {
        if (transfer->ticket == ticket) {
            faro_mpe_complete(faro_tag_transfer_destroy(transfer), FARO_OK);
            return;
        }
    }
}

void faro_tag_peer_lost(void *arg, int peer)
{
    tag_module_t *module = arg;
    for (tag_transfer_t *transfer = TAILQ_FIRST(&module->offered[peer]), *next; transfer != NULL;
         transfer = next) {
        next = TAILQ_NEXT(transfer, link);
        faro_mpe_op_t *op = faro_tag_transfer_destroy(transfer);
        faro_mpe_complete(op, faro_fail(FARO_ERR_PEER_LOST, "rank %d was lost", peer));
    }
}

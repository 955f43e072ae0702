/* The record of a chunk on its way. */
#include "mca/mpe/base/exchange.h"
#include "opal/memory/memory.h"

#include <stdlib.h>

faro_status_t faro_mpe_check_chunk(const faro_chunk_t *chunk)
{
    return chunk->struct_size >= offsetof(faro_chunk_t, payload_size) + sizeof chunk->payload_size
               ? FARO_OK
               : faro_fail(FARO_ERR_INVALID, "a chunk lacks its struct_size");
}

faro_status_t faro_mpe_create_op(faro_channel_t *channel, faro_mpe_peer_t *peer,
                                 const faro_chunk_t *chunk, faro_mpe_op_t **op)
{
    faro_mpe_op_t *self = malloc(sizeof *self + chunk->metadata_size);
    if (self == NULL) {
        return faro_fail_no_memory("a chunk");
    }
    *self = (faro_mpe_op_t){.channel = channel, .peer = peer};
    faro_copy_sized(&self->chunk, sizeof self->chunk, chunk);
    self->chunk.struct_size = sizeof self->chunk;
    faro_list_init(&self->link);
    faro_copy(self->metadata, chunk->metadata, chunk->metadata_size);
    self->chunk.metadata = self->metadata;
    self->chunk.payload = NULL;
    *op = self;
    return FARO_OK;
}

void faro_mpe_hold_payload(faro_mpe_op_t *op, faro_buffer_t *payload)
{
    op->chunk.payload = payload;
    op->pinned = payload != NULL ? payload->size : 0;
    faro_memory_transit_begin(op->channel->mpe->services->buffers, op->pinned);
}

void faro_mpe_free_op(faro_mpe_op_t *op)
{
    if (op != NULL) {
        faro_list_remove(&op->link);
        faro_buffer_release(op->chunk.payload);
        faro_memory_transit_end(op->channel->mpe->services->buffers, op->pinned);
        free(op);
    }
}

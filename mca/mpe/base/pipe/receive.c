/* The reader's side of a pipe: checking chunks, accepting a ring, and reading its slots. */
#include "mca/mpe/base/base.h"
#include "mca/mpe/base/pipe/state.h"

/* So that a flood cannot keep the caller from its own work. */
enum { MOST_CHUNKS_AT_ONCE = 64 };

static faro_status_t damaged(int peer, const char *part)
{
    return faro_fail(FARO_ERR_CORRUPT, "%s from rank %d was damaged on its way", part, peer);
}

static faro_status_t read_header(const faro_chunk_t *chunk, faro_pipe_header_t *header)
{
    const size_t size = chunk->metadata_size;
    if (size != sizeof *header && size != offsetof(faro_pipe_header_t, offer)) {
        return damaged(chunk->peer, "the header of a chunk");
    }
    memcpy(header, chunk->metadata, size);
    if (header->checksum != faro_pipe_header_checksum(header, size) ||
        header->size != chunk->payload_size || chunk->payload == NULL) {
        return damaged(chunk->peer, "the header of a chunk");
    }
    if (header->has_data_checksum &&
        header->data_checksum != faro_checksum(faro_buffer_data(chunk->payload), header->size, 0)) {
        return damaged(chunk->peer, "a chunk");
    }
    return FARO_OK;
}

/* If this fails, the writer never sees the ring attached, and goes on with chunks. */
static void accept_offer(faro_pipes_t *pipes, int peer, const faro_ring_offer_t *offer)
{
    faro_ring_t *ring = &pipes->of[peer].incoming;
    if (ring->segment.start == NULL && faro_pipes_is_local(pipes, peer) &&
        faro_mpe_shares_memory(pipes->exchange) &&
        faro_ring_attach(pipes->services->buffers, offer, ring) == FARO_OK) {
        pipes->ring_writers[pipes->num_ring_writers++] = peer;
        pipes->has_rings = true;
    }
}

static faro_status_t accept_chunk(faro_pipes_t *pipes, const faro_chunk_t *chunk, faro_pipe_fn take,
                                  void *arg)
{
    faro_pipe_header_t header;
    const faro_status_t status = read_header(chunk, &header);
    if (status != FARO_OK) {
        return status;
    }
    if (header.sequence != ++pipes->of[chunk->peer].taken) {
        return faro_fail(FARO_ERR_CORRUPT, "a chunk from rank %d came out of turn", chunk->peer);
    }
    if (chunk->metadata_size == sizeof header) {
        accept_offer(pipes, chunk->peer, &header.offer);
    }
    faro_pipe_record_t record = {.peer = chunk->peer,
                                 .label = header.label,
                                 .path = chunk->path,
                                 .data = faro_buffer_data(chunk->payload),
                                 .size = header.size,
                                 .buffer = chunk->payload};
    return take(&record, arg);
}

FARO_SLOW_PATH static faro_status_t read_channel(faro_pipes_t *pipes, faro_pipe_fn take, void *arg)
{
    faro_exchange_t *exchange = pipes->exchange;
    atomic_store(&pipes->has_news, false);
    for (int count = 0; count < MOST_CHUNKS_AT_ONCE; count++) {
        faro_chunk_t chunk = {.struct_size = sizeof chunk};
        faro_status_t status = exchange->receive(exchange, pipes->channel, &chunk);
        if (status == FARO_ERR_AGAIN || status == FARO_END) {
            return exchange->progress(exchange, pipes->channel);
        }
        if (status != FARO_OK) {
            return status;
        }
        status = accept_chunk(pipes, &chunk, take, arg);
        faro_buffer_release(chunk.payload);
        if (status != FARO_OK) {
            return status;
        }
    }
    faro_pipes_on_news(pipes);
    return FARO_OK;
}

static faro_status_t read_ring(faro_pipe_t *pipe, int peer, faro_pipe_fn take, void *arg)
{
    for (int count = 0; count < FARO_RING_SLOTS; count++) {
        const uint64_t due = pipe->taken + 1;
        const faro_ring_slot_t *slot = faro_ring_slot(&pipe->incoming, due);
        if (atomic_load_explicit(&slot->sequence, memory_order_acquire) != due) {
            return FARO_OK;
        }
        faro_pipe_record_t record = {.peer = peer,
                                     .label = slot->label,
                                     .path = FARO_PATH_IN_PLACE,
                                     .data = slot->data,
                                     .size = slot->size};
        const faro_status_t status =
            record.size <= pipe->incoming.capacity ? take(&record, arg) : damaged(peer, "a block");
        if (status != FARO_OK) {
            return status == FARO_END ? FARO_OK : status;
        }
        pipe->taken = due;
        atomic_store_explicit(&faro_ring_head(&pipe->incoming)->taken, due, memory_order_release);
    }
    return FARO_OK;
}

faro_status_t faro_pipes_receive(faro_pipes_t *pipes, faro_pipe_fn take, void *arg)
{
    faro_status_t status = atomic_load(&pipes->has_news) ? read_channel(pipes, take, arg) : FARO_OK;
    for (size_t i = 0; i < pipes->num_ring_writers && status == FARO_OK; i++) {
        const int peer = pipes->ring_writers[i];
        status = read_ring(&pipes->of[peer], peer, take, arg);
    }
    return status;
}

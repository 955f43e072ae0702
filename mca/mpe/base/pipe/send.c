/* The writer's side of a pipe: chunks, the offer of a ring, and then its slots. */
#include "mca/mpe/base/base.h"
#include "mca/mpe/base/pipe/state.h"

/* A ring costs as much as a hundred small chunks, so a pipe that is hardly used does without. */
enum { RECORD_WITH_OFFER = 4 };

static bool has_moved(faro_pipe_t *pipe)
{
    if (FARO_UNLIKELY(pipe->writable == 0) && faro_ring_is_attached(&pipe->outgoing)) {
        pipe->writable = pipe->sent + FARO_RING_SLOTS;
    }
    return pipe->writable > 0;
}

/* The reader's cache line is fetched only when the slots that were free have been used. */
static bool has_free_slot(faro_pipe_t *pipe)
{
    if (pipe->sent < pipe->writable) {
        return true;
    }
    const uint64_t taken =
        atomic_load_explicit(&faro_ring_head(&pipe->outgoing)->taken, memory_order_acquire);
    pipe->writable = faro_max(pipe->writable, taken + FARO_RING_SLOTS);
    return pipe->sent < pipe->writable;
}

bool faro_pipes_is_full(faro_pipes_t *pipes, int peer)
{
    return has_moved(&pipes->of[peer]) && !has_free_slot(&pipes->of[peer]);
}

char *faro_pipes_reserve(faro_pipes_t *pipes, int peer)
{
    faro_pipe_t *pipe = &pipes->of[peer];
    return has_moved(pipe) && has_free_slot(pipe)
               ? faro_ring_slot(&pipe->outgoing, pipe->sent + 1)->data
               : NULL;
}

void faro_pipes_commit(faro_pipes_t *pipes, int peer, uint32_t label, size_t size)
{
    faro_pipe_t *pipe = &pipes->of[peer];
    faro_ring_slot_t *slot = faro_ring_slot(&pipe->outgoing, ++pipe->sent);
    slot->size = (uint32_t)size;
    slot->label = label;
    atomic_store_explicit(&slot->sequence, pipe->sent, memory_order_release);
}

bool faro_pipes_can_send(faro_pipes_t *pipes, int peer, size_t size)
{
    faro_pipe_t *pipe = &pipes->of[peer];
    return has_moved(pipe) ? has_free_slot(pipe)
                           : pipes->exchange->can_send(pipes->exchange, pipes->channel, peer, size);
}

/* Without a ring, the pipe goes on with chunks. */
static bool make_offer(faro_pipes_t *pipes, int peer, faro_ring_offer_t *offer)
{
    faro_pipe_t *pipe = &pipes->of[peer];
    if (pipe->sent + 1 != RECORD_WITH_OFFER || !pipes->uses_rings ||
        !faro_pipes_is_local(pipes, peer) ||
        faro_ring_create(pipes->services->buffers, pipes->local_capacity, &pipe->outgoing, offer) !=
            FARO_OK) {
        return false;
    }
    pipes->has_rings = true;
    return true;
}

static faro_status_t send_chunk(faro_pipes_t *pipes, faro_pipe_record_t *record, bool with_checksum)
{
    faro_pipe_t *pipe = &pipes->of[record->peer];
    faro_pipe_header_t header = {
        .sequence = pipe->sent + 1,
        .size = record->size,
        .data_checksum = with_checksum ? faro_checksum(record->data, record->size, 0) : 0,
        .label = record->label,
        .has_data_checksum = with_checksum};
    const bool has_offer = make_offer(pipes, record->peer, &header.offer);
    const size_t header_size = has_offer ? sizeof header : offsetof(faro_pipe_header_t, offer);
    header.checksum = faro_pipe_header_checksum(&header, header_size);

    faro_chunk_t chunk = {.struct_size = sizeof chunk,
                          .peer = record->peer,
                          .metadata = &header,
                          .metadata_size = header_size,
                          .payload = record->buffer,
                          .payload_size = record->size};
    const faro_status_t status = pipes->exchange->send(pipes->exchange, pipes->channel, &chunk);
    if (status != FARO_OK) {
        if (has_offer) {
            faro_ring_close(pipes->services->buffers, &pipe->outgoing);
        }
        return status;
    }
    pipe->sent++;
    pipes->may_be_sending = true;
    record->path = chunk.path;
    return FARO_OK;
}

faro_status_t faro_pipes_send(faro_pipes_t *pipes, faro_pipe_record_t *record, bool with_checksum)
{
    if (!has_moved(&pipes->of[record->peer])) {
        return send_chunk(pipes, record, with_checksum);
    }
    char *block = faro_pipes_reserve(pipes, record->peer);
    if (block == NULL) {
        return FARO_ERR_AGAIN;
    }
    faro_copy(block, record->data, record->size);
    faro_pipes_commit(pipes, record->peer, record->label, record->size);
    record->path = FARO_PATH_IN_PLACE;
    return FARO_OK;
}

bool faro_pipes_is_flushed(faro_pipes_t *pipes)
{
    if (pipes->may_be_sending) {
        pipes->may_be_sending = faro_mpe_is_sending(pipes->exchange, pipes->channel);
    }
    return !pipes->may_be_sending;
}

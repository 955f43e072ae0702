/* Where a shuffler's writers get their blocks and put their records. */
#include "opal/memory/memory.h"
#include "shuffler/shuffler.h"

/* So many records are worth a turn of the loop. */
enum { MANY_RECORDS = 64 };

static faro_status_t allocate(faro_shuffler_t *shuffler, int owner, size_t size,
                              faro_buffer_t **block)
{
    return owner != shuffler->ctx->rank && owner != FARO_ALL_RANKS
               ? shuffler->exchange->allocate(shuffler->exchange, shuffler->channel, owner, size,
                                              block)
               : faro_memory_allocate(shuffler->ctx->services.buffers, FARO_MEMORY_HOST, size,
                                      FARO_NEED_ORDINARY, block);
}

static bool stays_here(const faro_shuffler_t *shuffler, int owner)
{
    return owner == shuffler->ctx->rank || shuffler->ctx->size == 1;
}

/* The store does not spill as it takes, so that is done here. An insert that has made a chunk is
 * also this thread's turn at the progress loop. */
static faro_status_t follow_up(faro_shuffler_t *shuffler, faro_status_t status, bool is_local,
                               bool has_chunk)
{
    faro_loop_t *loop = shuffler->ctx->services.loop;
    if (status == FARO_OK && !is_local && has_chunk) {
        faro_shuffler_schedule(shuffler);
    }
    if (status != FARO_OK ||
        (status = faro_memory_make_room(shuffler->ctx->services.buffers)) != FARO_OK) {
        return faro_shuffler_raise(shuffler, status);
    }
    if (is_local && shuffler->is_stream) {
        faro_loop_wake(loop);
    }
    if (has_chunk) {
        faro_loop_poll(loop);
    }
    return FARO_OK;
}

static faro_status_t add_chunk(faro_shuffler_t *shuffler, int owner, faro_sealed_t *chunk)
{
    chunk->header.source = (uint32_t)shuffler->ctx->rank;
    chunk->header.flags |= owner == FARO_ALL_RANKS ? FARO_CHUNK_BROADCAST : 0;
    if (!stays_here(shuffler, owner)) {
        return follow_up(shuffler, faro_outbox_push(shuffler->outbox, owner, chunk), false, true);
    }
    faro_shuffler_count_local(shuffler, chunk->header.messages, chunk->header.bytes);
    return follow_up(shuffler, faro_incoming_add(&shuffler->incoming, chunk, false), true, true);
}

static faro_status_t add_records(faro_shuffler_t *shuffler, int owner,
                                 const faro_records_t *records)
{
    if (!stays_here(shuffler, owner)) {
        bool has_chunk = false;
        const faro_status_t status = faro_outbox_log(shuffler->outbox, owner, *records, &has_chunk);
        return follow_up(shuffler, status, false, has_chunk);
    }
    if (shuffler->meter != NULL) {
        uint64_t bytes = 0;
        for (uint32_t i = 0; i < records->count; i++) {
            bytes += records->entries[i].bytes;
        }
        faro_shuffler_count_local(shuffler, records->count, bytes);
    }
    const faro_status_t status =
        faro_incoming_log(&shuffler->incoming, records, owner == FARO_ALL_RANKS);
    /* A rank that writes only to itself must still serve its peers. */
    return follow_up(shuffler, status, true, records->count >= MANY_RECORDS);
}

const faro_sink_t faro_shuffler_sink = {.check = faro_shuffler_check_inserting,
                                        .fail = faro_shuffler_raise,
                                        .allocate = allocate,
                                        .add_chunk = add_chunk,
                                        .add_records = add_records};

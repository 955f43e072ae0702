/* A writer's blocks: how large they are, and how they become chunks. */
#include "opal/memory/memory.h"
#include "shuffler/device/device.h"

#include <stdlib.h>

#define SMALLEST_BLOCK ((size_t)256)
/* A lane starts small and grows, so that a quiet one holds little memory. A shared one grows
 * faster, and as far as it may: larger blocks give its partitions longer runs. */
#define FIRST_BLOCK (16 * FARO_KIB)
/* Many lanes of one partition have blocks that are small enough to be in cache together, but not so
 * small that the cost of a chunk shows. */
#define CACHED_BLOCKS (16 * FARO_MIB)
#define EFFICIENT_BLOCK (256 * FARO_KIB)
/* What is prefetched for all lanes should stay in the first cache, unless that leaves too little
 * time for each. */
#define ALL_AHEAD (16 * FARO_KIB)
#define LEAST_AHEAD ((size_t)384)
/* A cache has room for about this many lines with the same low address bits. */
enum { CACHE_WAYS = 8 };

static size_t power_of_two_below(size_t size)
{
    return (size_t)1 << (63 - __builtin_clzll(size));
}

/* Open blocks cannot spill, so all of them together are to stay near a quarter of the limit. Each
 * sixth of that which is taken halves the size of new ones. So the nth writer gets about an nth of
 * what the first did, even if the others lie idle, and the total grows only as the logarithm of n.
 */
size_t faro_block_share(const faro_writer_t *writer, size_t limit, size_t open_bytes)
{
    const size_t allowance = limit / 4;
    const size_t halvings = faro_min(open_bytes / faro_max(allowance / 6, 1), 63);
    return allowance / faro_max(writer->shuffler->routes.num_lanes, 8) >> halvings;
}

static size_t largest_block(const faro_writer_t *writer, bool is_shared)
{
    const faro_context_t *ctx = writer->shuffler->ctx;
    const size_t lanes = writer->shuffler->routes.num_lanes;
    const size_t by_memory = faro_max(
        faro_block_share(writer, faro_writer_memory_limit(writer), atomic_load(&ctx->open_bytes)),
        SMALLEST_BLOCK);
    const size_t by_cache = is_shared ? SIZE_MAX : faro_max(CACHED_BLOCKS / lanes, EFFICIENT_BLOCK);
    return faro_min(power_of_two_below(faro_min(by_memory, by_cache)), ctx->config.block_size) &
           ~(size_t)7;
}

static uint32_t distance_ahead(const faro_writer_t *writer)
{
    const size_t share = ALL_AHEAD / writer->shuffler->routes.num_lanes;
    return (uint32_t)faro_min(faro_max(share, LEAST_AHEAD), FARO_FARTHEST_AHEAD);
}

/* Lanes that fill at one pace would all write at the same offset of aligned blocks, and so evict
 * each other. Leaving a different share of their early blocks unused, less than half, puts them out
 * of step. */
static size_t stagger(const faro_writer_t *writer, const faro_writer_lane_t *lane, size_t size)
{
    const uint32_t golden = (uint32_t)(lane - writer->lanes) * UINT32_C(2654435769);
    return writer->shuffler->routes.num_lanes > CACHE_WAYS
               ? size / 512 * (golden >> 24) & ~(FARO_CACHE_LINE - 1)
               : 0;
}

faro_fill_t *faro_block_fill(const faro_writer_t *writer, faro_block_t *block)
{
    faro_fill_t *current = &faro_writer_lane(writer, block->partition)->fill;
    return current->block == block ? current : &block->fill;
}

uint32_t faro_blocks_find_open_slot(faro_writer_t *writer)
{
    FARO_LIST_FOR_EACH (link, &writer->blocks) {
        const faro_lane_t *route = faro_routes_lane(
            &writer->shuffler->routes, FARO_CONTAINER_OF(link, faro_block_t, link)->partition);
        for (uint32_t i = 0; i < route->width; i++) {
            if (faro_writer_has_slot(writer, route->partitions[i])) {
                return route->partitions[i];
            }
        }
    }
    return FARO_NO_PARTITION;
}

/* Open slots are counted only as a block retires, so that a commit in the current one has nothing
 * to count. They are sought among its notes or its lane's partitions, whichever are fewer. */
static void retire_slots(faro_writer_t *writer, faro_block_t *block)
{
    const faro_lane_t *route = faro_routes_lane(&writer->shuffler->routes, block->partition);
    const faro_note_t *notes = (const void *)block->fill.end;
    const size_t num_notes = faro_fill_num_notes(&block->fill);
    const bool by_notes = block->fill.is_shared && num_notes < route->width;
    for (size_t i = 0; i < (by_notes ? num_notes : route->width); i++) {
        const uint32_t partition = by_notes ? notes[i].partition : route->partitions[i];
        if (partition != FARO_NO_PARTITION &&
            (writer->ways[partition] & FARO_WAY_STATE) == FARO_WAY_OPEN) {
            writer->ways[partition] |= FARO_WAY_RETIRED;
            block->open_slots++;
        }
    }
}

faro_status_t faro_lane_retire(faro_writer_t *writer, faro_writer_lane_t *lane)
{
    faro_block_t *block = lane->fill.block;
    if (block == NULL) {
        return FARO_OK;
    }
    block->fill = lane->fill;
    lane->fill = (faro_fill_t){0};
    lane->next_size =
        faro_max((block->fill.is_shared ? 8 : 4) * (size_t)(block->fill.cursor - block->fill.start),
                 SMALLEST_BLOCK);
    retire_slots(writer, block);
    return block->open_slots == 0 ? faro_block_seal(writer, block) : FARO_OK;
}

faro_status_t faro_blocks_retire(faro_writer_t *writer)
{
    faro_status_t status = FARO_OK;
    for (uint32_t i = 0; i < writer->shuffler->routes.num_lanes && status == FARO_OK; i++) {
        status = faro_lane_retire(writer, &writer->lanes[i]);
    }
    return status;
}

/* `peer` is the rank that the block will go to as it is, or else this one. */
static faro_status_t allocate_once(const faro_shuffler_t *shuffler, int peer, size_t size,
                                   faro_buffer_t **buffer)
{
    return peer != shuffler->ctx->rank
               ? shuffler->exchange->allocate(shuffler->exchange, shuffler->channel, peer, size,
                                              buffer)
               : faro_memory_allocate(shuffler->ctx->services.buffers, FARO_MEMORY_HOST, size,
                                      FARO_NEED_ORDINARY, buffer);
}

static faro_status_t allocate(faro_writer_t *writer, int peer, size_t size, faro_buffer_t **buffer)
{
    faro_shuffler_t *shuffler = writer->shuffler;
    faro_status_t status = allocate_once(shuffler, peer, size, buffer);
    if (status == FARO_ERR_LIMIT && !faro_list_is_empty(&writer->blocks)) {
        /* This writer's own blocks may be what is in the way. */
        status = faro_blocks_retire(writer);
        if (status == FARO_OK) {
            status = allocate_once(shuffler, peer, size, buffer);
        }
    }
    if (status == FARO_ERR_NO_MEMORY) {
        return faro_shuffler_fail(shuffler, status);
    }
    /* A failure to spill has failed the shuffle, and that is the better message. */
    return status != FARO_OK && shuffler->has_failed ? faro_shuffler_check_inserting(shuffler)
                                                     : status;
}

faro_status_t faro_block_open(faro_writer_t *writer, uint32_t partition, size_t size,
                              bool is_private, faro_fill_t **fill)
{
    faro_shuffler_t *shuffler = writer->shuffler;
    const faro_lane_t *route = faro_routes_lane(&shuffler->routes, partition);
    faro_writer_lane_t *lane = faro_writer_lane(writer, partition);

    /* Later records must be in later blocks, so the former one goes even if it has room. */
    faro_status_t status = faro_lane_retire(writer, lane);
    if (status != FARO_OK) {
        return status;
    }
    const size_t largest = largest_block(writer, route->width > 1);
    is_private = is_private || size > largest / 2;
    const bool is_shared = route->width > 1 && !is_private;
    const bool stays_here = faro_is_oversize(writer, partition, size);
    if (!is_private) {
        const size_t wanted = lane->next_size > 0 ? lane->next_size : FIRST_BLOCK;
        size = faro_min(largest, 2 * power_of_two_below(faro_max(wanted, 4 * size) - 1));
    }

    faro_block_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_shuffler_fail(shuffler, faro_fail_no_memory("a block"));
    }
    faro_buffer_t *buffer;
    status = allocate(writer, stays_here ? shuffler->ctx->rank : route->owner, size, &buffer);
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    const size_t allowance = is_private ? 0 : size;
    if (!is_private && size < largest) {
        size -= stagger(writer, lane, size);
    }
    if (is_shared) {
        size -= faro_min(route->width * sizeof(faro_index_entry_t), size / 32 * 8);
    }
    *self = (faro_block_t){.fill = {.cursor = buffer->data,
                                    .end = (char *)buffer->data + size,
                                    .start = buffer->data,
                                    .ahead = distance_ahead(writer),
                                    .is_shared = is_shared,
                                    .block = self},
                           .partition = partition,
                           .id = atomic_fetch_add(&shuffler->next_chunk, 1),
                           .size = size,
                           .allowance = allowance,
                           .buffer = buffer};
    faro_list_push_back(&writer->blocks, &self->link);
    atomic_fetch_add(&shuffler->ctx->open_bytes, self->allowance);
    if (!is_private) {
        lane->fill = self->fill;
    }
    *fill = is_private ? &self->fill : &lane->fill;
    return FARO_OK;
}

void faro_block_destroy(faro_writer_t *writer, faro_block_t *block)
{
    atomic_fetch_sub(&writer->shuffler->ctx->open_bytes, block->allowance);
    if (block->annex_allowance > 0) {
        atomic_fetch_sub(&writer->shuffler->ctx->open_annex_bytes, block->annex_allowance);
    }
    faro_list_remove(&block->link);
    faro_buffer_release(block->buffer);
    faro_buffer_release(block->annex);
    free(block);
}

/* Takes the chunk's buffers. An insert is also this thread's turn at the progress loop. */
faro_status_t faro_writer_submit(const faro_writer_t *writer, faro_sealed_t *chunk)
{
    faro_shuffler_t *shuffler = writer->shuffler;
    faro_loop_t *loop = shuffler->ctx->services.loop;
    const bool is_local =
        faro_routes_owner(&shuffler->routes, chunk->header.first) == shuffler->ctx->rank;
    chunk->header.writer = writer->number;

    const faro_status_t status = faro_store_add(shuffler->store, &shuffler->routes, chunk);
    if (status != FARO_OK) {
        return faro_shuffler_fail(shuffler, status);
    }
    if (!is_local) {
        faro_loop_schedule(loop, &shuffler->pump);
    }
    faro_loop_poll(loop);
    return FARO_OK;
}

static faro_status_t seal_in_fragments(faro_writer_t *writer, const faro_block_t *block)
{
    const uint64_t word = faro_load_word(block->fill.start);
    const size_t metadata_size = faro_record_metadata_size(word);
    const size_t payload_size = faro_record_payload_size(word);
    const faro_record_t layout =
        block->annex != NULL ? faro_record_external_layout(metadata_size)
                             : faro_record_layout(block->fill.start, metadata_size, payload_size);
    faro_batch_item_t item = {block->partition, block->fill.start + layout.metadata, metadata_size,
                              block->fill.start + layout.payload, payload_size};
    if (block->annex == NULL) {
        return faro_insert_fragments(writer, &item, FARO_MEMORY_HOST);
    }
    item.payload = block->annex->data;
    const faro_status_t status =
        faro_accelerator_await(writer->shuffler->ctx->services.accelerator, block->annex);
    return status == FARO_OK ? faro_insert_fragments(writer, &item, block->annex->kind) : status;
}

faro_status_t faro_block_seal(faro_writer_t *writer, faro_block_t *block)
{
    faro_sealed_t chunk = {.header = {.id = block->id,
                                      .first = block->partition,
                                      .last = block->partition,
                                      .num_runs = 1,
                                      .end = (size_t)(block->fill.cursor - block->fill.start),
                                      .annex_size = block->annex_size,
                                      .messages = block->fill.count / FARO_ONE_MESSAGE,
                                      .bytes = block->fill.count % FARO_ONE_MESSAGE}};
    faro_status_t status = FARO_OK;
    if (chunk.header.messages == 0) {
        /* Its slots were all discarded. */
    } else if (block->fill.is_shared) {
        status = faro_block_index(writer, block, &chunk);
    } else if (faro_is_oversize(writer, block->partition, chunk.header.end + block->annex_size)) {
        status = seal_in_fragments(writer, block);
    } else {
        chunk.body = faro_buffer_retain(block->buffer);
    }
    if (chunk.body != NULL && block->annex != NULL) {
        chunk.annex = faro_buffer_retain(block->annex);
        chunk.header.flags |= block->annex->kind == FARO_MEMORY_DEVICE ? FARO_CHUNK_FROM_DEVICE : 0;
    }
    faro_block_destroy(writer, block);
    if (status != FARO_OK) {
        return faro_shuffler_fail(writer->shuffler, status);
    }
    return chunk.body != NULL ? faro_writer_submit(writer, &chunk) : FARO_OK;
}

/*
 * Which chunks leave memory, and how they go to disk and come back.
 *
 * The inbox goes first, from its last shelf: that is read last, and has to be written only once.
 * Outboxes go next, since their chunks may have to spill again where they arrive. What has been
 * read back goes last: it costs no write, but is about to be needed.
 */
#include "opal/memory/memory.h"
#include "shuffler/device/device.h"

#include <stdlib.h>

#define LARGEST_WRITE (16 * FARO_MIB)
enum { MOST_PIECES = 16 };

/* Chunks that go to disk in one write. */
typedef struct batch {
    faro_store_t *store;
    size_t freed;
    size_t size;

    size_t num_chunks;
    struct {
        faro_stored_t *stored;
        faro_part_t *pieces; /* NULL if it stays whole */
        uint32_t num_pieces;
    } chunks[FARO_DISK_MAX_ITEMS];

    size_t num_items;
    faro_disk_item_t items[FARO_DISK_MAX_ITEMS];
    faro_extent_t extents[FARO_DISK_MAX_ITEMS];
} batch_t;

static faro_part_t *part_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_part_t, link);
}

static size_t memory_of(const faro_sealed_t *chunk)
{
    /* A view has no capacity of its own. */
    return faro_max(chunk->body->capacity, chunk->body->size) +
           (chunk->annex != NULL && chunk->annex->kind != FARO_MEMORY_DEVICE
                ? chunk->annex->capacity
                : 0);
}

static bool may_spill(const faro_store_t *store, const faro_part_t *part)
{
    return part->readers == 0 && faro_part_is_worth_spilling(store, part);
}

/* Small pieces make reading back cheap, but each costs memory for as long as it is on disk. */
static size_t piece_size(const faro_store_t *store, const faro_chunk_header_t *header)
{
    const size_t limit = faro_memory_limit(store->ctx->services.buffers, FARO_MEMORY_HOST);
    return faro_max(faro_max(32 * FARO_KIB, limit / 4096), header->end / (MOST_PIECES - 1) + 64);
}

/* False if it is still scattered. */
static bool regroup(const faro_store_t *store, faro_sealed_t *chunk)
{
    faro_sealed_t regrouped = {0};
    if (faro_memory_allocate(store->ctx->services.buffers, FARO_MEMORY_HOST,
                             faro_chunk_regrouped_size(&chunk->header), FARO_NEED_NOW,
                             &regrouped.body) != FARO_OK) {
        return false;
    }
    const bool is_sound = faro_chunk_regroup(&chunk->header, chunk->body->data, &regrouped.header,
                                             regrouped.body->data);
    faro_sealed_release(is_sound ? chunk : &regrouped);
    if (is_sound) {
        *chunk = regrouped;
    }
    return is_sound;
}

/* Adds the chunk's pieces to the batch. NULL if it is better off whole, or must stay so. */
static faro_part_t *add_pieces(batch_t *batch, faro_part_t *whole, uint32_t *num_pieces)
{
    faro_sealed_t *chunk = &whole->chunk;
    const size_t size = piece_size(batch->store, &chunk->header);
    if (chunk->annex != NULL || chunk->header.num_runs == 1 || chunk->header.end < 2 * size ||
        (faro_chunk_is_scattered(&chunk->header) && !regroup(batch->store, chunk))) {
        return NULL;
    }
    faro_chunk_header_t headers[MOST_PIECES];
    uint32_t count = 0;
    for (uint32_t run = 0; run < chunk->header.num_runs; run += headers[count++].num_runs) {
        faro_chunk_split(&chunk->header, chunk->body->data, run,
                         count + 1 < MOST_PIECES ? size : SIZE_MAX, &headers[count],
                         &batch->items[batch->num_items + count]);
    }
    faro_part_t *pieces = count > 1 ? malloc(count * sizeof pieces[0]) : NULL;
    if (pieces == NULL) {
        return NULL;
    }
    for (uint32_t i = 0; i < count; i++) {
        pieces[i] = (faro_part_t){.chunk.header = headers[i], .unread_runs = headers[i].num_runs};
        faro_list_init(&pieces[i].link);
    }
    batch->num_items += count;
    *num_pieces = count;
    return pieces;
}

static void add_chunk(batch_t *batch, faro_part_t *whole, bool may_split)
{
    const faro_sealed_t *chunk = &whole->chunk;
    const size_t at = batch->num_chunks++;
    batch->chunks[at].stored = FARO_CONTAINER_OF(whole, faro_stored_t, whole);
    batch->chunks[at].num_pieces = 0;
    batch->chunks[at].pieces =
        may_split ? add_pieces(batch, whole, &batch->chunks[at].num_pieces) : NULL;
    if (batch->chunks[at].pieces == NULL) {
        batch->items[batch->num_items++] = (faro_disk_item_t){
            .head = chunk->body->data, .head_size = faro_chunk_body_size(&chunk->header)};
    }
    if (chunk->annex != NULL) {
        batch->items[batch->num_items++] =
            (faro_disk_item_t){.head = chunk->annex->data, .head_size = chunk->header.annex_size};
    }
}

/* Returns the first extent that is not this chunk's. */
static const faro_extent_t *settle(faro_stored_t *stored, faro_part_t *pieces, uint32_t num_pieces,
                                   const faro_extent_t *extent)
{
    if (pieces != NULL) {
        stored->parts = pieces;
        stored->num_parts = num_pieces;
        stored->unread_parts = num_pieces;
    }
    for (uint32_t i = 0; i < stored->num_parts; i++) {
        stored->parts[i].body_extent = *extent++;
    }
    if (stored->whole.chunk.annex != NULL) {
        stored->whole.annex_extent = *extent++;
    }
    faro_list_remove(&stored->whole.link);
    faro_sealed_release(&stored->whole.chunk);
    return extent;
}

static faro_status_t flush(batch_t *batch)
{
    faro_store_t *store = batch->store;
    if (batch->num_items == 0) {
        return FARO_OK;
    }
    const faro_status_t status = FARO_TIMED(
        store->meter, FARO_TIMER_SPILL,
        faro_disk_write(store->ctx->services.disk, batch->items, batch->num_items, batch->extents));
    const faro_extent_t *extent = batch->extents;
    for (size_t i = 0; i < batch->num_chunks; i++) {
        if (status == FARO_OK) {
            extent = settle(batch->chunks[i].stored, batch->chunks[i].pieces,
                            batch->chunks[i].num_pieces, extent);
        } else {
            free(batch->chunks[i].pieces);
        }
    }
    if (status == FARO_OK) {
        batch->freed += batch->size;
        for (size_t i = 0; i < batch->num_items; i++) {
            faro_count(store->meter, FARO_COUNTER_SPILLED_BYTES,
                       batch->items[i].head_size + batch->items[i].tail_size);
        }
    }
    batch->size = 0;
    batch->num_chunks = 0;
    batch->num_items = 0;
    return status;
}

/* An annex on the device passes through host memory that nobody has made room for, so it is written
 * at once. */
static faro_status_t spill_part(batch_t *batch, faro_part_t *part, bool may_split)
{
    const faro_buffer_t *annex = part->chunk.annex;
    const bool is_on_device = annex != NULL && annex->kind == FARO_MEMORY_DEVICE;
    const size_t size = memory_of(&part->chunk);
    const faro_status_t status = annex != NULL ? faro_part_make_plain(batch->store, part) : FARO_OK;
    if (status != FARO_OK) {
        (void)flush(batch); /* the shuffle fails either way, but the batch must be settled */
        return status;
    }
    add_chunk(batch, part, may_split);
    batch->size += size;
    return is_on_device || batch->num_items + MOST_PIECES > FARO_DISK_MAX_ITEMS ||
                   batch->size >= LARGEST_WRITE
               ? flush(batch)
               : FARO_OK;
}

/* Takes the list's newest chunks, and writes them oldest first: that is how they will be read. */
static faro_status_t spill_list(batch_t *batch, faro_link_t *list, size_t amount, bool may_split)
{
    faro_link_t *link = list;
    for (size_t planned = batch->freed + batch->size; planned < amount && link->prev != list;) {
        link = link->prev;
        planned += may_spill(batch->store, part_at(link)) ? memory_of(&part_at(link)->chunk) : 0;
    }
    faro_status_t status = FARO_OK;
    for (faro_link_t *next; link != list && status == FARO_OK; link = next) {
        next = link->next;
        if (may_spill(batch->store, part_at(link))) {
            status = spill_part(batch, part_at(link), may_split);
        }
    }
    return status;
}

static size_t forget_read_back(faro_store_t *store, size_t amount)
{
    size_t freed = 0;
    FARO_LIST_FOR_EACH (link, &store->read_back) {
        faro_part_t *part = part_at(link);
        if (freed >= amount) {
            break;
        }
        if (part->readers == 0) {
            freed += memory_of(&part->chunk);
            faro_list_remove(link);
            faro_sealed_release(&part->chunk);
        }
    }
    return freed;
}

faro_status_t faro_store_spill(faro_store_t *store, size_t amount, size_t *freed)
{
    batch_t batch;
    batch.store = store;
    batch.freed = batch.size = batch.num_chunks = batch.num_items = 0;
    faro_status_t status = FARO_OK;

    pthread_mutex_lock(&store->lock);
    for (uint32_t i = store->num_shelves; i > 0 && status == FARO_OK; i--) {
        status = spill_list(&batch, &store->shelves[i - 1].unspilled, amount, true);
    }
    if (status == FARO_OK) {
        status = spill_list(&batch, &store->outgoing_unspilled, amount, false);
    }
    if (status == FARO_OK) {
        status = flush(&batch);
    }
    if (batch.freed < amount) {
        batch.freed += forget_read_back(store, amount - batch.freed);
    }
    if (status != FARO_OK && !store->is_closed) {
        store->on_failure(store->arg, status);
    }
    pthread_mutex_unlock(&store->lock);
    *freed = batch.freed;
    return status;
}

size_t faro_part_give_back(const faro_store_t *store, faro_part_t *part)
{
    faro_buffer_t *lent = part->chunk.body;
    faro_buffer_t *copy;
    if (!faro_buffer_is_recalled(lent) || part->readers > 0 ||
        faro_memory_allocate(store->ctx->services.buffers, FARO_MEMORY_HOST, lent->size,
                             FARO_NEED_NOW, &copy) != FARO_OK) {
        return 0;
    }
    memcpy(copy->data, lent->data, lent->size);
    part->chunk.body = copy;
    faro_buffer_release(lent);
    return copy->size;
}

bool faro_store_give_back(void *arg)
{
    faro_store_t *store = arg;
    size_t copied = 0;
    pthread_mutex_lock(&store->lock);
    for (uint32_t i = 0; i < store->num_shelves; i++) {
        FARO_LIST_FOR_EACH (link, &store->shelves[i].unspilled) {
            copied += copied < LARGEST_WRITE / 2 ? faro_part_give_back(store, part_at(link)) : 0;
        }
    }
    pthread_mutex_unlock(&store->lock);
    return copied > 0;
}

static faro_status_t read_extent(const faro_store_t *store, const faro_extent_t *extent,
                                 bool is_for_device, faro_buffer_t **buffer)
{
    faro_buffer_manager_t *buffers = store->ctx->services.buffers;
    const size_t size = extent->head_size + extent->tail_size;
    faro_buffer_t *self;
    faro_status_t status =
        is_for_device
            ? faro_memory_allocate_staging(buffers, size, FARO_NEED_TRANSIT, &self)
            : faro_memory_allocate(buffers, FARO_MEMORY_HOST, size, FARO_NEED_TRANSIT, &self);
    if (status != FARO_OK) {
        return status;
    }
    status = FARO_TIMED(store->meter, FARO_TIMER_READ_BACK, faro_disk_read(extent, self->data));
    if (status != FARO_OK) {
        faro_buffer_release(self);
        return status;
    }
    faro_count(store->meter, FARO_COUNTER_READ_BACK_BYTES, self->size);
    *buffer = self;
    return FARO_OK;
}

faro_status_t faro_part_read(const faro_store_t *store, const faro_part_t *part,
                             faro_sealed_t *chunk)
{
    *chunk = (faro_sealed_t){.header = part->chunk.header};
    faro_status_t status = read_extent(store, &part->body_extent, false, &chunk->body);
    if (status == FARO_OK && part->annex_extent.file != NULL) {
        status = read_extent(store, &part->annex_extent,
                             (chunk->header.flags & FARO_CHUNK_FROM_DEVICE) != 0, &chunk->annex);
    }
    if (status != FARO_OK) {
        faro_sealed_release(chunk);
    }
    return status;
}

void faro_part_prefetch(const faro_part_t *part)
{
    faro_disk_prefetch(&part->body_extent);
    faro_disk_prefetch(&part->annex_extent);
}

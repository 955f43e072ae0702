/* The reader's side of mpe/shm: taking blocks on loan, and giving them back. */
#include "shm.h"

/* Sending may wake a thread, so pages go back in batches: of this many bytes, or of as many as are
 * still in use. */
#define LARGEST_BATCH ((size_t)16 << 20)

/* Under the module's lock. */
static void give_back(shm_peer_t *peer, shm_pages_t pages)
{
    shm_arena_t *arena = &peer->incoming;
    faro_shm_arena_release(arena, pages);
    if (peer->module->base == NULL) {
        faro_shm_arena_close_if_unused(arena);
        return;
    }
    shm_bitmap_fill(arena->loans, pages, true);
    peer->pages_to_return += shm_count(pages);
    if (peer->pages_to_return >= shm_min(arena->used_pages, LARGEST_BATCH / arena->page_size)) {
        faro_mpe_schedule(peer->module->base);
    }
}

static void release_block(void *data, size_t size, void *arg)
{
    shm_peer_t *peer = arg;
    shm_pages_t pages;
    pthread_mutex_lock(&peer->module->lock);
    const size_t offset = (size_t)((char *)data - peer->incoming.segment.start);
    if (faro_shm_arena_locate(&peer->incoming, offset, size, &pages)) {
        give_back(peer, pages);
    }
    pthread_mutex_unlock(&peer->module->lock);
}

/* Under the module's lock. */
static faro_status_t borrow(shm_peer_t *peer, const shm_header_t *header, faro_buffer_t **block)
{
    shm_pages_t pages;
    if (peer == NULL ||
        !faro_shm_arena_locate(&peer->incoming, header->block.offset, header->block.size, &pages)) {
        return faro_fail(FARO_ERR_CORRUPT, "it lies outside the memory that the two ranks share");
    }
    shm_arena_t *arena = &peer->incoming;
    if (shm_bitmap_find(arena->used, arena->loans, pages, true) != pages.end) {
        return faro_fail(FARO_ERR_CORRUPT, "its memory is on loan already");
    }
    faro_shm_arena_use(arena, pages);
    const faro_status_t status =
        faro_buffer_view(peer->module->buffers, arena->segment.start + header->block.offset,
                         header->block.size, release_block, peer, block);
    if (status != FARO_OK) {
        give_back(peer, pages);
    }
    return status;
}

void faro_shm_on_lend(shm_module_t *module, const shm_header_t *header, const faro_am_t *message)
{
    faro_parcel_t parcel = {.envelope = header->block.envelope,
                            .chunk = {.struct_size = sizeof parcel.chunk,
                                      .peer = message->source,
                                      .path = FARO_PATH_IN_PLACE,
                                      .metadata = message->data,
                                      .metadata_size = message->data_size,
                                      .payload_size = header->block.size}};
    pthread_mutex_lock(&module->lock);
    const faro_status_t status =
        borrow(faro_shm_find_peer(module, message->source), header, &parcel.chunk.payload);
    pthread_mutex_unlock(&module->lock);
    if (status != FARO_OK) {
        faro_mpe_reject(module->base, &parcel, status);
        return;
    }
    faro_memory_trim(module->buffers);
    faro_mpe_deliver(module->base, &parcel, NULL);
    faro_buffer_release(parcel.chunk.payload);
}

/* Under the module's lock. */
static shm_header_t take_return(shm_peer_t *peer)
{
    shm_arena_t *arena = &peer->incoming;
    shm_header_t header = {.kind = SHM_RETURN};
    shm_pages_t rest = {0, arena->end_of_use};
    shm_pages_t run;
    while (header.count < SHM_RUNS_PER_RETURN && peer->pages_to_return > 0 &&
           shm_bitmap_next_run(arena->loans, arena->loans, true, &rest, &run)) {
        shm_bitmap_fill(arena->loans, run, false);
        peer->pages_to_return -= shm_count(run);
        header.runs[header.count++] = run;
    }
    return header;
}

void faro_shm_send_returns(void *arg)
{
    shm_module_t *module = arg;
    pthread_mutex_lock(&module->lock);
    for (shm_peer_t *peer = module->peers; peer != NULL; peer = peer->next) {
        while (peer->pages_to_return > 0) {
            const shm_header_t header = take_return(peer);
            pthread_mutex_unlock(&module->lock);
            /* If this fails, the pages stay lent; no data is at stake. */
            (void)faro_shm_post(module, peer->rank, &header, NULL);
            pthread_mutex_lock(&module->lock);
        }
    }
    pthread_mutex_unlock(&module->lock);
}

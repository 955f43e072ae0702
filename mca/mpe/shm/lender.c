/* The writer's side of mpe/shm: cutting blocks, and lending them. */
#include "shm.h"

#include <time.h>

/* A block is populated before other memory gives way to it, so it must be small beside what a rank
 * may take over its limit. */
#define LARGEST_BLOCK ((size_t)8 << 20)

enum { PAYLOAD_ALIGNMENT = 64 };

static int64_t now_ns(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now); /* fails only for an unknown clock */
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static size_t offset_of(const shm_arena_t *arena, const void *data)
{
    return (uintptr_t)data - (uintptr_t)arena->segment.start;
}

static void release_block(void *data, size_t size, void *arg)
{
    shm_peer_t *peer = arg;
    shm_arena_t *arena = &peer->outgoing;
    shm_pages_t pages;
    pthread_mutex_lock(&peer->module->lock);
    if (faro_shm_arena_locate(arena, offset_of(arena, data), size, &pages)) {
        faro_shm_arena_release(arena, pages);
    }
    if (peer->is_lost || peer->module->base == NULL) {
        faro_shm_arena_close_if_unused(arena);
    }
    pthread_mutex_unlock(&peer->module->lock);
}

/* Where memory is short, new slabs would only be trimmed again. */
static bool may_grow(const shm_peer_t *peer, size_t size)
{
    const shm_module_t *module = peer->module;
    const size_t margin = faro_memory_limit(module->buffers, FARO_MEMORY_HOST) / 4;
    return faro_memory_has_room(module->buffers, size + margin) &&
           (module->threshold == 0 ||
            faro_shm_pace_allows_growth(&module->pace, peer->outgoing.gets_huge_pages));
}

/* Under the module's lock. */
static bool find_pages(shm_peer_t *peer, size_t size, shm_pages_t *pages)
{
    shm_module_t *module = peer->module;
    if (peer->usable_slabs == 0 || !faro_memory_has_room(module->buffers, size) ||
        !faro_shm_arena_find_free(&peer->outgoing, size, peer->usable_slabs, pages)) {
        return false;
    }
    const size_t growth = faro_shm_arena_unpopulated(&peer->outgoing, *pages);
    if (growth == 0) {
        return true;
    }
    if (!may_grow(peer, growth)) {
        return false;
    }
    module->pace.grown += growth;
    if (faro_shm_arena_populate(&peer->outgoing, *pages) != FARO_OK) {
        faro_shm_log_fallback(module, peer->rank, -1, faro_error_message());
        peer->usable_slabs = 0;
        return false;
    }
    return true;
}

faro_status_t faro_shm_allocate(void *arg, int rank, size_t size, faro_buffer_t **block)
{
    shm_module_t *module = arg;
    if (size == 0 || size > LARGEST_BLOCK || !faro_host_is_local(module->hosts, rank)) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    pthread_mutex_lock(&module->lock);
    faro_shm_pace_add_block(&module->pace, size, now_ns());
    const size_t grown = module->pace.grown;
    shm_peer_t *peer = faro_shm_find_peer(module, rank);
    shm_pages_t pages;
    if (peer == NULL || !find_pages(peer, size, &pages)) {
        pthread_mutex_unlock(&module->lock);
        return FARO_ERR_NOT_SUPPORTED;
    }
    char *data = peer->outgoing.segment.start + pages.first * peer->outgoing.page_size;
    const faro_status_t status =
        faro_buffer_view(module->buffers, data, size, release_block, peer, block);
    if (status == FARO_OK) {
        faro_shm_arena_use(&peer->outgoing, pages);
    }
    const bool has_grown = module->pace.grown > grown;
    pthread_mutex_unlock(&module->lock);
    if (has_grown) {
        faro_memory_trim(module->buffers);
    }
    return status;
}

static void on_lent(comm_engine_t *engine, faro_status_t status, void *op)
{
    (void)engine;
    faro_mpe_complete(op, status);
}

/* Under the module's lock. False unless the payload lies in the peer's arena, and is not on loan.
 */
static bool begin_loan(shm_peer_t *peer, const faro_chunk_t *chunk, size_t *offset,
                       shm_pages_t *pages)
{
    shm_arena_t *arena = &peer->outgoing;
    *offset = offset_of(arena, faro_buffer_data(chunk->payload));
    if (peer->usable_slabs == 0 || *offset % PAYLOAD_ALIGNMENT != 0 ||
        !faro_shm_arena_locate(arena, *offset, chunk->payload_size, pages) ||
        shm_bitmap_find(arena->loans, arena->loans, *pages, true) != pages->end) {
        return false;
    }
    shm_bitmap_fill(arena->loans, *pages, true);
    return true;
}

faro_status_t faro_shm_send(void *arg, faro_parcel_t *parcel, faro_mpe_op_t *op)
{
    shm_module_t *module = arg;
    faro_chunk_t *chunk = &parcel->chunk;
    size_t offset = 0;
    shm_pages_t pages;

    pthread_mutex_lock(&module->lock);
    shm_peer_t *peer = chunk->payload_size > 0 ? faro_shm_need_peer(module, chunk->peer) : NULL;
    if (peer != NULL) {
        peer->sent += chunk->payload_size;
    }
    const bool is_due = peer != NULL && !peer->is_invited && peer->sent >= module->threshold;
    const bool is_lent = peer != NULL && begin_loan(peer, chunk, &offset, &pages);
    pthread_mutex_unlock(&module->lock);
    if (is_due) {
        faro_shm_invite(peer);
    }
    if (!is_lent) {
        return FARO_ERR_NOT_SUPPORTED;
    }

    const shm_header_t header = {.kind = SHM_LEND,
                                 .block = {parcel->envelope, offset, chunk->payload_size}};
    chunk->path = FARO_PATH_IN_PLACE;
    const faro_status_t status = faro_mpe_post(module->base, chunk->peer, &header, sizeof header,
                                               chunk->metadata, chunk->metadata_size, on_lent, op);
    if (status != FARO_OK) {
        pthread_mutex_lock(&module->lock);
        faro_shm_arena_end_loan(&peer->outgoing, pages);
        pthread_mutex_unlock(&module->lock);
    }
    return status;
}

static bool is_on_loan(const shm_arena_t *arena, shm_pages_t pages)
{
    return pages.first < pages.end && pages.end <= arena->end_of_use &&
           shm_bitmap_find(arena->loans, arena->loans, pages, false) == pages.end;
}

void faro_shm_on_return(shm_module_t *module, const shm_header_t *header, int rank)
{
    pthread_mutex_lock(&module->lock);
    shm_peer_t *peer = faro_shm_find_peer(module, rank);
    for (size_t i = 0; peer != NULL && i < shm_min(header->count, SHM_RUNS_PER_RETURN); i++) {
        if (is_on_loan(&peer->outgoing, header->runs[i])) {
            faro_shm_arena_end_loan(&peer->outgoing, header->runs[i]);
        }
    }
    pthread_mutex_unlock(&module->lock);
    faro_memory_trim(module->buffers);
}

/* A lost peer returns nothing, but may be alive and reading. What it has stays on loan, and lasts
 * for as long as it maps the arena. */
void faro_shm_peer_lost(void *arg, int rank)
{
    shm_module_t *module = arg;
    pthread_mutex_lock(&module->lock);
    shm_peer_t *peer = faro_shm_find_peer(module, rank);
    if (peer != NULL) {
        peer->is_lost = peer->is_invited = true;
        peer->usable_slabs = 0;
        faro_shm_arena_close_if_unused(&peer->outgoing);
    }
    pthread_mutex_unlock(&module->lock);
}

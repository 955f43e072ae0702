/* Moving the annexes of stored chunks between the device and the host. */
#include "shuffler/device/device.h"

#include "mca/mpe/base/base.h"

/* How many of a peer's chunks are copied to the host while earlier ones travel. */
enum { STAGE_AHEAD = 4 };

/* Under the lock: the next chunk whose annex is to leave the device, or NULL. */
typedef faro_stored_t *(*choose_fn)(faro_store_t *store, int peer);

static faro_status_t swap_annex(const faro_store_t *store, faro_sealed_t *chunk,
                                faro_buffer_t *copy, faro_own_stream_t stream)
{
    faro_accelerator_t *accelerator = store->ctx->services.accelerator;
    const faro_status_t status =
        faro_accelerator_copy_buffer(accelerator, faro_accelerator_stream(accelerator, stream),
                                     copy, chunk->annex, chunk->header.annex_size);
    if (status == FARO_OK) {
        faro_count_crossing(store->meter, copy->kind, chunk->header.annex_size);
        faro_buffer_release(chunk->annex);
        chunk->annex = faro_buffer_retain(copy);
    }
    return status;
}

/* Under the lock. */
static faro_status_t download(const faro_store_t *store, faro_stored_t *stored, faro_buffer_t *copy,
                              faro_own_stream_t stream)
{
    const faro_status_t status = swap_annex(store, &stored->whole.chunk, copy, stream);
    if (status == FARO_OK) {
        faro_list_remove(&stored->on_device);
    }
    return status;
}

/* Starts the copy of one annex, and adds the memory that it will free. FARO_END if none is chosen.
 * Room is made with no lock held, so the choice is made again afterwards. `copy` may be NULL. */
static faro_status_t download_chosen(faro_store_t *store, choose_fn choose, int peer,
                                     faro_own_stream_t stream, size_t *freed, faro_buffer_t **copy)
{
    faro_buffer_t *room = NULL;
    faro_status_t status = FARO_OK;
    pthread_mutex_lock(&store->lock);
    faro_stored_t *stored = choose(store, peer);
    while (status == FARO_OK && stored != NULL &&
           (room == NULL || room->size != stored->whole.chunk.header.annex_size)) {
        const size_t size = stored->whole.chunk.header.annex_size;
        pthread_mutex_unlock(&store->lock);
        faro_buffer_release(room);
        room = NULL;
        status = faro_memory_allocate_staging(store->ctx->services.buffers, size, FARO_NEED_TRANSIT,
                                              &room);
        pthread_mutex_lock(&store->lock);
        stored = choose(store, peer);
    }
    if (status == FARO_OK && stored != NULL) {
        const size_t capacity = stored->whole.chunk.annex->capacity;
        status = download(store, stored, room, stream);
        *freed += status == FARO_OK ? capacity : 0;
    } else if (status == FARO_OK) {
        status = FARO_END;
    }
    pthread_mutex_unlock(&store->lock);

    if (status == FARO_OK && copy != NULL) {
        faro_buffer_release(*copy);
        *copy = faro_buffer_retain(room);
    }
    faro_buffer_release(room);
    return status;
}

/* Spilling. */

/* The oldest is the least likely to be waiting for the program's stream. */
static faro_stored_t *oldest_unread(faro_store_t *store, int peer)
{
    (void)peer;
    FARO_LIST_FOR_EACH (link, &store->on_device) {
        faro_stored_t *stored = FARO_CONTAINER_OF(link, faro_stored_t, on_device);
        if (stored->whole.readers == 0) {
            return stored;
        }
    }
    return NULL;
}

faro_status_t faro_store_spill_device(faro_store_t *store, size_t amount, size_t *freed)
{
    faro_buffer_t *last = NULL;
    faro_status_t status = FARO_OK;
    *freed = 0;
    while (status == FARO_OK && *freed < amount) {
        status = download_chosen(store, oldest_unread, -1, FARO_STREAM_PATIENT, freed, &last);
    }
    if (last != NULL) {
        const faro_status_t copied = faro_accelerator_await(store->ctx->services.accelerator, last);
        status = status >= 0 ? copied : status;
        faro_buffer_release(last);
    }
    return status == FARO_END ? FARO_OK : status;
}

/* An annex on the device would go to disk only for the sake of its body. The bodies that this
 * passes over take a quarter of the host's limit at most, however full the device is. */
bool faro_part_is_worth_spilling(const faro_store_t *store, const faro_part_t *part)
{
    const faro_sealed_t *chunk = &part->chunk;
    if (chunk->annex == NULL || chunk->annex->kind != FARO_MEMORY_DEVICE) {
        return true;
    }
    const faro_buffer_manager_t *buffers = store->ctx->services.buffers;
    const double host_share = (double)faro_max(chunk->body->capacity, chunk->body->size) /
                              (double)faro_memory_limit(buffers, FARO_MEMORY_HOST);
    const double device_share =
        (double)chunk->annex->capacity / (double)faro_memory_limit(buffers, FARO_MEMORY_DEVICE);
    return 4 * host_share > device_share;
}

faro_status_t faro_part_make_plain(faro_store_t *store, faro_part_t *part)
{
    faro_sealed_t *chunk = &part->chunk;
    faro_status_t status = FARO_OK;
    if (chunk->annex->kind == FARO_MEMORY_DEVICE) {
        faro_buffer_t *copy = NULL;
        status = faro_memory_allocate_staging(store->ctx->services.buffers,
                                              chunk->header.annex_size, FARO_NEED_NOW, &copy);
        if (status == FARO_OK) {
            status = download(store, FARO_CONTAINER_OF(part, faro_stored_t, whole), copy,
                              FARO_STREAM_PATIENT);
        }
        faro_buffer_release(copy);
    }
    return status == FARO_OK
               ? faro_accelerator_await(store->ctx->services.accelerator, chunk->annex)
               : status;
}

/* Sending and receiving. */

/* Only the first may push others out of the host's memory. */
static faro_stored_t *next_to_stage(faro_store_t *store, int peer)
{
    size_t place = 0;
    FARO_LIST_FOR_EACH (link, &store->outboxes[peer].chunks) {
        faro_stored_t *stored = FARO_CONTAINER_OF(link, faro_stored_t, in_outbox);
        const faro_sealed_t *chunk = &stored->whole.chunk;
        if (chunk->annex != NULL && chunk->annex->kind == FARO_MEMORY_DEVICE &&
            chunk->annex->ready == NULL &&
            (place == 0 ||
             faro_memory_has_room(store->ctx->services.buffers, chunk->header.annex_size))) {
            return stored;
        }
        if (++place == STAGE_AHEAD) {
            break;
        }
    }
    return NULL;
}

/* Checksums are made by the host, and a program's own exchange may read what it carries. */
static bool sends_from_device(const faro_shuffler_t *shuffler)
{
    const faro_context_t *ctx = shuffler->ctx;
    return shuffler->exchange == ctx->exchange && !ctx->config.checksum &&
           faro_mpe_carries_device_memory(ctx->exchange);
}

faro_status_t faro_device_check_annex(faro_shuffler_t *shuffler, const faro_buffer_t *annex)
{
    /* Set before the look, so that an event which fires just after it is not missed. */
    shuffler->awaits_event = true;
    const bool can_leave =
        faro_buffer_is_plain(annex) || (annex->ready == NULL && sends_from_device(shuffler));
    const faro_status_t status = faro_accelerator_check(shuffler->ctx->services.accelerator);
    return status == FARO_OK && !can_leave ? FARO_ERR_AGAIN : status;
}

faro_status_t faro_device_prepare_outgoing(faro_shuffler_t *shuffler, int peer)
{
    faro_store_t *store = shuffler->store;
    size_t freed = 0;
    /* Before the look at what can be staged, for the same reason. */
    shuffler->awaits_event = true;
    faro_status_t status = sends_from_device(shuffler) ? FARO_END : FARO_OK;
    while (status == FARO_OK) {
        status = download_chosen(store, next_to_stage, peer, FARO_STREAM_PROMPT, &freed, NULL);
    }
    if (status != FARO_END) {
        return status;
    }
    pthread_mutex_lock(&store->lock);
    const faro_stored_t *first =
        FARO_CONTAINER_OF(store->outboxes[peer].chunks.next, faro_stored_t, in_outbox);
    status = faro_device_check_annex(shuffler, first->whole.chunk.annex);
    pthread_mutex_unlock(&store->lock);
    return status;
}

faro_status_t faro_device_upload(const faro_store_t *store, faro_sealed_t *chunk)
{
    const faro_context_t *ctx = store->ctx;
    faro_buffer_manager_t *buffers = ctx->services.buffers;
    const size_t size = chunk->header.annex_size;
    /* What writers would soon push out again is better left for the reader to fetch. */
    const size_t spare = faro_memory_limit(buffers, FARO_MEMORY_DEVICE) / 2;
    faro_buffer_t *copy;
    if (chunk->annex == NULL || chunk->annex->kind == FARO_MEMORY_DEVICE ||
        !faro_accelerator_is_started(ctx->services.accelerator) ||
        !faro_memory_has_room_in(buffers, FARO_MEMORY_DEVICE, size + spare) ||
        faro_memory_allocate(buffers, FARO_MEMORY_DEVICE, size, FARO_NEED_NOW, &copy) != FARO_OK) {
        return FARO_OK;
    }
    const faro_status_t status = swap_annex(store, chunk, copy, FARO_STREAM_INCOMING);
    faro_buffer_release(copy);
    return status;
}

/* Putting chunks into the store, and taking outgoing ones out. */
#include "shuffler/store/store.h"

#include "opal/memory/memory.h"
#include "shuffler/device/device.h"

#include <stdlib.h>

static faro_stored_t *stored_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_stored_t, in_outbox);
}

static size_t spill_for_manager(faro_memory_kind_t kind, size_t amount, void *arg)
{
    faro_store_t *store = arg;
    size_t freed = 0;
    const faro_status_t status = kind == FARO_MEMORY_DEVICE
                                     ? faro_store_spill_device(store, amount, &freed)
                                     : faro_store_spill(store, amount, &freed);
    if (status != FARO_OK) {
        faro_memory_spill_failed(store->ctx->services.buffers, status);
    }
    return freed;
}

static void free_store(faro_store_t *store)
{
    free(store->outboxes);
    free(store->shelves);
    free(store->tallies);
    faro_meter_destroy(store->meter);
    free(store);
}

faro_status_t faro_store_create(faro_context_t *ctx, const faro_routes_t *routes,
                                void (*on_failure)(void *arg, faro_status_t status), void *arg,
                                faro_store_t **store)
{
    faro_store_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("a shuffler's store");
    }
    *self = (faro_store_t){
        .ctx = ctx,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .references = 1,
        .on_failure = on_failure,
        .arg = arg,
        .outboxes = calloc((size_t)ctx->size, sizeof self->outboxes[0]),
        .shelves = calloc(faro_max(routes->num_local_lanes, 1), sizeof self->shelves[0]),
        .num_shelves = routes->num_local_lanes,
        .tallies = calloc(faro_max(routes->num_local, 1), sizeof self->tallies[0])};
    if (self->outboxes == NULL || self->shelves == NULL || self->tallies == NULL) {
        free_store(self);
        return faro_fail_no_memory("a shuffler's store");
    }
    faro_list_init(&self->waiting);
    faro_list_init(&self->outgoing_unspilled);
    faro_list_init(&self->on_device);
    faro_list_init(&self->read_back);
    for (int rank = 0; rank < ctx->size; rank++) {
        faro_list_init(&self->outboxes[rank].chunks);
    }
    for (uint32_t i = 0; i < self->num_shelves; i++) {
        faro_list_init(&self->shelves[i].unspilled);
    }

    const faro_status_t status = faro_memory_add_holder(ctx->services.buffers, spill_for_manager,
                                                        faro_store_give_back, self);
    if (status != FARO_OK) {
        free_store(self);
        return status;
    }
    *store = self;
    return FARO_OK;
}

void faro_part_drop(faro_part_t *part)
{
    faro_list_remove(&part->link);
    faro_sealed_release(&part->chunk);
    faro_disk_free(&part->body_extent);
    faro_disk_free(&part->annex_extent);
}

void faro_stored_destroy(faro_stored_t *stored)
{
    if (stored == NULL) {
        return;
    }
    for (uint32_t i = 0; i < stored->num_parts; i++) {
        faro_part_drop(&stored->parts[i]);
    }
    faro_list_remove(&stored->on_device);
    if (stored->parts != &stored->whole) {
        free(stored->parts);
    }
    free(stored);
}

void faro_shelf_clear(faro_shelf_t *shelf)
{
    for (size_t i = 0; i < shelf->count; i++) {
        faro_stored_destroy(shelf->chunks[i]);
    }
    free(shelf->chunks);
    shelf->chunks = NULL;
    shelf->count = 0;
    shelf->capacity = 0;
}

void faro_store_close(faro_store_t *store)
{
    pthread_mutex_lock(&store->lock);
    store->is_closed = true;
    for (int rank = 0; rank < store->ctx->size; rank++) {
        faro_link_t *chunks = &store->outboxes[rank].chunks;
        for (faro_link_t *link; (link = faro_list_pop_front(chunks)) != NULL;) {
            faro_stored_destroy(stored_at(link));
        }
    }
    for (uint32_t i = 0; i < store->num_shelves; i++) {
        if (store->shelves[i].readers == 0) {
            faro_shelf_clear(&store->shelves[i]);
        }
    }
    pthread_mutex_unlock(&store->lock);
}

void faro_store_release(faro_store_t *store)
{
    pthread_mutex_lock(&store->lock);
    const bool is_last = --store->references == 0;
    pthread_mutex_unlock(&store->lock);
    if (is_last) {
        /* It was registered when the store was made. */
        (void)faro_memory_remove_spill_function(store->ctx->services.buffers, spill_for_manager,
                                                store);
        free_store(store);
    }
}

static void list_outbox(faro_store_t *store, faro_outbox_t *outbox)
{
    outbox->is_listed = true;
    faro_list_push_back(&store->waiting, &outbox->link);
    store->num_waiting++;
}

static void add_to_outbox(faro_store_t *store, faro_outbox_t *outbox, faro_stored_t *stored)
{
    faro_list_push_back(&outbox->chunks, &stored->in_outbox);
    faro_list_push_back(&store->outgoing_unspilled, &stored->whole.link);
    if (!outbox->is_listed) {
        list_outbox(store, outbox);
    }
}

static faro_status_t add_to_shelf(faro_store_t *store, const faro_routes_t *routes,
                                  faro_shelf_t *shelf, faro_stored_t *stored)
{
    if (shelf->count == shelf->capacity) {
        const size_t capacity = faro_max(2 * shelf->capacity, 8);
        faro_stored_t **chunks = realloc(shelf->chunks, capacity * sizeof chunks[0]);
        if (chunks == NULL) {
            return faro_fail_no_memory("the inbox");
        }
        shelf->chunks = chunks;
        shelf->capacity = capacity;
    }
    shelf->chunks[shelf->count++] = stored;
    faro_list_push_back(&shelf->unspilled, &stored->whole.link);
    faro_part_give_back(store, &stored->whole);

    const faro_sealed_t *chunk = &stored->whole.chunk;
    for (uint32_t number = 0; number < chunk->header.num_runs; number++) {
        const faro_run_t run = faro_chunk_run(&chunk->header, chunk->body->data, number);
        faro_tally_t *tally = &store->tallies[routes->of[run.partition].index];
        shelf->unread += tally->messages == 0 && run.messages > 0;
        tally->messages += run.messages;
        tally->bytes = (tally->bytes + run.bytes) & INT64_MAX;
    }
    if (faro_chunk_source(&chunk->header) == store->ctx->rank) {
        faro_store_count(store, FARO_SENT, store->ctx->rank, FARO_PATH_LOCAL, &chunk->header);
        faro_store_count(store, FARO_RECEIVED, store->ctx->rank, FARO_PATH_LOCAL, &chunk->header);
    }
    return FARO_OK;
}

faro_status_t faro_store_add(faro_store_t *store, const faro_routes_t *routes, faro_sealed_t *chunk)
{
    faro_stored_t *stored = malloc(sizeof *stored);
    if (stored == NULL) {
        faro_sealed_release(chunk);
        return faro_fail_no_memory("a stored chunk");
    }
    *stored = (faro_stored_t){.parts = &stored->whole,
                              .num_parts = 1,
                              .unread_parts = 1,
                              .whole = {.chunk = *chunk, .unread_runs = chunk->header.num_runs}};
    faro_list_init(&stored->whole.link);
    faro_list_init(&stored->on_device);
    const uint32_t lane = routes->of[chunk->header.first].lane;
    const int owner = routes->lanes[lane].owner;
    faro_status_t status = FARO_OK;

    pthread_mutex_lock(&store->lock);
    if (store->is_closed) {
        status = faro_fail(FARO_ERR_CANCELLED, "the shuffle is over");
    } else if (owner == store->ctx->rank) {
        status =
            add_to_shelf(store, routes, &store->shelves[lane - routes->first_local_lane], stored);
    } else {
        add_to_outbox(store, &store->outboxes[owner], stored);
    }
    if (status == FARO_OK && chunk->annex != NULL && chunk->annex->kind == FARO_MEMORY_DEVICE) {
        faro_list_push_back(&store->on_device, &stored->on_device);
    }
    pthread_mutex_unlock(&store->lock);
    if (status != FARO_OK) {
        faro_stored_destroy(stored);
    }
    return status;
}

/* By source rank, then writer, then age. */
static int compare_chunks(const void *a, const void *b)
{
    const faro_chunk_header_t *left = &(*(faro_stored_t *const *)a)->whole.chunk.header;
    const faro_chunk_header_t *right = &(*(faro_stored_t *const *)b)->whole.chunk.header;
    return faro_chunk_source(left) == faro_chunk_source(right) && left->writer != right->writer
               ? faro_compare(left->writer, right->writer)
               : faro_compare(left->id, right->id);
}

faro_status_t faro_store_sort(faro_store_t *store)
{
    faro_status_t status = FARO_OK;
    pthread_mutex_lock(&store->lock);
    for (faro_shelf_t *shelf = store->shelves; shelf < store->shelves + store->num_shelves;
         shelf++) {
        if (shelf->count > 1) {
            qsort(shelf->chunks, shelf->count, sizeof shelf->chunks[0], compare_chunks);
        }
        for (size_t i = 1; i < shelf->count; i++) {
            if (compare_chunks(&shelf->chunks[i - 1], &shelf->chunks[i]) == 0) {
                status = faro_fail(FARO_ERR_CORRUPT, "a chunk from rank %d arrived twice",
                                   faro_chunk_source(&shelf->chunks[i]->whole.chunk.header));
            }
        }
    }
    pthread_mutex_unlock(&store->lock);
    return status;
}

size_t faro_store_num_waiting(faro_store_t *store)
{
    pthread_mutex_lock(&store->lock);
    const size_t count = store->num_waiting;
    pthread_mutex_unlock(&store->lock);
    return count;
}

int faro_store_take_peer(faro_store_t *store)
{
    pthread_mutex_lock(&store->lock);
    faro_link_t *link = faro_list_pop_front(&store->waiting);
    store->num_waiting -= link != NULL;
    pthread_mutex_unlock(&store->lock);
    return link != NULL ? (int)(FARO_CONTAINER_OF(link, faro_outbox_t, link) - store->outboxes)
                        : -1;
}

void faro_store_return_peer(faro_store_t *store, int peer)
{
    faro_outbox_t *outbox = &store->outboxes[peer];
    pthread_mutex_lock(&store->lock);
    outbox->is_listed = false;
    if (!faro_list_is_empty(&outbox->chunks)) {
        list_outbox(store, outbox);
    }
    pthread_mutex_unlock(&store->lock);
}

bool faro_store_peek_outgoing(faro_store_t *store, int peer, faro_chunk_header_t *header)
{
    const faro_link_t *chunks = &store->outboxes[peer].chunks;
    pthread_mutex_lock(&store->lock);
    const bool found = !faro_list_is_empty(chunks);
    if (found) {
        *header = stored_at(chunks->next)->whole.chunk.header;
    }
    pthread_mutex_unlock(&store->lock);
    return found;
}

faro_status_t faro_store_take_outgoing(faro_store_t *store, int peer, faro_sealed_t *chunk)
{
    pthread_mutex_lock(&store->lock);
    faro_stored_t *stored = stored_at(faro_list_pop_front(&store->outboxes[peer].chunks));
    faro_list_remove(&stored->whole.link);
    faro_list_remove(&stored->on_device);
    pthread_mutex_unlock(&store->lock);

    faro_status_t status = FARO_OK;
    if (stored->whole.chunk.body != NULL) {
        *chunk = stored->whole.chunk;
        stored->whole.chunk = (faro_sealed_t){0};
    } else {
        status = faro_part_read(store, &stored->whole, chunk);
    }
    faro_stored_destroy(stored);
    return status;
}

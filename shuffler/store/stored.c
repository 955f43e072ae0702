/* One chunk in a box: what it costs in memory, and how it goes to disk whole. */
#include "shuffler/store/stored.h"

#include <stdlib.h>

/* A log starts small and grows, so that a box with little in it holds little memory. */
#define SMALLEST_LOG ((size_t)512)
#define LARGEST_LOG (256 * FARO_KIB)
/* The two records, and what the allocator adds to them. */
#define RECORDS_SIZE (sizeof(faro_stored_t) + sizeof(faro_buffer_t) + 96)

static bool is_on_device(const faro_buffer_t *buffer)
{
    return buffer != NULL && buffer->kind == FARO_MEMORY_DEVICE;
}

static size_t host_memory_of(const faro_buffer_t *buffer)
{
    /* A view has no capacity of its own. */
    return buffer == NULL || is_on_device(buffer) ? 0 : faro_max(buffer->capacity, buffer->size);
}

static void update_cost(faro_box_t *box, faro_stored_t *stored)
{
    const size_t cost = host_memory_of(stored->chunk.body) +
                        host_memory_of(stored->chunk.external) + stored->bookkeeping;
    atomic_fetch_add(&box->resident, cost - stored->cost);
    stored->cost = cost;
}

void faro_stored_set_bookkeeping(faro_box_t *box, faro_stored_t *stored, size_t size)
{
    size += RECORDS_SIZE;
    if (size > stored->bookkeeping) {
        faro_memory_charge(box->store->buffers, size - stored->bookkeeping);
    } else {
        faro_memory_refund(box->store->buffers, stored->bookkeeping - size);
    }
    stored->bookkeeping = size;
    update_cost(box, stored);
}

faro_status_t faro_stored_create(faro_box_t *box, faro_sealed_t *chunk, faro_stored_t **stored)
{
    faro_stored_t *self = malloc(sizeof *self);
    if (self == NULL) {
        faro_sealed_release(chunk);
        return faro_fail_no_memory("a stored chunk");
    }
    *self = (faro_stored_t){.chunk = *chunk};
    faro_list_init(&self->link);
    faro_list_init(&self->on_device);
    if (is_on_device(chunk->external)) {
        faro_list_push_back(&box->on_device, &self->on_device);
    }
    faro_stored_set_bookkeeping(box, self, 0);
    *stored = self;
    return FARO_OK;
}

faro_status_t faro_stored_create_log(faro_box_t *box, const faro_records_t *records, size_t former,
                                     bool is_broadcast, faro_stored_t **stored)
{
    const faro_services_t *services = faro_store_services(box->store);
    const size_t largest = faro_min(LARGEST_LOG, services->least_memory_limit / 32);
    size_t wanted = 4 * former;
    for (uint32_t i = 0; i < records->count && wanted < largest; i++) {
        wanted += records->entries[i].bytes + 4 * FARO_RECORD_WORD;
    }
    wanted = faro_power_of_two_below(faro_min(2 * faro_max(wanted, SMALLEST_LOG / 2), largest));
    faro_sealed_t log = {
        .header = {.source = (uint32_t)services->rank,
                   .flags = FARO_CHUNK_LOG | (is_broadcast ? FARO_CHUNK_BROADCAST : 0)}};
    const faro_status_t status = faro_memory_allocate(
        box->store->buffers, FARO_MEMORY_HOST, faro_max(wanted, faro_log_least_size(records)),
        FARO_NEED_NOW, &log.body);
    return status == FARO_OK ? faro_stored_create(box, &log, stored) : status;
}

void faro_stored_destroy(faro_box_t *box, faro_stored_t *stored)
{
    faro_list_remove(&stored->link);
    faro_list_remove(&stored->on_device);
    faro_sealed_release(&stored->chunk);
    faro_memory_refund(box->store->buffers, stored->bookkeeping);
    atomic_fetch_sub(&box->resident, stored->cost);
    free(stored);
}

void faro_stored_replace_external(faro_box_t *box, faro_stored_t *stored, faro_buffer_t *payload)
{
    faro_list_remove(&stored->on_device);
    faro_buffer_release(stored->chunk.external);
    stored->chunk.external = payload;
    update_cost(box, stored);
}

size_t faro_stored_give_back(faro_box_t *box, faro_stored_t *stored)
{
    faro_buffer_t *lent = stored->chunk.body;
    faro_buffer_t *copy;
    if (!faro_buffer_is_recalled(lent) ||
        faro_memory_allocate(box->store->buffers, FARO_MEMORY_HOST, lent->size, FARO_NEED_NOW,
                             &copy) != FARO_OK) {
        return 0;
    }
    memcpy(copy->data, lent->data, lent->size);
    stored->chunk.body = copy;
    faro_buffer_release(lent);
    update_cost(box, stored);
    return copy->size;
}

static faro_stored_t *stored_on_device(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_stored_t, on_device);
}

faro_buffer_t *faro_box_oldest_on_device(faro_box_t *box, size_t *size)
{
    faro_buffer_t *payload = NULL;
    pthread_mutex_lock(&box->lock);
    if (!faro_list_is_empty(&box->on_device)) {
        const faro_sealed_t *chunk = &stored_on_device(box->on_device.next)->chunk;
        payload = faro_buffer_retain(chunk->external);
        *size = chunk->header.external_size;
    }
    pthread_mutex_unlock(&box->lock);
    return payload;
}

bool faro_box_replace_on_device(faro_box_t *box, const faro_buffer_t *payload, faro_buffer_t *copy)
{
    bool is_found = false;
    pthread_mutex_lock(&box->lock);
    FARO_LIST_FOR_EACH (link, &box->on_device) {
        is_found = stored_on_device(link)->chunk.external == payload;
        if (is_found) {
            faro_stored_replace_external(box, stored_on_device(link), faro_buffer_retain(copy));
            break;
        }
    }
    pthread_mutex_unlock(&box->lock);
    return is_found;
}

static faro_status_t append(faro_box_t *box, const void *data, size_t size, faro_extent_t *extent)
{
    const faro_status_t status = faro_disk_append(&box->area, data, size, extent);
    faro_count(box->store->meter, FARO_COUNTER_SPILLED_BYTES, status == FARO_OK ? size : 0);
    return status;
}

static faro_status_t write_external(faro_box_t *box, const faro_sealed_t *chunk,
                                    faro_extent_t *extent)
{
    const size_t size = chunk->header.external_size;
    faro_buffer_t *plain;
    faro_status_t status =
        box->store->spiller->device.make_plain(box->store, chunk->external, size, &plain);
    if (status == FARO_OK) {
        status = append(box, plain->data, size, extent);
        faro_buffer_release(plain);
    }
    return status;
}

faro_status_t faro_stored_write(faro_box_t *box, const faro_sealed_t *chunk,
                                faro_spilled_chunk_t *spilled)
{
    *spilled = (faro_spilled_chunk_t){.header = chunk->header};
    faro_status_t status =
        append(box, chunk->body->data, faro_chunk_body_size(&chunk->header), &spilled->body);
    if (status == FARO_OK && chunk->header.external_size > 0) {
        status = write_external(box, chunk, &spilled->external);
    }
    if (status != FARO_OK) {
        faro_stored_free(box->store, spilled);
    }
    return status;
}

/* Releases the buffer if it cannot be filled. */
static faro_status_t read_into(const faro_store_t *store, faro_extent_t extent,
                               faro_buffer_t *memory, faro_buffer_t **buffer)
{
    const faro_status_t status = FARO_TIMED(store->meter, FARO_TIMER_READ_BACK,
                                            faro_disk_read(store->disk, extent, memory->data));
    if (status != FARO_OK) {
        faro_buffer_release(memory);
        return status;
    }
    faro_count(store->meter, FARO_COUNTER_READ_BACK_BYTES, extent.size);
    *buffer = memory;
    return FARO_OK;
}

faro_status_t faro_stored_read_extent(const faro_store_t *store, faro_extent_t extent,
                                      size_t capacity, faro_need_t need, faro_buffer_t **buffer)
{
    faro_buffer_t *memory;
    const faro_status_t status = faro_memory_allocate(
        store->buffers, FARO_MEMORY_HOST, faro_max(capacity, extent.size), need, &memory);
    return status == FARO_OK ? read_into(store, extent, memory, buffer) : status;
}

static faro_status_t read_external(const faro_store_t *store, const faro_spilled_chunk_t *spilled,
                                   faro_buffer_t **buffer)
{
    if (!faro_chunk_is(&spilled->header, FARO_CHUNK_FROM_DEVICE)) {
        return faro_stored_read_extent(store, spilled->external, 0, FARO_NEED_TRANSIT, buffer);
    }
    faro_buffer_t *memory;
    const faro_status_t status = faro_memory_allocate_staging(
        store->buffers, spilled->external.size, FARO_NEED_TRANSIT, &memory);
    return status == FARO_OK ? read_into(store, spilled->external, memory, buffer) : status;
}

faro_status_t faro_stored_read(const faro_store_t *store, const faro_spilled_chunk_t *spilled,
                               faro_sealed_t *chunk)
{
    faro_sealed_t read = {.header = spilled->header};
    faro_status_t status =
        faro_stored_read_extent(store, spilled->body, 0, FARO_NEED_TRANSIT, &read.body);
    if (status == FARO_OK && spilled->external.size > 0) {
        status = read_external(store, spilled, &read.external);
    }
    if (status != FARO_OK) {
        faro_sealed_release(&read);
        return status;
    }
    *chunk = read;
    return FARO_OK;
}

void faro_stored_free(const faro_store_t *store, const faro_spilled_chunk_t *spilled)
{
    faro_disk_free(store->disk, spilled->body);
    faro_disk_free(store->disk, spilled->external);
}

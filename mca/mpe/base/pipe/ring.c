/* Making, attaching and closing a ring, within the memory limit. */
#include "mca/mpe/base/pipe/ring.h"

#include <faro/buffer_plugin.h>

#include <unistd.h>

/* An odd number of line pairs, so that the slots' first lines do not compete for one cache set. */
static size_t stride_for(size_t capacity)
{
    const size_t pair = 2 * FARO_CACHE_LINE;
    return faro_align_up(sizeof(faro_ring_slot_t) + capacity, pair) | pair;
}

static size_t size_for(size_t capacity)
{
    return sizeof(faro_ring_head_t) + FARO_RING_SLOTS * stride_for(capacity);
}

/* A ring cannot spill, so rings leave half of the limit to what can. */
static faro_status_t check_room(const faro_buffer_manager_t *buffers, size_t size)
{
    return faro_memory_has_room(buffers, size + faro_memory_limit(buffers, FARO_MEMORY_HOST) / 2)
               ? FARO_OK
               : faro_fail(FARO_ERR_LIMIT, "memory_limit has no room for a ring");
}

static faro_ring_t adopt(faro_buffer_manager_t *buffers, faro_segment_t segment, size_t capacity)
{
    faro_memory_move(buffers, segment.size, FARO_SPACE_ABSENT, FARO_SPACE_USED);
    faro_memory_trim(buffers);
    return (faro_ring_t){.segment = segment, .capacity = capacity, .stride = stride_for(capacity)};
}

faro_status_t faro_ring_create(faro_buffer_manager_t *buffers, size_t capacity, faro_ring_t *ring,
                               faro_ring_offer_t *offer)
{
    const size_t size = size_for(capacity);
    faro_status_t status = check_room(buffers, size);
    if (status != FARO_OK) {
        return status;
    }
    faro_segment_t segment;
    status = faro_segment_create(size, &segment, &offer->address);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_segment_populate(&segment, 0, size);
    if (status != FARO_OK) {
        faro_segment_close(&segment);
        return status;
    }
    offer->capacity = capacity;
    *ring = adopt(buffers, segment, capacity);
    return FARO_OK;
}

faro_status_t faro_ring_attach(faro_buffer_manager_t *buffers, const faro_ring_offer_t *offer,
                               faro_ring_t *ring)
{
    const size_t size = size_for(offer->capacity);
    faro_status_t status = check_room(buffers, size);
    if (status != FARO_OK) {
        return status;
    }
    faro_segment_t segment;
    status = faro_segment_attach(&offer->address, size, true, &segment);
    if (status != FARO_OK) {
        return status;
    }
    *ring = adopt(buffers, segment, offer->capacity);
    atomic_store(&faro_ring_head(ring)->is_attached, true);
    return FARO_OK;
}

bool faro_ring_is_attached(faro_ring_t *ring)
{
    if (ring->segment.start == NULL || !atomic_load(&faro_ring_head(ring)->is_attached)) {
        return false;
    }
    /* Only the reader needed the descriptor, and a rank may have hundreds of rings. */
    if (ring->segment.fd >= 0) {
        (void)close(ring->segment.fd);
        ring->segment.fd = -1;
    }
    return true;
}

void faro_ring_close(faro_buffer_manager_t *buffers, faro_ring_t *ring)
{
    if (ring->segment.start != NULL) {
        faro_memory_move(buffers, ring->segment.size, FARO_SPACE_USED, FARO_SPACE_ABSENT);
        faro_segment_close(&ring->segment);
    }
}

/*
 * A ring of shared blocks, through which one rank passes numbered records to another on its host.
 *
 *     | taken | is_attached | slot 0: sequence, size, label, data | slot 1: ... | ...
 *       written by the reader   written by the writer
 *
 * Record n lies in slot n % FARO_RING_SLOTS, and is there once the slot's `sequence` is n. So a
 * small record costs one cache line, and neither side takes a lock or calls the engine.
 */
#ifndef FARO_MCA_MPE_RING_H
#define FARO_MCA_MPE_RING_H

#include "opal/util/util.h"

#include <faro/buffer.h>
#include <faro/segment.h>

#include <stdalign.h>
#include <stdatomic.h>

enum { FARO_RING_SLOTS = 16 };

typedef struct faro_ring_slot {
    atomic_uint_fast64_t sequence;
    uint32_t size;
    uint32_t label;
    char data[];
} faro_ring_slot_t;

/* Processors fetch cache lines in pairs. */
typedef struct faro_ring_head {
    alignas(2 * FARO_CACHE_LINE) atomic_uint_fast64_t taken; /* the last record that was */
    alignas(2 * FARO_CACHE_LINE) atomic_bool is_attached;
} faro_ring_head_t;

/* One side's view. It starts as zeros, and `segment.start` is NULL while there is no ring. */
typedef struct faro_ring {
    faro_segment_t segment;
    size_t capacity; /* of a slot's data */
    size_t stride;
} faro_ring_t;

/* What the reader needs to attach. Send it as bytes. */
typedef struct faro_ring_offer {
    faro_segment_address_t address;
    uint64_t capacity;
} faro_ring_offer_t;

/* A ring counts against the limit of both ranks. Neither call spills: they fail instead. */
faro_status_t faro_ring_create(faro_buffer_manager_t *buffers, size_t capacity, faro_ring_t *ring,
                               faro_ring_offer_t *offer);
faro_status_t faro_ring_attach(faro_buffer_manager_t *buffers, const faro_ring_offer_t *offer,
                               faro_ring_t *ring);
/* For the writer: whether there is a ring, and the reader has attached it. */
bool faro_ring_is_attached(faro_ring_t *ring);
/* The other side can go on using the ring. */
void faro_ring_close(faro_buffer_manager_t *buffers, faro_ring_t *ring);

static inline faro_ring_head_t *faro_ring_head(const faro_ring_t *ring)
{
    return (faro_ring_head_t *)(void *)ring->segment.start;
}

static inline faro_ring_slot_t *faro_ring_slot(const faro_ring_t *ring, uint64_t sequence)
{
    char *slots = ring->segment.start + sizeof(faro_ring_head_t);
    return (faro_ring_slot_t *)(void *)(slots + sequence % FARO_RING_SLOTS * ring->stride);
}

#endif

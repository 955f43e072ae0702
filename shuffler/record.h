/*
 * How one message lies in a block. Records are 8-byte aligned, in blocks that are 64-byte aligned.
 *
 *     | word | metadata | pad | payload | pad |     the payload is 64-byte aligned from 4 KiB up
 *     | word | offset | metadata | pad |            external: the payload is in the chunk's annex
 *
 *     word:  bit 63 external | bits 36-62 metadata size | bits 0-35 payload size
 */
#ifndef FARO_SHUFFLER_RECORD_H
#define FARO_SHUFFLER_RECORD_H

#include "opal/util.h"

#include <faro/writer.h>

#define FARO_RECORD_WORD sizeof(uint64_t)
#define FARO_RECORD_EXTERNAL (UINT64_C(1) << 63)
#define FARO_LARGE_PAYLOAD (4 * FARO_KIB)
#define FARO_LARGE_ALIGNMENT ((size_t)64)

/* Where a record's parts lie, as offsets from its start. */
typedef struct faro_record {
    size_t metadata;
    size_t payload;
    size_t size;
} faro_record_t;

static inline uint64_t faro_record_word(size_t metadata_size, size_t payload_size)
{
    return (uint64_t)metadata_size << 36 | payload_size;
}

/* Such a message is within every maximum, and its layout does not depend on its place. */
static inline bool faro_message_is_small(size_t metadata_size, size_t payload_size)
{
    return (metadata_size | payload_size) < FARO_LARGE_PAYLOAD;
}

static inline size_t faro_record_metadata_size(uint64_t word)
{
    return word >> 36 & FARO_MAX_METADATA_SIZE;
}

static inline size_t faro_record_payload_size(uint64_t word)
{
    return word & FARO_MAX_PAYLOAD_SIZE;
}

static inline uint64_t faro_load_word(const char *place)
{
    uint64_t word;
    memcpy(&word, place, sizeof word);
    return word;
}

static inline void faro_store_word(char *place, uint64_t word)
{
    memcpy(place, &word, sizeof word);
}

/* The layout of a record that starts at `place`, which is not read. */
static inline faro_record_t faro_record_layout(const char *place, size_t metadata_size,
                                               size_t payload_size)
{
    size_t payload = FARO_RECORD_WORD + faro_align_up(metadata_size, 8);
    if (!faro_message_is_small(metadata_size, payload_size) && payload_size >= FARO_LARGE_PAYLOAD) {
        payload += -((uintptr_t)place + payload) & (FARO_LARGE_ALIGNMENT - 1);
    }
    return (faro_record_t){FARO_RECORD_WORD, payload, payload + faro_align_up(payload_size, 8)};
}

static inline faro_record_t faro_record_external_layout(size_t metadata_size)
{
    const size_t metadata = 2 * FARO_RECORD_WORD;
    return (faro_record_t){metadata, 0, metadata + faro_align_up(metadata_size, 8)};
}

/* A walk through a block asks for lines ahead, as many as the record at `place` has. Small records
 * leave the processor too little time to do so by itself. It does well with large ones, unless it
 * is thrown off the track by being asked for only some of their lines. */
static FARO_ALWAYS_INLINE void faro_record_look_ahead(const char *place, size_t size, bool to_write)
{
    const char *ahead = place + 2 * FARO_KIB;
    if (FARO_LIKELY(size <= FARO_RECORD_WORD + FARO_CACHE_LINE)) {
        faro_prefetch(ahead, to_write);
    } else if (size <= FARO_KIB) {
        for (size_t at = FARO_RECORD_WORD; at < size; at += FARO_CACHE_LINE) {
            faro_prefetch(ahead + at, to_write);
        }
    }
}

#endif

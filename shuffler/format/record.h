/*
 * How one message lies in a block. Records are 8-byte aligned, in blocks that are 64-byte aligned.
 *
 *     | word | metadata | pad | payload | pad |     the payload is 64-byte aligned from 4 KiB up
 *     | word | offset | metadata | pad |            external: the payload is in a buffer of its own
 *
 *     word:  bit 63 external | bits 36-62 metadata size | bits 0-35 payload size
 *
 * What concerns small records is in <faro/inline_record.h>.
 */
#ifndef FARO_SHUFFLER_RECORD_H
#define FARO_SHUFFLER_RECORD_H

#include "opal/util/util.h"

#include <faro/inline_record.h>
#include <faro/writer.h>

#define FARO_RECORD_EXTERNAL (UINT64_C(1) << 63)
#define FARO_LARGE_ALIGNMENT ((size_t)64)

static inline size_t faro_record_metadata_size(uint64_t word)
{
    return word >> FARO_RECORD_SHIFT & FARO_MAX_METADATA_SIZE;
}

static inline size_t faro_record_payload_size(uint64_t word)
{
    return word & FARO_MAX_PAYLOAD_SIZE;
}

/* The layout of a record that starts at `place`, which is not read. */
static inline faro_record_layout_t faro_record_layout(const char *place, size_t metadata_size,
                                                      size_t payload_size)
{
    const faro_record_layout_t layout = faro_record_small_layout(metadata_size, payload_size);
    const size_t pad = payload_size >= FARO_LARGE_PAYLOAD
                           ? -((uintptr_t)place + layout.payload) & (FARO_LARGE_ALIGNMENT - 1)
                           : 0;
    return (faro_record_layout_t){layout.metadata, layout.payload + pad, layout.size + pad};
}

/* The size of the record at a 64-byte aligned place. */
static inline size_t faro_record_size(size_t metadata_size, size_t payload_size)
{
    return faro_record_layout(NULL, metadata_size, payload_size).size;
}

/* Writes a message at `place`, which has room for its layout there. */
static inline void faro_record_write(char *place, faro_record_layout_t layout, const void *metadata,
                                     size_t metadata_size, const void *payload, size_t payload_size)
{
    faro_store_word(place, faro_record_word(metadata_size, payload_size));
    faro_copy(place + layout.metadata, metadata, metadata_size);
    faro_copy(place + layout.payload, payload, payload_size);
}

static inline faro_record_layout_t faro_record_external_layout(size_t metadata_size)
{
    const size_t metadata = 2 * FARO_RECORD_WORD;
    return (faro_record_layout_t){metadata, 0, metadata + faro_align_up(metadata_size, 8)};
}

#endif

/* The insert path's inner steps. While a message fits its lane's open block, they take no lock,
 * allocate nothing and make no call. */
#ifndef FARO_SHUFFLER_FILL_H
#define FARO_SHUFFLER_FILL_H

#include "shuffler/writer.h"

/* Whether the partition's lane has room for the message, and nothing else needs thought. The sizes
 * are within their maxima. */
static FARO_ALWAYS_INLINE bool faro_fill_find(faro_writer_t *writer, uint32_t partition,
                                              size_t metadata_size, size_t payload_size,
                                              faro_fill_t **fill)
{
    if (FARO_UNLIKELY(partition >= atomic_load_explicit(&writer->bound, memory_order_relaxed))) {
        return false;
    }
    const faro_way_t way = writer->ways[partition];
    if (FARO_UNLIKELY((way & FARO_WAY_CLEAR) == 0)) {
        return false;
    }
    *fill = (void *)((char *)writer - way + FARO_WAY_CLEAR);
    const size_t size = faro_record_layout((*fill)->cursor, metadata_size, payload_size).size;
    return FARO_LIKELY((uintptr_t)(*fill)->cursor + size + sizeof(faro_note_t) <=
                       (uintptr_t)(*fill)->end);
}

/* Moves the cursor past a record of `size` bytes, whose message has `bytes`. */
static FARO_ALWAYS_INLINE void faro_fill_advance(faro_fill_t *fill, size_t size, size_t bytes)
{
    fill->cursor += size;
    fill->count += FARO_ONE_MESSAGE | bytes;
}

/* In a shared block: says whose the last record is. */
static FARO_ALWAYS_INLINE void faro_fill_note(faro_fill_t *fill, uint32_t partition,
                                              const char *record, size_t bytes)
{
    faro_prefetch(fill->end - FARO_CACHE_LINE, true);
    fill->end -= sizeof(faro_note_t);
    *(faro_note_t *)(void *)fill->end =
        (faro_note_t){partition, (uint32_t)(record - fill->start), (uint32_t)bytes};
}

/* Adds a record to a block that has room for it, and says where its parts go. If the block is
 * shared, its note must follow. */
static FARO_ALWAYS_INLINE char *faro_fill_append(faro_fill_t *fill, size_t metadata_size,
                                                 size_t payload_size, void **metadata,
                                                 void **payload)
{
    char *record = fill->cursor;
    const faro_record_t layout = faro_record_layout(record, metadata_size, payload_size);
    faro_fill_advance(fill, layout.size, metadata_size + payload_size);
    *metadata = record + layout.metadata;
    *payload = record + layout.payload;
    faro_store_word(record, faro_record_word(metadata_size, payload_size));
    faro_record_look_ahead(record, layout.size, true);
    return record;
}

static inline size_t faro_record_size(size_t metadata_size, size_t payload_size)
{
    return faro_record_layout(NULL, metadata_size, payload_size).size;
}

static FARO_ALWAYS_INLINE bool faro_has_its_bytes(const void *metadata, size_t metadata_size,
                                                  const void *payload, size_t payload_size)
{
    return (metadata != NULL || metadata_size == 0) && (payload != NULL || payload_size == 0);
}

/* admit.c: what comes first when a message does not simply fit. */

faro_status_t faro_writer_check_item(const faro_writer_t *writer, const faro_batch_item_t *item);
/* For a message that has been checked. */
faro_status_t faro_writer_make_room(faro_writer_t *writer, uint32_t partition, size_t metadata_size,
                                    size_t payload_size, faro_fill_t **fill);

#endif

/*
 * From a record to its message. No length in a record is believed unchecked.
 *
 * Each function takes a record that has at least a word before `end`. It fills in all of the
 * message but its source and returns the record's size, or else writes nothing and returns 0.
 */
#ifndef FARO_SHUFFLER_DECODE_H
#define FARO_SHUFFLER_DECODE_H

#include "opal/memory.h"
#include "shuffler/chunk.h"
#include "shuffler/record.h"

#include <faro/reader.h>

static FARO_ALWAYS_INLINE size_t faro_decode_inline(const char *record, const char *end,
                                                    size_t metadata_size, size_t payload_size,
                                                    faro_message_t *message)
{
    const faro_record_t layout = faro_record_layout(record, metadata_size, payload_size);
    if (FARO_UNLIKELY(layout.size > (size_t)(end - record))) {
        return 0;
    }
    message->metadata = record + layout.metadata;
    message->metadata_size = metadata_size;
    message->payload = record + layout.payload;
    message->payload_size = payload_size;
    return layout.size;
}

/* The quick way, which takes only a small message that lies in its record. */
static FARO_ALWAYS_INLINE size_t faro_decode_small(const char *record, const char *end,
                                                   faro_message_t *message)
{
    const uint64_t word = faro_load_word(record);
    const size_t most = FARO_LARGE_PAYLOAD - 1;
    return FARO_LIKELY((word & ~faro_record_word(most, most)) == 0)
               ? faro_decode_inline(record, end, faro_record_metadata_size(word) & most,
                                    word & most, message)
               : 0;
}

/* Any sound record of the chunk. */
static inline size_t faro_decode(const faro_sealed_t *chunk, const char *record, const char *end,
                                 faro_message_t *message)
{
    const uint64_t word = faro_load_word(record);
    const size_t metadata_size = faro_record_metadata_size(word);
    const size_t payload_size = faro_record_payload_size(word);
    if ((word & FARO_RECORD_EXTERNAL) == 0) {
        return faro_decode_inline(record, end, metadata_size, payload_size, message);
    }
    const faro_record_t layout = faro_record_external_layout(metadata_size);
    if (layout.size > (size_t)(end - record) || chunk->annex == NULL) {
        return 0;
    }
    const uint64_t offset = faro_load_word(record + FARO_RECORD_WORD);
    if (offset > chunk->header.annex_size || payload_size > chunk->header.annex_size - offset) {
        return 0;
    }
    message->metadata = record + layout.metadata;
    message->metadata_size = metadata_size;
    message->payload = (const char *)chunk->annex->data + offset;
    message->payload_size = payload_size;
    return layout.size;
}

#endif

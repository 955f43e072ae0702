/* From a record of any kind to its message. No length in a record is believed unchecked. */
#ifndef FARO_SHUFFLER_DECODE_H
#define FARO_SHUFFLER_DECODE_H

#include "opal/memory/memory.h"
#include "shuffler/format/chunk.h"
#include "shuffler/format/record.h"

/* As faro_reader_pass, for the record that faro_reader_peek found in `chunk`. False, and nothing
 * changes, if it is damaged. */
static inline bool faro_decode(const faro_sealed_t *chunk, faro_reader_head_t *head,
                               const char *record, faro_message_t *message)
{
    const uint64_t word = faro_load_word(record);
    const size_t metadata_size = faro_record_metadata_size(word);
    const size_t payload_size = faro_record_payload_size(word);
    const bool is_external = (word & FARO_RECORD_EXTERNAL) != 0;
    const faro_record_t layout = is_external
                                     ? faro_record_external_layout(metadata_size)
                                     : faro_record_layout(record, metadata_size, payload_size);
    if (layout.size > (size_t)(head->end - record)) {
        return false;
    }
    const uint64_t offset = is_external ? faro_load_word(record + FARO_RECORD_WORD) : 0;
    if (is_external && (chunk->annex == NULL || offset > chunk->header.annex_size ||
                        payload_size > chunk->header.annex_size - offset)) {
        return false;
    }
    faro_reader_pass(head, record, layout, metadata_size, payload_size, message);
    if (is_external) {
        message->payload = (const char *)chunk->annex->data + offset;
    }
    return true;
}

#endif

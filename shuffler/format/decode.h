/* From a record of any kind to its message. No length in a record is believed unchecked. */
#ifndef FARO_SHUFFLER_DECODE_H
#define FARO_SHUFFLER_DECODE_H

#include "opal/memory/memory.h"
#include "shuffler/format/chunk.h"
#include "shuffler/format/record.h"

#include <assert.h>

/* Puts `head` at the start of a run, which is not a fragment. It prefetches no scattered record. */
static inline void faro_decode_begin(const faro_sealed_t *chunk, const faro_run_t *run,
                                     faro_reader_head_t *head)
{
    const char *body = chunk->body->data;
    head->left = run->messages;
    head->source = (int)chunk->header.source;
    head->partition = run->partition;
    if (faro_chunk_is(&chunk->header, FARO_CHUNK_SCATTERED)) {
        head->next = NULL;
        head->end = body + chunk->header.begin;
        head->places = head->ahead = (faro_places_t){body, (const void *)(body + run->begin)};
    } else {
        head->next = body + run->begin;
        assert(head->next != NULL);
        head->end = body + run->end;
    }
}

/* Whether the run's last record ended where the run does. */
static inline bool faro_decode_ended_well(const faro_reader_head_t *head)
{
    return head->next == NULL || head->next == head->end;
}

/* Steps past the run's next record, and shows its message. False, and nothing changes, if it is
 * damaged. */
static inline bool faro_decode(const faro_sealed_t *chunk, faro_reader_head_t *head,
                               faro_message_t *message)
{
    const char *record;
    if (!faro_reader_peek(head, &record)) {
        return false;
    }
    const uint64_t word = faro_load_word(record);
    const size_t metadata_size = faro_record_metadata_size(word);
    const size_t payload_size = faro_record_payload_size(word);
    const bool is_external = (word & FARO_RECORD_EXTERNAL) != 0;
    const faro_record_layout_t layout =
        is_external ? faro_record_external_layout(metadata_size)
                    : faro_record_layout(record, metadata_size, payload_size);
    if (layout.size > (size_t)(head->end - record)) {
        return false;
    }
    const uint64_t offset = is_external ? faro_load_word(record + FARO_RECORD_WORD) : 0;
    if (is_external && (chunk->external == NULL || offset > chunk->header.external_size ||
                        payload_size > chunk->header.external_size - offset)) {
        return false;
    }
    faro_reader_pass(head, record, layout, metadata_size, payload_size, message);
    if (is_external) {
        message->payload = (const char *)chunk->external->data + offset;
    }
    return true;
}

#endif

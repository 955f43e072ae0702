/* Appending to a log, and checking one. */
#include "shuffler/format/log.h"

size_t faro_log_least_size(const faro_records_t *records)
{
    /* Both parts may be padded, and a large payload aligned. */
    return sizeof(faro_log_stretch_t) + sizeof(faro_log_tag_t) + 3 * FARO_RECORD_WORD +
           FARO_LARGE_ALIGNMENT + records->entries[0].bytes;
}

/* Returns the size of the copy, or 0 if it needs more than `room`. */
static size_t copy_record(const char *record, char *target, size_t room)
{
    const uint64_t word = faro_load_word(record);
    const size_t metadata_size = faro_record_metadata_size(word);
    const size_t payload_size = faro_record_payload_size(word);
    const faro_record_layout_t from = faro_record_layout(record, metadata_size, payload_size);
    const faro_record_layout_t to = faro_record_layout(target, metadata_size, payload_size);
    if (to.size > room) {
        return 0;
    }
    if (FARO_LIKELY(from.size == to.size)) {
        memcpy(target, record, to.size);
    } else {
        faro_record_write(target, to, record + from.metadata, metadata_size, record + from.payload,
                          payload_size);
    }
    return to.size;
}

void faro_log_append(faro_chunk_header_t *header, char *body, size_t capacity,
                     faro_records_t *records)
{
    size_t end = header->end + sizeof(faro_log_stretch_t);
    uint32_t first = header->messages > 0 ? header->first : UINT32_MAX;
    uint32_t last = header->last;
    uint64_t bytes = 0;
    uint32_t count = 0;
    for (; count < records->count && end + sizeof(faro_log_tag_t) < capacity; count++) {
        const faro_index_entry_t entry = records->entries[count];
        const size_t start = end + sizeof(faro_log_tag_t);
        const size_t size =
            copy_record(records->block + entry.offset, body + start, capacity - start);
        if (size == 0) {
            break;
        }
        *(faro_log_tag_t *)(void *)(body + end) = (faro_log_tag_t){entry.partition, (uint32_t)size};
        end = start + size;
        bytes += entry.bytes;
        first = entry.partition < first ? entry.partition : first;
        last = entry.partition > last ? entry.partition : last;
    }
    if (count == 0) {
        return;
    }
    const uint32_t num_ids = count == records->count ? records->num_ids : count;
    *(faro_log_stretch_t *)(void *)(body + header->end) = (faro_log_stretch_t){
        records->id, num_ids, records->writer, count, (uint32_t)(end - header->end)};
    header->first = first;
    header->last = last;
    header->num_runs++;
    header->end = end;
    header->messages += count;
    header->bytes += bytes;

    records->entries += count;
    records->count -= count;
    records->id += num_ids;
    records->num_ids -= num_ids;
}

/* Returns where the stretch at `at` ends, or 0 if it is not sound. */
static size_t pass_stretch(const faro_chunk_header_t *header, const char *body, size_t at,
                           uint64_t *messages)
{
    const faro_log_stretch_t *stretch = (const void *)(body + at);
    if (header->end - at < sizeof *stretch || stretch->count == 0) {
        return 0;
    }
    const size_t end = at + stretch->size;
    at += sizeof *stretch;
    for (uint32_t left = stretch->count; left > 0; left--) {
        const faro_log_tag_t *tag = (const void *)(body + at);
        if (header->end - at < sizeof *tag || tag->size == 0 || tag->size % 8 != 0 ||
            tag->size > header->end - at - sizeof *tag || tag->partition < header->first ||
            tag->partition > header->last) {
            return 0;
        }
        at += sizeof *tag + tag->size;
    }
    *messages += stretch->count;
    return at == end ? at : 0;
}

bool faro_log_is_sound(const faro_chunk_header_t *header, const char *body)
{
    if (header->begin != 0 || header->external_size != 0 || header->end > UINT32_MAX) {
        return false;
    }
    uint64_t messages = 0;
    size_t at = 0;
    for (uint32_t i = 0; i < header->num_runs; i++) {
        at = pass_stretch(header, body, at, &messages);
        if (at == 0) {
            return false;
        }
    }
    return at == header->end && messages == header->messages;
}

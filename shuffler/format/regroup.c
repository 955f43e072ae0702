/* Copying a scattered chunk's records into runs, after which it can be split. */
#include "shuffler/format/chunk.h"
#include "shuffler/format/record.h"

size_t faro_chunk_regrouped_size(const faro_chunk_header_t *header)
{
    /* A large payload may need more padding in its new place. */
    const size_t padding = header->begin / FARO_LARGE_PAYLOAD * FARO_LARGE_ALIGNMENT;
    return header->begin + padding + faro_chunk_index_size(header);
}

/* Returns the size of the copy, or 0 if the record is damaged. */
static size_t copy_record(const char *record, size_t record_room, char *target, size_t target_room)
{
    const uint64_t word = faro_load_word(record);
    const size_t metadata_size = faro_record_metadata_size(word);
    const size_t payload_size = faro_record_payload_size(word);
    const faro_record_t from = faro_record_layout(record, metadata_size, payload_size);
    const faro_record_t to = faro_record_layout(target, metadata_size, payload_size);
    if ((word & FARO_RECORD_EXTERNAL) != 0 || from.size > record_room || to.size > target_room) {
        return 0;
    }
    if (FARO_LIKELY(from.size == to.size)) {
        memcpy(target, record, to.size);
    } else {
        memcpy(target, record, to.metadata + metadata_size);
        memcpy(target + to.payload, record + from.payload, payload_size);
    }
    return to.size;
}

bool faro_chunk_regroup(const faro_chunk_header_t *header, const void *body,
                        faro_chunk_header_t *new_header, void *new_body)
{
    const size_t room = faro_chunk_regrouped_size(header) - faro_chunk_index_size(header);
    const char *records = body;
    char *target = new_body;
    faro_index_entry_t *index = (void *)(target + room);
    size_t end = 0;

    for (uint32_t number = 0; number < header->num_runs; number++) {
        const faro_run_t run = faro_chunk_run(header, body, number);
        const faro_place_t *places = (const void *)(records + run.begin);
        if (header->num_runs > 1) {
            index[number] = (faro_index_entry_t){run.partition, (uint32_t)end,
                                                 (uint32_t)run.messages, (uint32_t)run.bytes};
        }
        for (size_t i = 0; i < run.messages; i++) {
            const size_t offset = places[i].offset;
            const size_t size = faro_place_is_sound(places[i], header->begin)
                                    ? copy_record(records + offset, header->begin - offset,
                                                  target + end, room - end)
                                    : 0;
            if (size == 0) {
                return false;
            }
            end += size;
        }
    }
    *new_header = *header;
    new_header->flags &= ~(uint32_t)FARO_CHUNK_SCATTERED;
    new_header->begin = 0;
    new_header->end = end;
    memmove(target + end, index, faro_chunk_index_size(header));
    return true;
}

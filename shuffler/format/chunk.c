/* Finding the runs of a chunk, splitting it, and checking it. */
#include "shuffler/format/chunk.h"

#include "shuffler/format/record.h"

#include <xxhash.h>

static const faro_index_entry_t *index_of(const faro_chunk_header_t *header, const void *body)
{
    return (const void *)((const char *)body + header->end);
}

void faro_sealed_release(faro_sealed_t *chunk)
{
    faro_buffer_release(chunk->body);
    faro_buffer_release(chunk->annex);
    chunk->body = NULL;
    chunk->annex = NULL;
}

faro_run_t faro_chunk_run(const faro_chunk_header_t *header, const void *body, uint32_t number)
{
    if (header->num_runs == 1) {
        return (faro_run_t){header->first, header->begin, header->end, header->messages,
                            header->bytes};
    }
    const faro_index_entry_t *index = index_of(header, body);
    const size_t shift = header->begin - index[0].offset;
    return (faro_run_t){.partition = index[number].partition,
                        .begin = shift + index[number].offset,
                        .end = number + 1 < header->num_runs ? shift + index[number + 1].offset
                                                             : header->end,
                        .messages = index[number].messages,
                        .bytes = index[number].bytes};
}

bool faro_chunk_find_run(const faro_chunk_header_t *header, const void *body, uint32_t partition,
                         faro_run_t *run)
{
    if (partition < header->first || partition > header->last) {
        return false;
    }
    /* An owner's partitions are mostly evenly spaced, so the first guess mostly hits. */
    const faro_index_entry_t *index = index_of(header, body);
    uint32_t low = 0;
    uint32_t high = header->num_runs - 1;
    uint32_t guess = high == 0 ? 0
                               : (uint32_t)((uint64_t)(partition - header->first) * high /
                                            (header->last - header->first));
    for (; low < high; guess = low + (high - low) / 2) {
        if (index[guess].partition == partition) {
            low = guess;
            break;
        }
        if (index[guess].partition < partition) {
            low = guess + 1;
        } else {
            high = guess;
        }
    }
    *run = faro_chunk_run(header, body, low);
    return run->partition == partition;
}

void faro_chunk_split(const faro_chunk_header_t *header, void *body, uint32_t first, size_t size,
                      faro_chunk_header_t *piece, faro_disk_item_t *item)
{
    faro_run_t run = faro_chunk_run(header, body, first);
    /* The slack keeps large payloads aligned. */
    const size_t start = run.begin & ~(FARO_LARGE_ALIGNMENT - 1);

    *piece = *header;
    piece->first = run.partition;
    piece->begin = run.begin - start;
    piece->num_runs = 0;
    piece->messages = 0;
    piece->bytes = 0;
    do {
        run = faro_chunk_run(header, body, first + piece->num_runs++);
        piece->messages += run.messages;
        piece->bytes += run.bytes;
    } while (first + piece->num_runs < header->num_runs && run.end - start < size);
    piece->last = run.partition;
    piece->end = run.end - start;

    *item = (faro_disk_item_t){(char *)body + start, piece->end,
                               (char *)body + header->end + first * sizeof(faro_index_entry_t),
                               faro_chunk_index_size(piece)};
}

static uint64_t index_checksum(const faro_chunk_header_t *header, const void *body)
{
    const size_t start = faro_chunk_is_scattered(header) ? header->begin : header->end;
    return XXH3_64bits_withSeed((const char *)body + start, faro_chunk_body_size(header) - start,
                                XXH3_64bits(header, offsetof(faro_chunk_header_t, checksum)));
}

static uint64_t data_checksum(const faro_chunk_header_t *header, const void *body,
                              const void *annex)
{
    return XXH3_64bits_withSeed(annex, annex != NULL ? header->annex_size : 0,
                                XXH3_64bits(body, header->end));
}

void faro_chunk_stamp(faro_chunk_header_t *header, const void *body, const void *annex,
                      bool with_data)
{
    if (with_data) {
        header->flags |= FARO_CHUNK_CHECKSUMMED;
        header->data_checksum = data_checksum(header, body, annex);
    }
    header->checksum = index_checksum(header, body);
}

static bool sizes_are_sound(const faro_chunk_header_t *header, size_t body_size, size_t annex_size)
{
    const bool is_fragment = (header->flags & FARO_CHUNK_FRAGMENT) != 0;
    return header->num_runs > 0 && header->begin < header->end && header->end <= body_size &&
           body_size - header->end == faro_chunk_index_size(header) &&
           header->annex_size == annex_size &&
           (is_fragment
                ? header->num_runs == 1 && !faro_chunk_is_scattered(header) &&
                      header->messages <= 1 && header->fragmented_metadata_size <= header->bytes &&
                      header->bytes <= FARO_MAX_METADATA_SIZE + FARO_MAX_PAYLOAD_SIZE
                : (header->begin | header->end) % 8 == 0);
}

static bool runs_are_sound(const faro_chunk_header_t *header, const void *body)
{
    const bool is_fragment = (header->flags & FARO_CHUNK_FRAGMENT) != 0;
    faro_run_t run = faro_chunk_run(header, body, 0);
    if (run.partition != header->first) {
        return false;
    }
    for (uint32_t number = 0; number < header->num_runs && !is_fragment; number++) {
        const uint32_t previous = run.partition;
        run = faro_chunk_run(header, body, number);
        if ((number > 0 && run.partition <= previous) || run.begin >= run.end ||
            run.end > header->end || run.begin % 8 != 0 || run.messages == 0 ||
            run.messages > (run.end - run.begin) / FARO_RECORD_WORD) {
            return false;
        }
    }
    return run.partition == header->last;
}

faro_status_t faro_chunk_validate(const faro_chunk_header_t *header, const void *body,
                                  size_t body_size, const void *annex, size_t annex_size)
{
    if (!sizes_are_sound(header, body_size, annex_size) ||
        header->checksum != index_checksum(header, body) || !runs_are_sound(header, body)) {
        return faro_fail(FARO_ERR_CORRUPT, "its header or its index was damaged on its way");
    }
    if ((header->flags & FARO_CHUNK_CHECKSUMMED) != 0 &&
        header->data_checksum != data_checksum(header, body, annex)) {
        return faro_fail(FARO_ERR_CORRUPT,
                         "its messages were damaged on their way: the checksum does not match");
    }
    return FARO_OK;
}

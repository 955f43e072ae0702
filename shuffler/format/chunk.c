/* Finding the runs of a chunk, and checking it. */
#include "shuffler/format/chunk.h"

#include "opal/util/checksum.h"
#include "shuffler/format/log.h"
#include "shuffler/format/record.h"

faro_sealed_t faro_sealed_retain(const faro_sealed_t *chunk)
{
    return (faro_sealed_t){chunk->header, faro_buffer_retain(chunk->body),
                           faro_buffer_retain(chunk->external)};
}

void faro_sealed_release(faro_sealed_t *chunk)
{
    faro_buffer_release(chunk->body);
    faro_buffer_release(chunk->external);
    chunk->body = NULL;
    chunk->external = NULL;
}

faro_run_t faro_chunk_run(const faro_chunk_header_t *header, const void *body, uint32_t number)
{
    if (header->num_runs == 1) {
        return (faro_run_t){header->first, header->begin, header->end, header->messages,
                            header->bytes};
    }
    const faro_run_entry_t *entries = (const void *)((const char *)body + header->end);
    return (faro_run_t){.partition = entries[number].partition,
                        .begin = header->begin + entries[number].offset,
                        .end = number + 1 < header->num_runs
                                   ? header->begin + entries[number + 1].offset
                                   : header->end,
                        .messages = entries[number].messages,
                        .bytes = entries[number].bytes};
}

static uint64_t index_checksum(const faro_chunk_header_t *header, const void *body)
{
    const size_t start =
        faro_chunk_is(header, FARO_CHUNK_SCATTERED | FARO_CHUNK_LOG) ? header->begin : header->end;
    return faro_checksum((const char *)body + start, faro_chunk_body_size(header) - start,
                         faro_checksum(header, offsetof(faro_chunk_header_t, checksum), 0));
}

static uint64_t data_checksum(const faro_chunk_header_t *header, const void *body,
                              const void *external)
{
    /* The other checksum covers all of a log. */
    const size_t size = faro_chunk_is(header, FARO_CHUNK_LOG) ? 0 : header->end;
    return faro_checksum(external, external != NULL ? header->external_size : 0,
                         faro_checksum(body, size, 0));
}

void faro_chunk_stamp(faro_chunk_header_t *header, const void *body, const void *external,
                      bool with_data)
{
    if (with_data && !faro_chunk_is(header, FARO_CHUNK_CHECKSUMMED)) {
        header->flags |= FARO_CHUNK_CHECKSUMMED;
        header->data_checksum = data_checksum(header, body, external);
    }
    header->checksum = index_checksum(header, body);
}

static bool sizes_are_sound(const faro_chunk_header_t *header, size_t body_size,
                            size_t external_size)
{
    return header->num_runs > 0 && header->begin < header->end && header->end <= body_size &&
           body_size - header->end == faro_chunk_entries_size(header) &&
           header->external_size == external_size;
}

static bool fragment_is_sound(const faro_chunk_header_t *header)
{
    return header->messages <= 1 && header->fragmented_metadata_size <= header->bytes &&
           header->bytes <= FARO_MAX_METADATA_SIZE + FARO_MAX_PAYLOAD_SIZE;
}

static bool runs_are_sound(const faro_chunk_header_t *header, const void *body)
{
    faro_run_t run = faro_chunk_run(header, body, 0);
    if (run.partition != header->first || (header->begin | header->end) % 8 != 0) {
        return false;
    }
    for (uint32_t number = 0; number < header->num_runs; number++) {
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

static bool body_is_sound(const faro_chunk_header_t *header, const void *body)
{
    const bool is_one_run =
        header->num_runs == 1 && header->begin == 0 && header->first == header->last;
    switch (header->flags & (FARO_CHUNK_FRAGMENT | FARO_CHUNK_SCATTERED | FARO_CHUNK_LOG)) {
    case 0:
        return is_one_run && runs_are_sound(header, body);
    case FARO_CHUNK_FRAGMENT:
        return is_one_run && fragment_is_sound(header);
    case FARO_CHUNK_SCATTERED:
        return runs_are_sound(header, body);
    case FARO_CHUNK_LOG:
        return faro_log_is_sound(header, body);
    default:
        return false;
    }
}

static bool checksums_match(const faro_chunk_header_t *header, const void *body,
                            const void *external)
{
    return header->checksum == index_checksum(header, body) &&
           (!faro_chunk_is(header, FARO_CHUNK_CHECKSUMMED) ||
            header->data_checksum == data_checksum(header, body, external));
}

faro_status_t faro_chunk_validate(const faro_chunk_header_t *header, const void *body,
                                  size_t body_size, const void *external, size_t external_size)
{
    const bool has_its_size = sizes_are_sound(header, body_size, external_size);
    if (has_its_size && !checksums_match(header, body, external)) {
        return faro_fail(FARO_ERR_CORRUPT, "it was damaged on its way: a checksum does not match");
    }
    if (!has_its_size || !body_is_sound(header, body)) {
        return faro_fail(FARO_ERR_CORRUPT, "its header or its index was damaged on its way");
    }
    return FARO_OK;
}

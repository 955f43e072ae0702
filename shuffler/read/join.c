/* Putting a message together: its metadata, and then its payload at an aligned place. */
#include "shuffler/read/join.h"

#include "opal/memory/memory.h"
#include "shuffler/format/record.h"

/* No more than the message's record had, so that what could be inserted can be read. */
static size_t padding_of(const faro_join_t *join)
{
    const bool is_large = join->bytes - join->metadata_size >= FARO_LARGE_PAYLOAD;
    return -join->metadata_size % (is_large ? FARO_LARGE_ALIGNMENT : FARO_RECORD_WORD);
}

static faro_status_t begin(faro_join_t *join, faro_buffer_manager_t *buffers,
                           const faro_chunk_header_t *first)
{
    *join = (faro_join_t){.metadata_size = first->fragmented_metadata_size, .bytes = first->bytes};
    return faro_memory_allocate(buffers, FARO_MEMORY_HOST, join->bytes + padding_of(join),
                                FARO_NEED_TRANSIT, &join->buffer);
}

faro_status_t faro_join_add(faro_join_t *join, faro_buffer_manager_t *buffers,
                            const faro_sealed_t *chunk)
{
    const faro_chunk_header_t *header = &chunk->header;
    const bool is_first = join->buffer == NULL;
    if (!faro_chunk_is(header, FARO_CHUNK_FRAGMENT) || (header->messages == 1) != is_first) {
        return FARO_ERR_CORRUPT;
    }
    const faro_status_t status = is_first ? begin(join, buffers, header) : FARO_OK;
    if (status != FARO_OK) {
        return status;
    }
    /* A fragment is all metadata, or all payload. */
    const size_t size = header->end - header->begin;
    const bool is_metadata = join->joined < join->metadata_size;
    if (size > (is_metadata ? join->metadata_size : join->bytes) - join->joined) {
        return FARO_ERR_CORRUPT;
    }
    memcpy((char *)join->buffer->data + join->joined + (is_metadata ? 0 : padding_of(join)),
           (const char *)chunk->body->data + header->begin, size);
    join->joined += size;
    return FARO_OK;
}

void faro_join_read(const faro_join_t *join, faro_message_t *message)
{
    const char *data = join->buffer->data;
    message->metadata = data;
    message->metadata_size = join->metadata_size;
    message->payload = data + join->metadata_size + padding_of(join);
    message->payload_size = join->bytes - join->metadata_size;
}

void faro_join_clear(faro_join_t *join)
{
    faro_buffer_release(join->buffer);
    join->buffer = NULL;
}

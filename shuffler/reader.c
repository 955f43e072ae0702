/* Readers: from a partition's runs to its messages. No length in a record is believed unchecked. */
#include "opal/memory.h"
#include "shuffler/cursor.h"
#include "shuffler/record.h"
#include "shuffler/shuffler.h"

#include <faro/reader.h>

#include <stdlib.h>

struct faro_reader {
    /* What is left of the current run. */
    const char *next;
    const char *end;
    uint64_t left_in_run;
    int source;
    /* In a scattered chunk, `next` reaches `end` after every record. */
    const faro_place_t *places;
    size_t places_left;

    uint64_t left_after_run;
    /* Whether there is a last message, which lies in `joined` or else in the cursor's part. */
    bool has_message;
    faro_cursor_t cursor;

    /* A message that came in fragments, as far as it has been put together. */
    faro_buffer_t *joined;
    size_t joined_metadata_size;
    size_t joined_bytes;
    size_t bytes_to_join;

    faro_link_t link;
};

static faro_buffer_manager_t *buffers_of(const faro_reader_t *reader)
{
    return reader->cursor.store->ctx->services.buffers;
}

static faro_status_t damaged(faro_reader_t *reader)
{
    reader->has_message = false;
    return faro_fail(FARO_ERR_CORRUPT,
                     "a message of partition %u from rank %d was damaged on its way to rank %d",
                     reader->cursor.partition, reader->source, reader->cursor.store->ctx->rank);
}

static inline faro_status_t give(faro_reader_t *reader, const void *metadata, size_t metadata_size,
                                 const void *payload, size_t payload_size, faro_message_t *message)
{
    message->source = reader->source;
    message->metadata = metadata;
    message->metadata_size = metadata_size;
    message->payload = payload;
    message->payload_size = payload_size;
    return FARO_OK;
}

FARO_SLOW_PATH static faro_status_t next_external(faro_reader_t *reader, uint64_t word,
                                                  faro_message_t *message)
{
    const faro_sealed_t *chunk = &reader->cursor.part->chunk;
    const char *record = reader->next;
    const size_t metadata_size = faro_record_metadata_size(word);
    const size_t payload_size = faro_record_payload_size(word);
    const faro_record_t layout = faro_record_external_layout(metadata_size);
    if (layout.size > (size_t)(reader->end - record) || chunk->annex == NULL) {
        return damaged(reader);
    }
    const uint64_t offset = faro_load_word(record + FARO_RECORD_WORD);
    if (offset > chunk->header.annex_size || payload_size > chunk->header.annex_size - offset) {
        return damaged(reader);
    }
    reader->next += layout.size;
    reader->left_in_run--;
    return give(reader, record + layout.metadata, metadata_size,
                (const char *)chunk->annex->data + offset, payload_size, message);
}

/* There is at least a word left in the run. */
static inline faro_status_t next_in_run(faro_reader_t *reader, faro_message_t *message)
{
    const char *record = reader->next;
    const uint64_t word = faro_load_word(record);
    if (FARO_UNLIKELY((word & FARO_RECORD_EXTERNAL) != 0)) {
        return next_external(reader, word, message);
    }
    const size_t metadata_size = faro_record_metadata_size(word);
    const size_t payload_size = faro_record_payload_size(word);
    const faro_record_t layout = faro_record_layout(record, metadata_size, payload_size);
    if (FARO_UNLIKELY(layout.size > (size_t)(reader->end - record))) {
        return damaged(reader);
    }
    reader->next = record + layout.size;
    reader->left_in_run--;
    return give(reader, record + layout.metadata, metadata_size, record + layout.payload,
                payload_size, message);
}

static size_t joined_payload_offset(const faro_reader_t *reader)
{
    return faro_align_up(reader->joined_metadata_size, FARO_LARGE_ALIGNMENT);
}

/* Adds the fragment that the cursor is at. */
static faro_status_t join(faro_reader_t *reader)
{
    const faro_sealed_t *chunk = &reader->cursor.part->chunk;
    const faro_chunk_header_t *header = &chunk->header;
    if ((header->flags & FARO_CHUNK_FRAGMENT) == 0 ||
        (header->messages == 1) != (reader->joined == NULL)) {
        return damaged(reader);
    }
    if (reader->joined == NULL) {
        reader->joined_metadata_size = header->fragmented_metadata_size;
        reader->joined_bytes = 0;
        reader->bytes_to_join = header->bytes;
        const faro_status_t status = faro_memory_allocate(
            buffers_of(reader), FARO_MEMORY_HOST,
            joined_payload_offset(reader) + (header->bytes - reader->joined_metadata_size),
            FARO_NEED_TRANSIT, &reader->joined);
        if (status != FARO_OK) {
            return status;
        }
    }
    /* A fragment is all metadata, or all payload. */
    const size_t size = header->end - header->begin;
    const bool is_metadata = reader->joined_bytes < reader->joined_metadata_size;
    if (size > (is_metadata ? reader->joined_metadata_size : reader->bytes_to_join) -
                   reader->joined_bytes) {
        return damaged(reader);
    }
    const size_t pad =
        is_metadata ? 0 : joined_payload_offset(reader) - reader->joined_metadata_size;
    memcpy((char *)reader->joined->data + pad + reader->joined_bytes,
           (const char *)chunk->body->data + header->begin, size);
    reader->joined_bytes += size;
    faro_cursor_leave(&reader->cursor);
    return FARO_OK;
}

/* Makes sure that the cursor is at a run. */
static faro_status_t reach_run(faro_reader_t *reader)
{
    const faro_status_t status =
        reader->cursor.part == NULL ? faro_cursor_advance(&reader->cursor) : FARO_OK;
    return status == FARO_END ? damaged(reader) : status;
}

static faro_status_t next_joined(faro_reader_t *reader, faro_message_t *message)
{
    while (reader->joined == NULL || reader->joined_bytes < reader->bytes_to_join) {
        faro_status_t status = reach_run(reader);
        if (status == FARO_OK) {
            status = join(reader);
        }
        if (status != FARO_OK) {
            return status;
        }
    }
    const char *data = reader->joined->data;
    reader->left_after_run--;
    reader->has_message = true;
    return give(reader, data, reader->joined_metadata_size, data + joined_payload_offset(reader),
                reader->bytes_to_join - reader->joined_metadata_size, message);
}

FARO_SLOW_PATH static faro_status_t next_scattered(faro_reader_t *reader, faro_message_t *message)
{
    const faro_sealed_t *chunk = &reader->cursor.part->chunk;
    const faro_place_t place = reader->places[0];
    if (!faro_place_is_sound(place, chunk->header.begin)) {
        return damaged(reader);
    }
    faro_cursor_warm(&reader->cursor);
    reader->next = (const char *)chunk->body->data + place.offset;
    reader->end = (const char *)chunk->body->data + chunk->header.begin;
    reader->left_in_run = 1;
    const faro_status_t status = next_in_run(reader, message);
    reader->left_in_run = 0;
    reader->next = reader->end;
    if (status == FARO_OK) {
        reader->places++;
        reader->places_left--;
    }
    return status;
}

FARO_SLOW_PATH static faro_status_t next_run(faro_reader_t *reader, faro_message_t *message)
{
    if (reader->left_in_run > 0 || reader->next != reader->end) {
        return damaged(reader);
    }
    if (reader->has_message) {
        reader->has_message = false;
        faro_buffer_release(reader->joined);
        reader->joined = NULL;
        faro_cursor_leave(&reader->cursor);
    }
    if (reader->left_after_run == 0) {
        return FARO_END;
    }
    const faro_status_t status = reach_run(reader);
    if (status != FARO_OK) {
        return status;
    }

    const faro_sealed_t *chunk = &reader->cursor.part->chunk;
    const faro_run_t *run = &reader->cursor.run;
    reader->source = faro_chunk_source(&chunk->header);
    if (reader->joined != NULL || (chunk->header.flags & FARO_CHUNK_FRAGMENT) != 0) {
        return next_joined(reader, message);
    }
    reader->left_after_run -= run->messages;
    reader->has_message = true;
    if (faro_chunk_is_scattered(&chunk->header)) {
        reader->places = (const void *)((const char *)chunk->body->data + run->begin);
        reader->places_left = run->messages;
        return next_scattered(reader, message);
    }
    reader->next = (const char *)chunk->body->data + run->begin;
    reader->end = (const char *)chunk->body->data + run->end;
    reader->left_in_run = run->messages;
    return next_in_run(reader, message);
}

FARO_SLOW_PATH static faro_status_t refuse_null(void)
{
    return faro_fail(FARO_ERR_INVALID, "the reader, or the place for the message, is NULL");
}

faro_status_t faro_reader_next(faro_reader_t *reader, faro_message_t *message)
{
    if (FARO_UNLIKELY(reader == NULL || message == NULL)) {
        return refuse_null();
    }
    if (FARO_UNLIKELY(reader->left_in_run == 0 || reader->next == reader->end)) {
        return reader->places_left > 0 ? next_scattered(reader, message)
                                       : next_run(reader, message);
    }
    return next_in_run(reader, message);
}

static void release_both(void *body, size_t size, void *annex)
{
    (void)size;
    faro_buffer_release(body);
    faro_buffer_release(annex);
}

faro_status_t faro_reader_keep(faro_reader_t *reader, faro_buffer_t **hold)
{
    if (reader == NULL || hold == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the reader, or the place for the hold, is NULL");
    }
    if (!reader->has_message) {
        return faro_fail(FARO_ERR_STATE, "there is no message to keep: the last call gave none");
    }
    if (reader->joined != NULL) {
        *hold = faro_buffer_retain(reader->joined);
        return FARO_OK;
    }
    const faro_sealed_t *chunk = &reader->cursor.part->chunk;
    faro_status_t status = FARO_OK;
    if (chunk->annex == NULL) {
        *hold = chunk->body;
    } else {
        status = faro_buffer_wrap(buffers_of(reader), FARO_MEMORY_HOST, chunk->body, 0,
                                  release_both, chunk->annex, hold);
    }
    if (status == FARO_OK) {
        faro_buffer_retain(chunk->body);
        faro_buffer_retain(chunk->annex);
    }
    return status;
}

faro_status_t faro_shuffler_extract(faro_shuffler_t *shuffler, uint32_t partition,
                                    faro_reader_t **reader)
{
    faro_status_t status = faro_shuffler_check_readable(shuffler, partition);
    if (status != FARO_OK) {
        return status;
    }
    if (reader == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the place for the reader is NULL");
    }
    faro_reader_t *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("a reader");
    }
    status = faro_cursor_open(shuffler->store, &shuffler->routes, partition, &self->cursor,
                              &self->left_after_run);
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    faro_context_track(shuffler->ctx, &shuffler->ctx->readers, &self->link);
    *reader = self;
    return FARO_OK;
}

void faro_reader_close(faro_reader_t *reader)
{
    if (reader != NULL) {
        faro_context_untrack(reader->cursor.store->ctx, &reader->link);
        faro_buffer_release(reader->joined);
        faro_cursor_close(&reader->cursor);
        free(reader);
    }
}

void faro_reader_close_all(faro_context_t *ctx)
{
    FARO_LIST_FOR_EACH (link, &ctx->readers) {
        faro_reader_close(FARO_CONTAINER_OF(link, faro_reader_t, link));
    }
}

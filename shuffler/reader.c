/* Readers: from a partition's runs to its messages. No length in a record is believed unchecked. */
#include "opal/memory.h"
#include "shuffler/cursor.h"
#include "shuffler/delivery.h"
#include "shuffler/device.h"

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

    /* A run whose payloads cannot be given as they lie is read to its end first, into this. */
    faro_delivery_t delivery;

    faro_link_t link;
};

static faro_buffer_manager_t *buffers_of(const faro_reader_t *reader)
{
    return reader->cursor.store->ctx->services.buffers;
}

FARO_SLOW_PATH static faro_status_t damaged(faro_reader_t *reader)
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

static faro_status_t next_external(faro_reader_t *reader, uint64_t word, faro_message_t *message)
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

static FARO_ALWAYS_INLINE faro_status_t next_inline(faro_reader_t *reader, bool looks_ahead,
                                                    size_t metadata_size, size_t payload_size,
                                                    faro_message_t *message)
{
    const char *record = reader->next;
    const faro_record_t layout = faro_record_layout(record, metadata_size, payload_size);
    if (FARO_UNLIKELY(layout.size > (size_t)(reader->end - record))) {
        return damaged(reader);
    }
    if (looks_ahead) {
        faro_record_look_ahead(record, layout.size, false);
    }
    reader->next = record + layout.size;
    reader->left_in_run--;
    return give(reader, record + layout.metadata, metadata_size, record + layout.payload,
                payload_size, message);
}

FARO_SLOW_PATH static faro_status_t next_large(faro_reader_t *reader, faro_message_t *message)
{
    const uint64_t word = faro_load_word(reader->next);
    return (word & FARO_RECORD_EXTERNAL) != 0
               ? next_external(reader, word, message)
               : next_inline(reader, false, faro_record_metadata_size(word),
                             faro_record_payload_size(word), message);
}

/* There is at least a word left in the run. */
static FARO_ALWAYS_INLINE faro_status_t next_in_run(faro_reader_t *reader, bool looks_ahead,
                                                    faro_message_t *message)
{
    const uint64_t word = faro_load_word(reader->next);
    const size_t most = FARO_LARGE_PAYLOAD - 1;
    if (FARO_UNLIKELY((word & ~faro_record_word(most, most)) != 0)) {
        return next_large(reader, message);
    }
    return next_inline(reader, looks_ahead, faro_record_metadata_size(word) & most, word & most,
                       message);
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
    faro_cursor_warm(&reader->cursor, reader->places, reader->places_left);
    reader->next = (const char *)chunk->body->data + place.offset;
    reader->end = (const char *)chunk->body->data + chunk->header.begin;
    reader->left_in_run = 1;
    const faro_status_t status = next_in_run(reader, false, message);
    reader->left_in_run = 0;
    reader->next = reader->end;
    if (status == FARO_OK) {
        reader->places++;
        reader->places_left--;
    }
    return status;
}

static faro_status_t leave_run(faro_reader_t *reader)
{
    if (reader->delivery.count > 0) {
        const faro_status_t status =
            faro_delivery_end(&reader->delivery, reader->cursor.store->ctx);
        if (status != FARO_OK) {
            return status;
        }
    }
    reader->has_message = false;
    faro_buffer_release(reader->joined);
    reader->joined = NULL;
    faro_cursor_leave(&reader->cursor);
    return FARO_OK;
}

/* Gives the first message of the run that the cursor is at, or the one that is being joined. */
static faro_status_t enter_run(faro_reader_t *reader, faro_message_t *message)
{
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
    return next_in_run(reader, false, message);
}

/* Only damage stops it half-way, and then every later call meets the same damage. */
FARO_SLOW_PATH static faro_status_t deliver_run(faro_reader_t *reader, faro_message_t *message)
{
    faro_delivery_t *delivery = &reader->delivery;
    const faro_context_t *ctx = reader->cursor.store->ctx;
    size_t count = 0;
    faro_status_t status =
        faro_delivery_reserve(delivery, faro_max(reader->cursor.run.messages, 1));
    if (status == FARO_OK) {
        status = enter_run(reader, &delivery->messages[count++]);
    }
    while (status == FARO_OK && (reader->left_in_run > 0 || reader->places_left > 0)) {
        status = faro_reader_next(reader, &delivery->messages[count++]);
    }
    if (status != FARO_OK) {
        return status;
    }
    delivery->count = count;
    delivery->body = reader->joined != NULL ? reader->joined : reader->cursor.part->chunk.body;
    delivery->annex = reader->joined != NULL ? NULL : reader->cursor.part->chunk.annex;
    return faro_delivery_next(delivery, ctx, message);
}

FARO_SLOW_PATH static faro_status_t next_run(faro_reader_t *reader, faro_message_t *message)
{
    if (faro_delivery_has_more(&reader->delivery)) {
        return faro_delivery_next(&reader->delivery, reader->cursor.store->ctx, message);
    }
    if (reader->left_in_run > 0 || reader->next != reader->end) {
        return damaged(reader);
    }
    faro_status_t status = reader->has_message ? leave_run(reader) : FARO_OK;
    if (status == FARO_OK) {
        status = reader->left_after_run > 0 ? reach_run(reader) : FARO_END;
    }
    if (status != FARO_OK) {
        return status;
    }
    /* Once there is a device, even an annex that seems plain may be what a failed copy left. */
    const faro_buffer_t *annex = reader->cursor.part->chunk.annex;
    return reader->delivery.kind == FARO_MEMORY_HOST &&
                   (annex == NULL ||
                    !faro_accelerator_is_started(reader->cursor.store->ctx->services.accelerator))
               ? enter_run(reader, message)
               : deliver_run(reader, message);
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
    return next_in_run(reader, true, message);
}

static void release_both(void *first, size_t size, void *second)
{
    (void)size;
    faro_buffer_release(first);
    faro_buffer_release(second);
}

/* One reference that stands for both. `second` may be NULL. */
static faro_status_t hold_both(const faro_reader_t *reader, faro_buffer_t *first,
                               faro_buffer_t *second, faro_buffer_t **hold)
{
    faro_status_t status = FARO_OK;
    if (second == NULL) {
        *hold = first;
    } else {
        status = faro_buffer_view(buffers_of(reader), first, 0, release_both, second, hold);
    }
    if (status == FARO_OK) {
        faro_buffer_retain(first);
        faro_buffer_retain(second);
    }
    return status;
}

faro_status_t faro_reader_keep(faro_reader_t *reader, faro_buffer_t **hold)
{
    if (reader == NULL || hold == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the reader, or the place for the hold, is NULL");
    }
    if (!reader->has_message) {
        return faro_fail(FARO_ERR_STATE, "there is no message to keep: the last call gave none");
    }
    const faro_part_t *part = reader->cursor.part;
    faro_buffer_t *run;
    faro_status_t status = reader->joined != NULL
                               ? hold_both(reader, reader->joined, NULL, &run)
                               : hold_both(reader, part->chunk.body, part->chunk.annex, &run);
    if (status == FARO_OK) {
        status = hold_both(reader, run, reader->delivery.copy, hold);
        faro_buffer_release(run);
    }
    return status;
}

faro_status_t faro_shuffler_extract(faro_shuffler_t *shuffler, uint32_t partition,
                                    faro_reader_t **reader)
{
    return faro_shuffler_extract_in(shuffler, partition, FARO_MEMORY_HOST, NULL, reader);
}

faro_status_t faro_shuffler_extract_in(faro_shuffler_t *shuffler, uint32_t partition,
                                       faro_memory_kind_t kind, faro_stream_t stream,
                                       faro_reader_t **reader)
{
    faro_status_t status = faro_shuffler_check_readable(shuffler, partition);
    if (status == FARO_OK && kind != FARO_MEMORY_HOST) {
        status = faro_accelerator_start_for(shuffler->ctx->services.accelerator, kind);
    }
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
    self->delivery.kind = kind;
    self->delivery.stream = stream;
    self->delivery.meter = shuffler->store->meter;
    faro_context_track(shuffler->ctx, &shuffler->ctx->readers, &self->link);
    *reader = self;
    return FARO_OK;
}

void faro_reader_close(faro_reader_t *reader)
{
    if (reader != NULL) {
        faro_context_untrack(reader->cursor.store->ctx, &reader->link);
        faro_delivery_cleanup(&reader->delivery, reader->cursor.store->ctx);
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

/* Readers: from a partition's runs to its messages. */
#include "shuffler/device/delivery.h"
#include "shuffler/device/device.h"
#include "shuffler/format/decode.h"
#include "shuffler/read/join.h"
#include "shuffler/store/cursor.h"

#include <stdlib.h>

struct faro_reader {
    faro_reader_head_t head;
    /* A scattered run is two stretches, since its last records prefetch those of the next run. */
    size_t left_in_tail;

    uint64_t left_after_run;
    /* Whether there is a last message, which lies in `join` or else in the cursor's part. */
    bool has_message;
    faro_cursor_t cursor;
    faro_join_t join;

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
                     reader->cursor.partition, reader->head.source,
                     reader->cursor.store->ctx->rank);
}

static bool is_in_run(const faro_reader_t *reader)
{
    return reader->head.left > 0 || reader->left_in_tail > 0;
}

/* For a record of any kind. */
FARO_SLOW_PATH static faro_status_t next_in_run(faro_reader_t *reader, faro_message_t *message)
{
    faro_reader_head_t *head = &reader->head;
    if (head->left == 0) {
        head->left = reader->left_in_tail;
        head->ahead = faro_cursor_ahead(&reader->cursor);
        reader->left_in_tail = 0;
    }
    const char *record;
    return faro_reader_peek(head, &record) &&
                   faro_decode(&reader->cursor.part->chunk, head, record, message)
               ? FARO_OK
               : damaged(reader);
}

static faro_status_t advance(faro_reader_t *reader)
{
    const faro_status_t status = faro_cursor_advance(&reader->cursor);
    return status == FARO_END ? damaged(reader) : status;
}

/* Makes sure that the cursor is at a run. */
static faro_status_t reach_run(faro_reader_t *reader)
{
    return reader->cursor.part == NULL ? advance(reader) : FARO_OK;
}

static faro_status_t next_joined(faro_reader_t *reader, faro_message_t *message)
{
    while (!faro_join_is_whole(&reader->join)) {
        faro_status_t status = reach_run(reader);
        if (status != FARO_OK) {
            return status;
        }
        status = faro_join_add(&reader->join, buffers_of(reader), &reader->cursor.part->chunk);
        if (status != FARO_OK) {
            return status == FARO_ERR_CORRUPT ? damaged(reader) : status;
        }
        faro_cursor_leave(&reader->cursor);
    }
    reader->left_after_run--;
    reader->has_message = true;
    message->source = reader->head.source;
    faro_join_read(&reader->join, message);
    return FARO_OK;
}

static faro_status_t end_run(faro_reader_t *reader)
{
    if (reader->delivery.count > 0) {
        const faro_status_t status =
            faro_delivery_end(&reader->delivery, reader->cursor.store->ctx);
        if (status != FARO_OK) {
            return status;
        }
    }
    reader->has_message = false;
    faro_join_clear(&reader->join);
    if (reader->left_after_run > 0) {
        return advance(reader);
    }
    faro_cursor_leave(&reader->cursor);
    return FARO_OK;
}

/* Gives the first message of the run that the cursor is at, or the one that is being joined. */
static faro_status_t enter_run(faro_reader_t *reader, faro_message_t *message)
{
    const faro_sealed_t *chunk = &reader->cursor.part->chunk;
    const faro_run_t *run = &reader->cursor.run;
    reader->head.source = faro_chunk_source(&chunk->header);
    if (reader->join.buffer != NULL || (chunk->header.flags & FARO_CHUNK_FRAGMENT) != 0) {
        return next_joined(reader, message);
    }
    reader->left_after_run -= run->messages;
    reader->has_message = true;
    const char *body = chunk->body->data;
    faro_reader_head_t *head = &reader->head;
    if (faro_chunk_is_scattered(&chunk->header)) {
        const faro_place_t *places = (const void *)(body + run->begin);
        reader->left_in_tail = faro_min(run->messages, FARO_PLACES_AHEAD);
        head->next = NULL;
        head->end = body + chunk->header.begin;
        head->places = (faro_places_t){body, places};
        head->ahead = (faro_places_t){body, places + reader->left_in_tail};
    } else {
        head->next = body + run->begin;
        head->end = body + run->end;
    }
    head->left = run->messages - reader->left_in_tail;
    return next_in_run(reader, message);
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
    while (status == FARO_OK && is_in_run(reader)) {
        status = next_in_run(reader, &delivery->messages[count++]);
    }
    if (status != FARO_OK) {
        return status;
    }
    delivery->count = count;
    delivery->body =
        reader->join.buffer != NULL ? reader->join.buffer : reader->cursor.part->chunk.body;
    delivery->annex = reader->join.buffer != NULL ? NULL : reader->cursor.part->chunk.annex;
    return faro_delivery_next(delivery, ctx, message);
}

FARO_SLOW_PATH static faro_status_t next_run(faro_reader_t *reader, faro_message_t *message)
{
    if (faro_delivery_has_more(&reader->delivery)) {
        return faro_delivery_next(&reader->delivery, reader->cursor.store->ctx, message);
    }
    if (reader->head.next != NULL && reader->head.next != reader->head.end) {
        return damaged(reader);
    }
    faro_status_t status = reader->has_message ? end_run(reader) : FARO_OK;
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
    if (faro_reader_try_next(reader, message)) {
        return FARO_OK;
    }
    if (FARO_UNLIKELY(reader == NULL || message == NULL)) {
        return refuse_null();
    }
    return is_in_run(reader) ? next_in_run(reader, message) : next_run(reader, message);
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
    faro_status_t status = reader->join.buffer != NULL
                               ? hold_both(reader, reader->join.buffer, NULL, &run)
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
        faro_join_clear(&reader->join);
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

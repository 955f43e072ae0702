/* Readers: from an inbox's runs to their messages. */
#include "shuffler/read/reader.h"

#include "shuffler/device/device.h"
#include "shuffler/format/decode.h"
#include "shuffler/read/state.h"

#include <stdlib.h>

/* How far ahead a scattered run's records are prefetched. */
enum { PLACES_AHEAD = 8 };

faro_status_t faro_reader_open(faro_inbox_t *inbox, uint32_t first, uint32_t last,
                               faro_memory_kind_t kind, faro_stream_t stream,
                               faro_reader_t **reader)
{
    const faro_store_t *store = faro_box_store(faro_inbox_box(inbox));
    faro_reader_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("a reader");
    }
    *self = (faro_reader_t){.services = faro_store_services(store),
                            .delivery = {.kind = kind,
                                         .stream = stream,
                                         .services = faro_store_services(store),
                                         .meter = faro_store_meter(store)}};
    const faro_status_t status = faro_cursor_open(inbox, first, last, &self->cursor);
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    *reader = self;
    return FARO_OK;
}

void faro_reader_close(faro_reader_t *reader)
{
    if (reader != NULL) {
        faro_delivery_cleanup(&reader->delivery);
        faro_join_clear(&reader->join);
        faro_sealed_release(&reader->held.chunk);
        faro_cursor_close(reader->cursor);
        free(reader);
    }
}

FARO_SLOW_PATH static faro_status_t damaged(faro_reader_t *reader)
{
    reader->has_message = false;
    return faro_fail(FARO_ERR_CORRUPT,
                     "a message of partition %u from rank %d was damaged on its way to rank %d",
                     reader->head.partition, reader->head.source, reader->services->rank);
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
        head->ahead = head->places;
        reader->left_in_tail = 0;
    }
    return faro_decode(&reader->held.chunk, head, message) ? FARO_OK : damaged(reader);
}

/* Makes sure that the reader holds a run. */
static faro_status_t reach_run(faro_reader_t *reader)
{
    return reader->held.chunk.body == NULL ? faro_cursor_next(reader->cursor, &reader->held)
                                           : FARO_OK;
}

static faro_status_t next_joined(faro_reader_t *reader, faro_message_t *message)
{
    faro_reader_head_t *head = &reader->head;
    if (reader->join.buffer == NULL) {
        head->source = (int)reader->held.chunk.header.source;
        head->partition = reader->held.run.partition;
    }
    while (!faro_join_is_whole(&reader->join)) {
        faro_status_t status = reach_run(reader);
        if (status == FARO_OK) {
            status = faro_join_add(&reader->join, reader->services->buffers, &reader->held.chunk);
            status = status == FARO_ERR_CORRUPT ? FARO_END : status;
        }
        if (status != FARO_OK) {
            return status == FARO_END ? damaged(reader) : status;
        }
        faro_sealed_release(&reader->held.chunk);
    }
    reader->has_message = true;
    message->source = head->source;
    message->partition = head->partition;
    faro_join_read(&reader->join, message);
    return FARO_OK;
}

static faro_status_t end_run(faro_reader_t *reader)
{
    if (reader->delivery.count > 0) {
        const faro_status_t status = faro_delivery_end(&reader->delivery);
        if (status != FARO_OK) {
            return status;
        }
    }
    reader->has_message = false;
    faro_join_clear(&reader->join);
    faro_sealed_release(&reader->held.chunk);
    return FARO_OK;
}

/* Gives the first message of the run that is held, or the one that is being joined. */
static faro_status_t enter_run(faro_reader_t *reader, faro_message_t *message)
{
    const faro_sealed_t *chunk = &reader->held.chunk;
    if (reader->join.buffer != NULL || faro_chunk_is(&chunk->header, FARO_CHUNK_FRAGMENT)) {
        return next_joined(reader, message);
    }
    faro_reader_head_t *head = &reader->head;
    reader->has_message = true;
    faro_decode_begin(chunk, &reader->held.run, head);
    if (head->next == NULL && head->left > PLACES_AHEAD) {
        reader->left_in_tail = PLACES_AHEAD;
        head->left -= PLACES_AHEAD;
        head->ahead.next += PLACES_AHEAD;
    }
    return faro_decode(chunk, head, message) ? FARO_OK : damaged(reader);
}

/* Only damage stops it half-way, and then every later call meets the same damage. */
FARO_SLOW_PATH static faro_status_t deliver_run(faro_reader_t *reader, faro_message_t *message)
{
    faro_delivery_t *delivery = &reader->delivery;
    size_t count = 0;
    faro_status_t status = faro_delivery_reserve(delivery, faro_max(reader->held.run.messages, 1));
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
    delivery->body = reader->join.buffer != NULL ? reader->join.buffer : reader->held.chunk.body;
    delivery->external = reader->held.chunk.external;
    return faro_delivery_next(delivery, message);
}

FARO_SLOW_PATH static faro_status_t next_run(faro_reader_t *reader, faro_message_t *message)
{
    if (faro_delivery_has_more(&reader->delivery)) {
        return faro_delivery_next(&reader->delivery, message);
    }
    if (!faro_decode_ended_well(&reader->head)) {
        return damaged(reader);
    }
    faro_status_t status = reader->has_message ? end_run(reader) : FARO_OK;
    if (status != FARO_OK || (status = reach_run(reader)) != FARO_OK) {
        return status == FARO_END && reader->join.buffer != NULL ? damaged(reader) : status;
    }
    /* Once there is a device, even payloads that seem plain may be what a failed copy left. */
    return reader->delivery.kind == FARO_MEMORY_HOST && (reader->held.chunk.external == NULL ||
                                                         !faro_device_is_started(reader->services))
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

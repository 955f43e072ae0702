/* Keeping a reader's last message past the next. */
#include "opal/memory/memory.h"
#include "shuffler/format/record.h"
#include "shuffler/read/state.h"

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
        status = faro_buffer_view(reader->services->buffers, first, 0, release_both, second, hold);
    }
    if (status == FARO_OK) {
        faro_buffer_retain(first);
        faro_buffer_retain(second);
    }
    return status;
}

static faro_status_t check_keeping(const faro_reader_t *reader, faro_buffer_t *const *hold)
{
    if (reader == NULL || hold == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the reader, or the place for the hold, is NULL");
    }
    return reader->has_message
               ? FARO_OK
               : faro_fail(FARO_ERR_STATE, "there is no message to keep: the last call gave none");
}

static faro_buffer_t *body_of(const faro_reader_t *reader)
{
    return reader->join.buffer != NULL ? reader->join.buffer : reader->held.chunk.body;
}

faro_status_t faro_reader_keep(faro_reader_t *reader, faro_buffer_t **hold)
{
    faro_buffer_t *run;
    faro_status_t status = check_keeping(reader, hold);
    if (status != FARO_OK || (status = hold_both(reader, body_of(reader),
                                                 reader->held.chunk.external, &run)) != FARO_OK) {
        return status;
    }
    status = hold_both(reader, run, reader->delivery.copy, hold);
    faro_buffer_release(run);
    return status;
}

/* Whether the last message's block is mostly filled, and by its partition alone. */
static bool fills_its_block(const faro_reader_t *reader)
{
    const faro_sealed_t *chunk = &reader->held.chunk;
    return reader->join.buffer != NULL ||
           (!faro_chunk_is(&chunk->header, FARO_CHUNK_SCATTERED | FARO_CHUNK_LOG) &&
            chunk->external == NULL && 2 * chunk->header.end >= chunk->body->capacity);
}

static faro_status_t copy_out(const faro_reader_t *reader, faro_message_t *message,
                              faro_buffer_t **hold)
{
    const faro_record_layout_t layout =
        faro_record_layout(NULL, message->metadata_size, message->payload_size);
    const faro_status_t status = faro_memory_allocate(reader->services->buffers, FARO_MEMORY_HOST,
                                                      layout.size, FARO_NEED_NOW, hold);
    if (status != FARO_OK) {
        return status;
    }
    faro_buffer_disown(*hold);
    char *record = (*hold)->data;
    faro_record_write(record, layout, message->metadata, message->metadata_size, message->payload,
                      message->payload_size);
    message->metadata = record + layout.metadata;
    message->payload = record + layout.payload;
    return FARO_OK;
}

faro_status_t faro_reader_detach(faro_reader_t *reader, faro_message_t *message,
                                 faro_buffer_t **hold)
{
    const faro_status_t status = check_keeping(reader, hold);
    if (status != FARO_OK) {
        return status;
    }
    if (message == NULL || reader->delivery.kind != FARO_MEMORY_HOST) {
        return faro_fail(FARO_ERR_INVALID,
                         "the message is NULL, or its reader is not one of host memory");
    }
    if (!fills_its_block(reader) || !faro_buffer_disown(body_of(reader))) {
        return copy_out(reader, message, hold);
    }
    *hold = faro_buffer_retain(body_of(reader));
    return FARO_OK;
}

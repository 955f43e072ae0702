/* Records as the chunks of an outbox. */
#include "shuffler/aggregator/queues.h"

faro_status_t faro_queue_push(faro_outbox_t *queues, const faro_pipe_record_t *record)
{
    faro_sealed_t chunk = {
        .header = {.writer = record->label, .first = record->path, .end = record->size},
        .body = faro_buffer_retain(record->buffer)};
    return faro_outbox_push(queues, record->peer, &chunk);
}

size_t faro_queue_peek(faro_outbox_t *queues, int rank)
{
    faro_chunk_header_t header;
    return faro_outbox_peek(queues, rank, &header) ? header.end : 0;
}

faro_status_t faro_queue_take(faro_outbox_t *queues, int rank, faro_pipe_fn take, void *arg)
{
    faro_sealed_t chunk;
    faro_status_t status = faro_outbox_first(queues, rank, &chunk);
    if (status != FARO_OK) {
        return status;
    }
    faro_pipe_record_t record = {.peer = rank,
                                 .label = chunk.header.writer,
                                 .path = (faro_path_t)chunk.header.first,
                                 .data = faro_buffer_data(chunk.body),
                                 .size = chunk.header.end,
                                 .buffer = chunk.body};
    status = take(&record, arg);
    faro_sealed_release(&chunk);
    return status == FARO_OK ? faro_outbox_pop(queues, rank) : status;
}

/* The messages that have reached this rank. A stream is read by swapping its inbox for an empty
 * one, so each take reads as a finished shuffle does. */
#include "shuffler/incoming.h"

#include "opal/memory/memory.h"
#include "shuffler/read/reader.h"

#include <stdlib.h>

static faro_status_t create_inbox(const faro_incoming_t *incoming, faro_inbox_t **inbox)
{
    return faro_inbox_create(incoming->store, incoming->routes->num_local,
                             incoming->routes->num_partitions, inbox);
}

faro_status_t faro_incoming_init(faro_incoming_t *incoming, const faro_routes_t *routes,
                                 faro_store_t *store, int stream_ranks)
{
    *incoming = (faro_incoming_t){
        .routes = routes,
        .store = store,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .tallies = calloc(faro_max(routes->num_local, 1), sizeof incoming->tallies[0]),
        .next_sequences = stream_ranks > 0 ? calloc((size_t)stream_ranks, sizeof(uint32_t)) : NULL,
        .is_empty = true,
        .reading_lock = PTHREAD_MUTEX_INITIALIZER};
    if (incoming->tallies == NULL || (stream_ranks > 0 && incoming->next_sequences == NULL)) {
        return faro_fail_no_memory("the table of partitions");
    }
    return create_inbox(incoming, &incoming->inbox);
}

void faro_incoming_cleanup(faro_incoming_t *incoming)
{
    faro_inbox_release(incoming->inbox);
    free(incoming->tallies);
    free(incoming->next_sequences);
}

/* Adding. These need the lock, but for the two public calls. */

static faro_tally_t *tally_of(const faro_incoming_t *incoming, uint32_t partition)
{
    return &incoming->tallies[faro_routes_local_index(incoming->routes, partition)];
}

static void count(const faro_incoming_t *incoming, uint32_t partition, uint64_t messages,
                  uint64_t bytes)
{
    faro_tally_t *tally = tally_of(incoming, partition);
    tally->messages += messages;
    tally->bytes = (tally->bytes + bytes) & INT64_MAX;
}

static void count_chunk(const faro_incoming_t *incoming, const faro_sealed_t *chunk)
{
    const faro_chunk_header_t *header = &chunk->header;
    const char *body = faro_buffer_data(chunk->body);
    if (faro_chunk_is(header, FARO_CHUNK_LOG)) {
        faro_log_walk_t walk = faro_log_walk(header, body);
        for (const faro_log_tag_t *tag; (tag = faro_log_next(&walk)) != NULL;) {
            count(incoming, tag->partition, 1, faro_log_message_size(tag));
        }
        return;
    }
    for (uint32_t number = 0; number < header->num_runs; number++) {
        const faro_run_t run = faro_chunk_run(header, body, number);
        count(incoming, run.partition, run.messages, run.bytes);
    }
}

static void track_gaps(faro_incoming_t *incoming, const faro_chunk_header_t *header,
                       bool is_from_peer)
{
    if (faro_chunk_is(header, FARO_CHUNK_FRAGMENT)) {
        incoming->missing_fragment_bytes += header->bytes - header->end;
    }
    if (!is_from_peer) {
        return;
    }
    uint32_t *next = &incoming->next_sequences[header->source];
    const uint32_t skipped = header->sequence - *next;
    if (skipped <= INT32_MAX) {
        incoming->missing_chunks += skipped;
        *next = header->sequence + 1;
    } else {
        incoming->missing_chunks--;
    }
}

static void update_can_take(faro_incoming_t *incoming)
{
    if (incoming->next_sequences != NULL) {
        incoming->can_take = !incoming->is_empty && !incoming->is_closed &&
                             incoming->missing_chunks == 0 && incoming->missing_fragment_bytes == 0;
    }
}

faro_status_t faro_incoming_add(faro_incoming_t *incoming, faro_sealed_t *chunk, bool is_from_peer)
{
    pthread_mutex_lock(&incoming->lock);
    count_chunk(incoming, chunk);
    if (incoming->next_sequences != NULL) {
        track_gaps(incoming, &chunk->header, is_from_peer);
    }
    const faro_status_t status = faro_inbox_add(incoming->inbox, chunk);
    incoming->is_empty = false;
    incoming->is_closed |= status != FARO_OK;
    update_can_take(incoming);
    pthread_mutex_unlock(&incoming->lock);
    return status;
}

faro_status_t faro_incoming_log(faro_incoming_t *incoming, const faro_records_t *records,
                                bool is_broadcast)
{
    pthread_mutex_lock(&incoming->lock);
    for (uint32_t i = 0; i < records->count; i++) {
        count(incoming, records->entries[i].partition, 1, records->entries[i].bytes);
    }
    const faro_status_t status = faro_inbox_log(incoming->inbox, *records, is_broadcast);
    incoming->is_empty = false;
    incoming->is_closed |= status != FARO_OK;
    update_can_take(incoming);
    pthread_mutex_unlock(&incoming->lock);
    return status;
}

faro_tally_t faro_incoming_tally(faro_incoming_t *incoming, uint32_t partition)
{
    pthread_mutex_lock(&incoming->lock);
    const faro_tally_t tally = *tally_of(incoming, partition);
    pthread_mutex_unlock(&incoming->lock);
    return tally;
}

/* The inbox stays the same under either lock. */

faro_status_t faro_incoming_seal(faro_incoming_t *incoming)
{
    pthread_mutex_lock(&incoming->reading_lock);
    faro_status_t status = faro_inbox_seal(incoming->inbox);
    if (status == FARO_OK &&
        (incoming->missing_chunks > 0 || incoming->missing_fragment_bytes > 0)) {
        status = faro_fail(FARO_ERR_CORRUPT, "a chunk of the stream is missing, or came twice");
    }
    pthread_mutex_unlock(&incoming->reading_lock);
    return status;
}

void faro_incoming_close(faro_incoming_t *incoming)
{
    pthread_mutex_lock(&incoming->reading_lock);
    pthread_mutex_lock(&incoming->lock);
    incoming->is_closed = true;
    update_can_take(incoming);
    pthread_mutex_unlock(&incoming->lock);
    faro_inbox_close(incoming->inbox);
    pthread_mutex_unlock(&incoming->reading_lock);
}

faro_status_t faro_incoming_spill(faro_incoming_t *incoming, faro_memory_kind_t kind, size_t amount,
                                  size_t *freed)
{
    /* An inbox that is taken meanwhile is not freed before this lock is let go. */
    faro_buffer_manager_t *buffers = faro_store_services(incoming->store)->buffers;
    faro_memory_lock_spilling(buffers);
    pthread_mutex_lock(&incoming->lock);
    faro_box_t *box = faro_inbox_box(incoming->inbox);
    pthread_mutex_unlock(&incoming->lock);
    const faro_status_t status = faro_box_spill(box, kind, amount, freed);
    faro_memory_unlock_spilling(buffers);
    return status;
}

faro_status_t faro_incoming_extract(faro_incoming_t *incoming, uint32_t partition,
                                    faro_memory_kind_t kind, faro_stream_t stream,
                                    faro_reader_t **reader)
{
    pthread_mutex_lock(&incoming->reading_lock);
    pthread_mutex_lock(&incoming->lock);
    faro_tally_t *tally = tally_of(incoming, partition);
    const faro_status_t status =
        tally->is_extracted
            ? faro_fail(FARO_ERR_STATE, "partition %u has been extracted already", partition)
            : faro_reader_open(incoming->inbox, partition, partition, kind, stream, reader);
    if (status == FARO_OK) {
        tally->is_extracted = true;
        incoming->has_extracted = true;
    }
    pthread_mutex_unlock(&incoming->lock);
    pthread_mutex_unlock(&incoming->reading_lock);
    return status;
}

/* Swaps the inbox for `*inbox` if it can be taken. It needs the reading lock. */
static faro_status_t swap_inbox(faro_incoming_t *incoming, faro_inbox_t **inbox)
{
    if (incoming->has_extracted) {
        return faro_fail(FARO_ERR_STATE,
                         "nothing can be taken once a partition has been extracted");
    }
    pthread_mutex_lock(&incoming->lock);
    const bool can_take = incoming->can_take;
    if (can_take) {
        faro_inbox_t *full = incoming->inbox;
        incoming->inbox = *inbox;
        *inbox = full;
        incoming->is_empty = true;
        update_can_take(incoming);
    }
    pthread_mutex_unlock(&incoming->lock);
    return can_take ? FARO_OK : FARO_ERR_AGAIN;
}

faro_status_t faro_incoming_take(faro_incoming_t *incoming, faro_reader_t **reader)
{
    if (!incoming->can_take) {
        return FARO_ERR_AGAIN;
    }
    faro_inbox_t *inbox;
    faro_status_t status = create_inbox(incoming, &inbox);
    if (status != FARO_OK) {
        return status;
    }
    pthread_mutex_lock(&incoming->reading_lock);
    status = swap_inbox(incoming, &inbox);
    pthread_mutex_unlock(&incoming->reading_lock);
    if (status == FARO_OK && (status = faro_inbox_seal(inbox)) == FARO_OK) {
        status = faro_reader_open(inbox, 0, UINT32_MAX, FARO_MEMORY_HOST, NULL, reader);
    }
    faro_inbox_release(inbox);
    return status;
}

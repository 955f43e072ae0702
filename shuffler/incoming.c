/*
 * The messages that have reached this rank. A stream is read by swapping its inbox for an empty
 * one, so each take reads as a finished shuffle does.
 *
 * A rank has a gap while one of its chunks is overtaken, or one of its messages has come in part. A
 * busy stream may never be free of gaps. So the inbox is swapped all the same, and each rank that
 * has a gap goes on filling the older one until that gap has closed.
 */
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
        .gaps = stream_ranks > 0 ? calloc((size_t)stream_ranks, sizeof(faro_gap_t)) : NULL,
        .is_empty = true,
        .reading_lock = PTHREAD_MUTEX_INITIALIZER};
    if (incoming->tallies == NULL || (stream_ranks > 0 && incoming->gaps == NULL)) {
        return faro_fail_no_memory("the table of partitions");
    }
    return create_inbox(incoming, &incoming->inbox);
}

void faro_incoming_cleanup(faro_incoming_t *incoming)
{
    faro_inbox_release(incoming->inbox);
    faro_inbox_release(incoming->older);
    free(incoming->tallies);
    free(incoming->gaps);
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

static bool is_open(const faro_gap_t *gap)
{
    return gap->chunks > 0 || gap->fragment_bytes > 0;
}

static bool is_awaited(const faro_incoming_t *incoming, uint32_t source)
{
    return incoming->older != NULL && is_open(&incoming->gaps[source]) &&
           incoming->gaps[source].swaps != incoming->swaps;
}

static faro_inbox_t *inbox_for(const faro_incoming_t *incoming, uint32_t source)
{
    return is_awaited(incoming, source) ? incoming->older : incoming->inbox;
}

static void track_gap(faro_incoming_t *incoming, const faro_chunk_header_t *header,
                      bool is_from_peer)
{
    faro_gap_t *gap = &incoming->gaps[header->source];
    const bool was_open = is_open(gap);
    const bool was_awaited = is_awaited(incoming, header->source);
    if (faro_chunk_is(header, FARO_CHUNK_FRAGMENT)) {
        gap->fragment_bytes += header->bytes - header->end;
    }
    const uint32_t skipped = header->sequence - gap->next_sequence;
    if (is_from_peer && skipped <= INT32_MAX) {
        gap->chunks += skipped;
        gap->next_sequence = header->sequence + 1;
    } else if (is_from_peer) {
        gap->chunks--;
    }
    if (!was_open && is_open(gap)) {
        incoming->num_open_gaps++;
        gap->swaps = incoming->swaps;
    } else if (was_open && !is_open(gap)) {
        incoming->num_open_gaps--;
        incoming->num_awaited -= was_awaited;
    }
}

static void update_can_take(faro_incoming_t *incoming)
{
    if (incoming->gaps != NULL) {
        incoming->can_take =
            !incoming->is_closed &&
            (incoming->older != NULL ? incoming->num_awaited == 0 : !incoming->is_empty);
    }
}

static void end_adding(faro_incoming_t *incoming, const faro_inbox_t *inbox, faro_status_t status)
{
    incoming->is_empty &= inbox != incoming->inbox;
    incoming->is_closed |= status != FARO_OK;
    update_can_take(incoming);
}

faro_status_t faro_incoming_add(faro_incoming_t *incoming, faro_sealed_t *chunk, bool is_from_peer)
{
    pthread_mutex_lock(&incoming->lock);
    faro_inbox_t *inbox = inbox_for(incoming, chunk->header.source);
    count_chunk(incoming, chunk);
    if (incoming->gaps != NULL) {
        track_gap(incoming, &chunk->header, is_from_peer);
    }
    const faro_status_t status = faro_inbox_add(inbox, chunk);
    end_adding(incoming, inbox, status);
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
    faro_inbox_t *inbox = inbox_for(incoming, (uint32_t)faro_store_services(incoming->store)->rank);
    const faro_status_t status = faro_inbox_log(inbox, *records, is_broadcast);
    end_adding(incoming, inbox, status);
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

/* The inboxes stay the same under either lock. */

/* What a stream has left may be extracted, and that reads one inbox. */
static void join_inboxes(faro_incoming_t *incoming)
{
    faro_buffer_manager_t *buffers = faro_store_services(incoming->store)->buffers;
    faro_memory_lock_spilling(buffers);
    pthread_mutex_lock(&incoming->reading_lock);
    pthread_mutex_lock(&incoming->lock);
    faro_inbox_t *older = incoming->older;
    if (older != NULL) {
        faro_inbox_absorb(incoming->inbox, older);
        incoming->older = NULL;
        incoming->is_empty = false;
        update_can_take(incoming);
    }
    pthread_mutex_unlock(&incoming->lock);
    pthread_mutex_unlock(&incoming->reading_lock);
    faro_inbox_release(older);
    faro_memory_unlock_spilling(buffers);
}

faro_status_t faro_incoming_seal(faro_incoming_t *incoming)
{
    if (incoming->num_open_gaps > 0) {
        return faro_fail(FARO_ERR_CORRUPT, "a chunk of the stream is missing, or came twice");
    }
    if (incoming->gaps != NULL) {
        join_inboxes(incoming);
    }
    pthread_mutex_lock(&incoming->reading_lock);
    const faro_status_t status = faro_inbox_seal(incoming->inbox);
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
    if (incoming->older != NULL) {
        faro_inbox_close(incoming->older);
    }
    pthread_mutex_unlock(&incoming->reading_lock);
}

faro_status_t faro_incoming_spill(faro_incoming_t *incoming, faro_memory_kind_t kind, size_t amount,
                                  size_t *freed)
{
    /* An inbox that is taken meanwhile is not freed before this lock is let go. */
    faro_buffer_manager_t *buffers = faro_store_services(incoming->store)->buffers;
    faro_memory_lock_spilling(buffers);
    pthread_mutex_lock(&incoming->lock);
    faro_inbox_t *inbox = incoming->inbox;
    faro_inbox_t *older = incoming->older;
    pthread_mutex_unlock(&incoming->lock);
    size_t done = 0;
    faro_status_t status = faro_box_spill(faro_inbox_box(inbox), kind, amount, &done);
    if (status == FARO_OK && older != NULL && done < amount) {
        status = faro_box_spill(faro_inbox_box(older), kind, amount - done, &done);
    }
    *freed += done;
    faro_memory_unlock_spilling(buffers);
    return status;
}

/* The shuffle may have finished before the loss, so it cannot fail for it. */
static faro_status_t check_whole(const faro_incoming_t *incoming)
{
    const faro_status_t loss = incoming->loss;
    return loss == FARO_OK
               ? FARO_OK
               : faro_fail(loss, "an earlier take has lost messages: %s", faro_status_string(loss));
}

faro_status_t faro_incoming_extract(faro_incoming_t *incoming, uint32_t partition,
                                    faro_memory_kind_t kind, faro_stream_t stream,
                                    faro_reader_t **reader)
{
    const faro_status_t loss = check_whole(incoming);
    if (loss != FARO_OK) {
        return loss;
    }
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

/* Gives an inbox that is whole. If it puts `*spare` to use, that becomes NULL. It needs the reading
 * lock. */
static faro_status_t take_inbox(faro_incoming_t *incoming, faro_inbox_t **spare,
                                faro_inbox_t **taken)
{
    if (incoming->has_extracted) {
        return faro_fail(FARO_ERR_STATE,
                         "nothing can be taken once a partition has been extracted");
    }
    pthread_mutex_lock(&incoming->lock);
    if (incoming->can_take && incoming->older == NULL) {
        incoming->older = incoming->inbox;
        incoming->inbox = *spare;
        *spare = NULL;
        incoming->is_empty = true;
        incoming->swaps++;
        incoming->num_awaited = incoming->num_open_gaps;
    }
    const bool is_whole = incoming->can_take && incoming->num_awaited == 0;
    if (is_whole) {
        *taken = incoming->older;
        incoming->older = NULL;
    }
    update_can_take(incoming);
    pthread_mutex_unlock(&incoming->lock);
    return is_whole ? FARO_OK : FARO_ERR_AGAIN;
}

faro_status_t faro_incoming_take(faro_incoming_t *incoming, faro_reader_t **reader)
{
    faro_status_t status = check_whole(incoming);
    if (status != FARO_OK || !incoming->can_take) {
        return status != FARO_OK ? status : FARO_ERR_AGAIN;
    }
    faro_inbox_t *spare;
    status = create_inbox(incoming, &spare);
    if (status != FARO_OK) {
        return status;
    }
    faro_inbox_t *taken = NULL;
    pthread_mutex_lock(&incoming->reading_lock);
    status = take_inbox(incoming, &spare, &taken);
    pthread_mutex_unlock(&incoming->reading_lock);
    if (status == FARO_OK && (status = faro_inbox_seal(taken)) == FARO_OK) {
        status = faro_reader_open(taken, 0, UINT32_MAX, FARO_MEMORY_HOST, NULL, reader);
    }
    if (status != FARO_OK && taken != NULL) {
        incoming->loss = status;
    }
    faro_inbox_release(taken);
    faro_inbox_release(spare);
    return status;
}

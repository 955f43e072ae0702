/* A bucket's blocks: where they come from, and how they reach the pipe, at once or as a backlog. */
#include "opal/memory/memory.h"
#include "shuffler/aggregator/aggregator.h"

/* So much may wait in memory for ranks that are not consuming. */
#define BACKLOG_IN_MEMORY (16 * FARO_MIB)

static void count_sent(faro_aggregator_t *aggregator, const faro_pipe_record_t *record)
{
    faro_meter_t *meter = aggregator->ctx->meter;
    aggregator->moves++;
    if (FARO_UNLIKELY(meter != NULL) && faro_record_kind(record) == FARO_RECORD_ITEMS) {
        faro_count_chunk(meter, FARO_SENT, record->peer, record->path,
                         record->size / aggregator->item_size, record->size);
    }
}

/* Whether a record for this rank may go to its pipe now, without overtaking another. */
static bool is_next_in_line(const faro_aggregator_t *aggregator, const faro_round_t *round,
                            int rank)
{
    return round == &aggregator->current && round->buckets[rank].backlog == 0;
}

/* FARO_ERR_AGAIN if the peer has no room. */
static faro_status_t send_record(faro_pipe_record_t *record, void *arg)
{
    faro_aggregator_t *aggregator = arg;
    const faro_status_t status = faro_pipes_send(
        aggregator->pipes, record, faro_context_checksums(aggregator->ctx, record->peer));
    if (status == FARO_OK) {
        count_sent(aggregator, record);
    }
    return status;
}

static faro_status_t deliver_own(faro_pipe_record_t *record, void *arg)
{
    faro_aggregator_t *aggregator = arg;
    record->path = FARO_PATH_LOCAL;
    count_sent(aggregator, record);
    return faro_aggregator_deliver(aggregator, record);
}

static faro_status_t add_to_backlog(const faro_aggregator_t *aggregator, faro_round_t *round,
                                    const faro_pipe_record_t *record)
{
    const faro_status_t status = faro_queue_push(round->backlogs, record);
    if (status != FARO_OK) {
        return status;
    }
    if (round->num_waiting == 0) {
        round->unspilled = 0;
    }
    if (round->buckets[record->peer].backlog++ == 0) {
        round->waiting[round->num_waiting++] = record->peer;
    }
    round->unspilled += round == &aggregator->current ? record->size : 0;
    if (round->unspilled >= BACKLOG_IN_MEMORY) {
        /* If this fails, the backlogs stay in memory for as long as the limit allows. */
        size_t freed = 0;
        (void)faro_box_spill(faro_outbox_box(round->backlogs), FARO_MEMORY_HOST, round->unspilled,
                             &freed);
        round->unspilled = 0;
    }
    return FARO_OK;
}

/* Passes on a record that lies in a ring's block, or else in a buffer, whose reference it takes. */
static faro_status_t pass_on(faro_aggregator_t *aggregator, faro_round_t *round,
                             faro_pipe_record_t *record)
{
    if (record->buffer == NULL) {
        faro_pipes_commit(aggregator->pipes, record->peer, record->label, record->size);
        record->path = FARO_PATH_IN_PLACE;
        count_sent(aggregator, record);
        return FARO_OK;
    }
    const bool may_go = is_next_in_line(aggregator, round, record->peer);
    if (may_go && record->peer == aggregator->ctx->rank) {
        const faro_status_t status = deliver_own(record, aggregator);
        faro_buffer_release(aggregator->own_block);
        aggregator->own_block = record->buffer;
        return status;
    }
    faro_status_t status = may_go ? send_record(record, aggregator) : FARO_ERR_AGAIN;
    if (status == FARO_ERR_AGAIN) {
        status = add_to_backlog(aggregator, round, record);
    }
    faro_buffer_release(record->buffer);
    return status;
}

/* Finds room for a record of `size` bytes. `*buffer` is NULL if that is in a ring. */
static faro_status_t find_block(faro_aggregator_t *aggregator, const faro_round_t *round, int rank,
                                size_t size, char **block, faro_buffer_t **buffer)
{
    *buffer = NULL;
    *block = is_next_in_line(aggregator, round, rank) ? faro_pipes_reserve(aggregator->pipes, rank)
                                                      : NULL;
    if (*block != NULL) {
        return FARO_OK;
    }
    if (rank == aggregator->ctx->rank && aggregator->own_block != NULL) {
        *buffer = aggregator->own_block;
        *block = (*buffer)->data;
        aggregator->own_block = NULL;
        return FARO_OK;
    }
    const faro_status_t status = faro_memory_allocate(
        aggregator->ctx->services.buffers, FARO_MEMORY_HOST, size, FARO_NEED_OUTGOING, buffer);
    if (status == FARO_OK) {
        *block = (*buffer)->data;
    }
    return status;
}

faro_status_t faro_bucket_open(faro_aggregator_t *aggregator, faro_round_t *round, int rank)
{
    faro_bucket_t *bucket = &round->buckets[rank];
    const size_t capacity = faro_pipes_capacity(aggregator->pipes, rank);
    const size_t size = capacity - capacity % aggregator->item_size;
    const faro_status_t status =
        find_block(aggregator, round, rank, size, &bucket->start, &bucket->buffer);
    if (status == FARO_OK) {
        round->spaces[rank] = (faro_bucket_space_t){bucket->start, bucket->start + size};
    }
    return status;
}

faro_status_t faro_bucket_seal(faro_aggregator_t *aggregator, faro_round_t *round, int rank)
{
    faro_bucket_t *bucket = &round->buckets[rank];
    if (bucket->start == NULL) {
        return FARO_OK;
    }
    faro_pipe_record_t record = {.peer = rank,
                                 .label = FARO_RECORD_ITEMS | round->parity,
                                 .data = bucket->start,
                                 .size = (size_t)(round->spaces[rank].next - bucket->start),
                                 .buffer = bucket->buffer};
    bucket->sealed += record.size;
    bucket->start = NULL;
    bucket->buffer = NULL;
    round->spaces[rank] = (faro_bucket_space_t){0};
    return pass_on(aggregator, round, &record);
}

faro_status_t faro_bucket_send(faro_aggregator_t *aggregator, int peer, faro_record_kind_t kind,
                               const void *data, size_t size)
{
    faro_round_t *round = &aggregator->current;
    faro_pipe_record_t record = {.peer = peer, .label = kind | round->parity, .size = size};
    char *block;
    const faro_status_t status = find_block(aggregator, round, peer, size, &block, &record.buffer);
    if (status != FARO_OK) {
        return status;
    }
    record.data = memcpy(block, data, size);
    return pass_on(aggregator, round, &record);
}

/* FARO_ERR_AGAIN if the peer has no room. A record is read back from disk only once it has. */
static faro_status_t send_first(faro_aggregator_t *aggregator, int peer)
{
    faro_outbox_t *backlogs = aggregator->current.backlogs;
    return faro_pipes_can_send(aggregator->pipes, peer, faro_queue_peek(backlogs, peer))
               ? faro_queue_take(backlogs, peer, send_record, aggregator)
               : FARO_ERR_AGAIN;
}

static faro_status_t send_backlog(faro_aggregator_t *aggregator, int peer)
{
    faro_bucket_t *bucket = &aggregator->current.buckets[peer];
    for (; bucket->backlog > 0; bucket->backlog--) {
        const faro_status_t status = send_first(aggregator, peer);
        if (status != FARO_OK) {
            return status == FARO_ERR_AGAIN ? FARO_OK : status;
        }
        bucket->is_absent = false;
    }
    return FARO_OK;
}

static faro_status_t deliver_from_backlog(faro_aggregator_t *aggregator)
{
    faro_round_t *round = &aggregator->current;
    const int rank = aggregator->ctx->rank;
    round->buckets[rank].backlog--;
    round->buckets[rank].is_absent = false;
    return faro_queue_take(round->backlogs, rank, deliver_own, aggregator);
}

faro_status_t faro_buckets_send_backlogs(faro_aggregator_t *aggregator)
{
    faro_round_t *round = &aggregator->current;
    for (size_t i = round->num_waiting; i-- > 0;) {
        const int rank = round->waiting[i];
        const faro_status_t status = rank == aggregator->ctx->rank
                                         ? deliver_from_backlog(aggregator)
                                         : send_backlog(aggregator, rank);
        if (status != FARO_OK) {
            return status;
        }
        if (round->buckets[rank].backlog == 0) {
            round->waiting[i] = round->waiting[--round->num_waiting];
        }
    }
    return FARO_OK;
}

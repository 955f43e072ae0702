/* The pump: the task that moves a shuffler's chunks between its store and its channel. */
#include "opal/memory/memory.h"
#include "shuffler/device/device.h"

#include <stdlib.h>

static faro_status_t from_exchange(faro_shuffler_t *shuffler, faro_status_t status)
{
    if (status < 0 && status != FARO_ERR_AGAIN) {
        faro_shuffler_fail_as_told(shuffler, status);
    }
    return status;
}

static size_t payload_size_of(const faro_chunk_header_t *header)
{
    return header->annex_size > 0 ? header->annex_size : faro_chunk_body_size(header);
}

/* Releases the chunk, unless it gives FARO_ERR_AGAIN or the device has failed. */
static faro_status_t send_chunk(faro_shuffler_t *shuffler, int peer, faro_sealed_t *sealed)
{
    /* A spill may have started to move the annex since the chunk was found ready. */
    const faro_status_t readiness =
        sealed->annex != NULL ? faro_device_check_annex(shuffler, sealed->annex) : FARO_OK;
    if (readiness != FARO_OK) {
        return readiness;
    }
    faro_chunk_header_t *header = &sealed->header;
    faro_chunk_stamp(header, sealed->body->data, sealed->annex != NULL ? sealed->annex->data : NULL,
                     shuffler->ctx->config.checksum);
    faro_chunk_t chunk = {.struct_size = sizeof chunk,
                          .peer = peer,
                          .metadata = header,
                          .metadata_size = sizeof *header,
                          .payload = sealed->body,
                          .payload_size = payload_size_of(header)};
    char *joined = NULL;
    if (sealed->annex != NULL) {
        chunk.metadata_size += faro_chunk_body_size(header);
        chunk.metadata = joined = malloc(chunk.metadata_size);
        chunk.payload = sealed->annex;
        if (joined == NULL) {
            faro_sealed_release(sealed);
            return faro_fail_no_memory("a chunk's metadata");
        }
        memcpy(joined, header, sizeof *header);
        memcpy(joined + sizeof *header, sealed->body->data, faro_chunk_body_size(header));
    }
    const faro_status_t status = from_exchange(
        shuffler, shuffler->exchange->send(shuffler->exchange, shuffler->channel, &chunk));
    free(joined);
    shuffler->was_refused |= status == FARO_ERR_AGAIN;
    if (status == FARO_OK) {
        faro_store_count(shuffler->store, FARO_SENT, peer, chunk.path, header);
    }
    if (status != FARO_ERR_AGAIN) {
        faro_sealed_release(sealed);
    }
    return status;
}

static bool can_send(faro_shuffler_t *shuffler, int peer, const faro_chunk_header_t *header)
{
    faro_exchange_t *exchange = shuffler->exchange;
    const bool can = exchange->can_send(exchange, shuffler->channel, peer, payload_size_of(header));
    shuffler->was_refused |= !can;
    return can;
}

/* A stall lasts from a round of sending in which a chunk is refused, until one in which none is. */
static void time_stall(faro_shuffler_t *shuffler)
{
    if (shuffler->was_refused) {
        faro_range_begin(shuffler->store->meter, FARO_TIMER_CREDIT_STALL, &shuffler->stall);
    } else {
        faro_range_end(shuffler->store->meter, &shuffler->stall);
    }
    shuffler->was_refused = false;
}

/* A chunk is taken from the store, where it can spill, only once the exchange has room for it. */
static faro_status_t send_to(faro_shuffler_t *shuffler, int peer)
{
    faro_chunk_header_t next;
    faro_status_t status = FARO_OK;
    while (status == FARO_OK && faro_store_peek_outgoing(shuffler->store, peer, &next) &&
           can_send(shuffler, peer, &next)) {
        status = next.annex_size > 0 ? faro_device_prepare_outgoing(shuffler, peer) : FARO_OK;
        if (status == FARO_ERR_AGAIN) {
            return FARO_OK;
        }
        if (status == FARO_OK) {
            shuffler->held_peer = peer;
            status = faro_store_take_outgoing(shuffler->store, peer, &shuffler->held);
        }
        if (status == FARO_OK) {
            status = send_chunk(shuffler, peer, &shuffler->held);
        }
    }
    return status;
}

static faro_status_t send_chunks(faro_shuffler_t *shuffler)
{
    faro_store_t *store = shuffler->store;
    const bool has_sealed_all = shuffler->stage == FARO_STAGE_DRAINING;
    faro_status_t status = shuffler->held.body != NULL
                               ? send_chunk(shuffler, shuffler->held_peer, &shuffler->held)
                               : FARO_OK;
    for (size_t count = faro_store_num_waiting(store); count > 0 && status == FARO_OK; count--) {
        const int peer = faro_store_take_peer(store);
        status = send_to(shuffler, peer);
        faro_store_return_peer(store, peer);
    }
    time_stall(shuffler);
    if (status == FARO_OK && has_sealed_all && faro_store_num_waiting(store) == 0) {
        shuffler->has_sent_all = true;
        status = from_exchange(shuffler,
                               shuffler->exchange->finish(shuffler->exchange, shuffler->channel));
    }
    return status == FARO_ERR_AGAIN ? FARO_OK : status;
}

static faro_status_t check_ownership(const faro_shuffler_t *shuffler, const faro_sealed_t *sealed)
{
    const faro_routes_t *routes = &shuffler->routes;
    const faro_chunk_header_t *header = &sealed->header;
    for (uint32_t number = 0; number < header->num_runs; number++) {
        const uint32_t partition = faro_chunk_run(header, sealed->body->data, number).partition;
        if (partition >= routes->num_partitions ||
            faro_routes_owner(routes, partition) != shuffler->ctx->rank ||
            routes->of[partition].lane != routes->of[header->first].lane) {
            return faro_fail(FARO_ERR_MISMATCH,
                             "it has a message for partition %u, which rank %d does not own",
                             partition, shuffler->ctx->rank);
        }
    }
    return FARO_OK;
}

/* `sealed` has the chunk's payload afterwards, whatever this returns. */
static faro_status_t unwrap(const faro_shuffler_t *shuffler, const faro_chunk_t *chunk,
                            faro_sealed_t *sealed)
{
    *sealed = (faro_sealed_t){.body = chunk->payload};
    if (chunk->metadata_size < sizeof sealed->header || chunk->payload == NULL) {
        return faro_fail(FARO_ERR_CORRUPT, "it was damaged on its way: a part is missing");
    }
    memcpy(&sealed->header, chunk->metadata, sizeof sealed->header);
    const size_t body_size = chunk->metadata_size - sizeof sealed->header;
    if (chunk->payload->kind == FARO_MEMORY_DEVICE &&
        (body_size == 0 || (sealed->header.flags & FARO_CHUNK_CHECKSUMMED) != 0)) {
        return faro_fail(FARO_ERR_CORRUPT, "what the host must read of it is on the device");
    }
    if (body_size == 0) {
        return faro_chunk_validate(&sealed->header, sealed->body->data, chunk->payload_size, NULL,
                                   0);
    }
    sealed->annex = chunk->payload;
    sealed->body = NULL;
    const faro_status_t status = faro_memory_allocate(
        shuffler->ctx->services.buffers, FARO_MEMORY_HOST, body_size, FARO_NEED_NOW, &sealed->body);
    if (status != FARO_OK) {
        return status;
    }
    memcpy(sealed->body->data, (const char *)chunk->metadata + sizeof sealed->header, body_size);
    return faro_chunk_validate(&sealed->header, sealed->body->data, body_size, sealed->annex->data,
                               chunk->payload_size);
}

static faro_status_t accept_chunk(faro_shuffler_t *shuffler, const faro_chunk_t *chunk)
{
    faro_sealed_t sealed;
    faro_status_t status = unwrap(shuffler, chunk, &sealed);
    if (status == FARO_OK) {
        status = check_ownership(shuffler, &sealed);
    }
    if (status == FARO_OK && faro_chunk_source(&sealed.header) != chunk->peer) {
        status = faro_fail(FARO_ERR_CORRUPT, "it is damaged: its id is one of rank %d",
                           faro_chunk_source(&sealed.header));
    }
    if (status == FARO_OK && (sealed.header.flags & FARO_CHUNK_FROM_DEVICE) != 0) {
        status = faro_device_upload(shuffler->store, &sealed);
    }
    if (status != FARO_OK) {
        faro_sealed_release(&sealed);
        return faro_fail_while(status, "cannot accept a chunk from rank %d", chunk->peer);
    }
    faro_store_count(shuffler->store, FARO_RECEIVED, chunk->peer, chunk->path, &sealed.header);
    status = faro_store_add(shuffler->store, &shuffler->routes, &sealed);
    /* Some chunks took their memory where spilling was not allowed. */
    return status == FARO_OK ? faro_memory_make_room(shuffler->ctx->services.buffers) : status;
}

/* FARO_END after the last chunk. */
static faro_status_t receive_chunks(faro_shuffler_t *shuffler)
{
    faro_exchange_t *exchange = shuffler->exchange;
    faro_meter_t *meter = shuffler->store->meter;
    for (;;) {
        faro_chunk_t chunk = {.struct_size = sizeof chunk};
        faro_status_t status = from_exchange(
            shuffler, FARO_TIMED(meter, FARO_TIMER_RECEIVE_METADATA,
                                 exchange->receive(exchange, shuffler->channel, &chunk)));
        if (status != FARO_OK) {
            return status == FARO_ERR_AGAIN ? FARO_OK : status;
        }
        status =
            FARO_TIMED(meter, FARO_TIMER_COMPLETE_DATA_TRANSFERS, accept_chunk(shuffler, &chunk));
        if (status != FARO_OK) {
            return status;
        }
    }
}

/* FARO_END after the last chunk. What has arrived goes to the store before more is fetched, since
 * only there can it spill. */
static faro_status_t receive_and_fetch(faro_shuffler_t *shuffler)
{
    faro_exchange_t *exchange = shuffler->exchange;
    const faro_status_t received = receive_chunks(shuffler);
    if (received < 0) {
        return received;
    }
    const faro_status_t status = FARO_TIMED(shuffler->store->meter, FARO_TIMER_SETUP_DATA_RECEIVES,
                                            exchange->progress(exchange, shuffler->channel));
    return from_exchange(shuffler, status) == FARO_OK ? received : status;
}

/* FARO_END once this rank has finished. */
static faro_status_t move_chunks(faro_shuffler_t *shuffler)
{
    faro_exchange_t *exchange = shuffler->exchange;
    faro_meter_t *meter = shuffler->store->meter;
    faro_status_t status = FARO_OK;
    if (!shuffler->has_sent_all) {
        status = FARO_TIMED(meter, FARO_TIMER_SEND_MESSAGES, send_chunks(shuffler));
    }
    if (status != FARO_OK) {
        return status;
    }
    status = FARO_TIMED(meter, FARO_TIMER_PROGRESS, receive_and_fetch(shuffler));
    if (status != FARO_END) {
        return status;
    }
    if (!shuffler->has_sent_all || !exchange->is_idle(exchange, shuffler->channel)) {
        return FARO_OK;
    }
    status = faro_store_sort(shuffler->store);
    return status == FARO_OK ? FARO_END : status;
}

static void enter_stage(faro_shuffler_t *shuffler, faro_stage_t stage, bool *destroyed)
{
    pthread_mutex_lock(&shuffler->lock);
    shuffler->reporter = pthread_self();
    shuffler->destroyed = destroyed;
    shuffler->stage = stage;
    pthread_mutex_unlock(&shuffler->lock);
}

bool faro_pump_conclude(faro_shuffler_t *shuffler)
{
    faro_loop_t *loop = shuffler->ctx->services.loop;
    bool destroyed = false;

    faro_range_end(shuffler->store->meter, &shuffler->stall);
    faro_range_end(shuffler->store->meter, &shuffler->life);
    enter_stage(shuffler, FARO_STAGE_CONCLUDED, &destroyed);
    if (shuffler->has_failed) {
        /* An exchange that has failed ignores this, but one that wraps another may have failed
         * alone. */
        shuffler->exchange->cancel(shuffler->exchange, shuffler->channel, shuffler->failure.status,
                                   shuffler->cause);
        faro_sealed_release(&shuffler->held);
        faro_store_close(shuffler->store);
    }
    if (shuffler->on_finished != NULL) {
        faro_writers_enter_callback();
        shuffler->on_finished(shuffler, faro_failure_raise(&shuffler->failure),
                              shuffler->finished_arg);
        faro_writers_leave_callback();
    }
    if (!destroyed) {
        enter_stage(shuffler, FARO_STAGE_REPORTED, NULL);
    }
    faro_loop_wake(loop);
    return destroyed;
}

void faro_pump_run(faro_task_t *task)
{
    faro_shuffler_t *shuffler = FARO_CONTAINER_OF(task, faro_shuffler_t, pump);
    if (shuffler->stage >= FARO_STAGE_CONCLUDED) {
        return;
    }
    const faro_status_t status = shuffler->has_failed ? FARO_END : move_chunks(shuffler);
    if (status < 0) {
        (void)faro_shuffler_fail(shuffler, status);
    }
    /* The callback may destroy what insert_finished is sealing. That schedules the pump again. */
    if (status != FARO_OK && shuffler->stage != FARO_STAGE_SEALING) {
        faro_pump_conclude(shuffler);
    }
}

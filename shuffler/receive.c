/* The pump's receiving half: from the channel to the inbox. */
#include "shuffler/device/device.h"
#include "shuffler/shuffler.h"

static faro_status_t check_partition(const faro_shuffler_t *shuffler, uint32_t partition)
{
    const int rank = shuffler->ctx->rank;
    return partition < shuffler->routes.num_partitions &&
                   faro_routes_is_owner(&shuffler->routes, partition, rank)
               ? FARO_OK
               : faro_fail(FARO_ERR_MISMATCH,
                           "it has a message for partition %u, which rank %d does not own",
                           partition, rank);
}

static faro_status_t check_ownership(const faro_shuffler_t *shuffler, const faro_sealed_t *sealed)
{
    const faro_chunk_header_t *header = &sealed->header;
    const char *body = sealed->body->data;
    faro_status_t status = FARO_OK;
    if (faro_chunk_is(header, FARO_CHUNK_LOG)) {
        faro_log_walk_t walk = faro_log_walk(header, body);
        for (const faro_log_tag_t *tag;
             status == FARO_OK && (tag = faro_log_next(&walk)) != NULL;) {
            status = check_partition(shuffler, tag->partition);
        }
        return status;
    }
    for (uint32_t number = 0; number < header->num_runs && status == FARO_OK; number++) {
        status = check_partition(shuffler, faro_chunk_run(header, body, number).partition);
    }
    return status;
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
        /* Payloads that are lent have no checksum. */
        const bool is_lent = shuffler->loan_port.loans != NULL &&
                             !faro_chunk_is(&sealed->header, FARO_CHUNK_CHECKSUMMED);
        return faro_chunk_validate(&sealed->header, sealed->body->data, chunk->payload_size, NULL,
                                   is_lent ? sealed->header.external_size : 0);
    }
    sealed->external = chunk->payload;
    sealed->body = NULL;
    const faro_status_t status = faro_memory_allocate(
        shuffler->ctx->services.buffers, FARO_MEMORY_HOST, body_size, FARO_NEED_NOW, &sealed->body);
    if (status != FARO_OK) {
        return status;
    }
    memcpy(sealed->body->data, (const char *)chunk->metadata + sizeof sealed->header, body_size);
    return faro_chunk_validate(&sealed->header, sealed->body->data, body_size,
                               sealed->external->data, chunk->payload_size);
}

static faro_status_t check_chunk(const faro_shuffler_t *shuffler, const faro_chunk_t *chunk,
                                 faro_sealed_t *sealed)
{
    faro_status_t status = unwrap(shuffler, chunk, sealed);
    if (status != FARO_OK || (status = check_ownership(shuffler, sealed)) != FARO_OK) {
        return status;
    }
    if (chunk->peer < 0 || chunk->peer >= shuffler->ctx->size ||
        sealed->header.source != (uint32_t)chunk->peer) {
        return faro_fail(FARO_ERR_CORRUPT, "it is damaged: it says that it is from rank %u",
                         sealed->header.source);
    }
    if (sealed->header.external_size > 0 && sealed->external == NULL) {
        return faro_loan_collect(&shuffler->loan_port, shuffler->store, sealed);
    }
    return faro_chunk_is(&sealed->header, FARO_CHUNK_FROM_DEVICE)
               ? faro_device_upload(shuffler->store, sealed)
               : FARO_OK;
}

static faro_status_t accept_chunk(faro_shuffler_t *shuffler, const faro_chunk_t *chunk)
{
    faro_sealed_t sealed;
    faro_status_t status = check_chunk(shuffler, chunk, &sealed);
    if (status != FARO_OK) {
        faro_sealed_release(&sealed);
        return faro_fail_while(status, "cannot accept a chunk from rank %d", chunk->peer);
    }
    faro_count_chunk(shuffler->meter, FARO_RECEIVED, chunk->peer, chunk->path,
                     sealed.header.messages, sealed.header.bytes);
    status = faro_incoming_add(&shuffler->incoming, &sealed, true);
    /* Some chunks took their memory where spilling was not allowed. */
    return status == FARO_OK ? faro_memory_make_room(shuffler->ctx->services.buffers) : status;
}

/* FARO_END after the last chunk. */
static faro_status_t receive_chunks(faro_shuffler_t *shuffler)
{
    faro_exchange_t *exchange = shuffler->exchange;
    faro_meter_t *meter = shuffler->meter;
    for (;;) {
        faro_chunk_t chunk = {.struct_size = sizeof chunk};
        faro_status_t status = faro_shuffler_hear(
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

/* What has arrived goes to the inbox before more is fetched, since only there can it spill. */
faro_status_t faro_pump_receive(faro_shuffler_t *shuffler)
{
    faro_exchange_t *exchange = shuffler->exchange;
    const faro_status_t received = receive_chunks(shuffler);
    if (received < 0) {
        return received;
    }
    const faro_status_t status = FARO_TIMED(shuffler->meter, FARO_TIMER_SETUP_DATA_RECEIVES,
                                            exchange->progress(exchange, shuffler->channel));
    return faro_shuffler_hear(shuffler, status) == FARO_OK ? received : status;
}

/* The pump's sending half: from the outbox to the channel. A chunk stays in the outbox, where it
 * can spill, until the exchange has taken it. */
#include "mca/mpe/base/base.h"
#include "shuffler/device/device.h"
#include "shuffler/shuffler.h"

#include <stdlib.h>

/* How a chunk's external payloads get to its peer, if they are on the device. */
typedef enum device_route { BY_STAGING, BY_ENGINE, BY_LOAN } device_route_t;

/* Checksums are made by the host, and a program's own exchange may read what it carries. */
static device_route_t route_for(const faro_shuffler_t *shuffler, int key,
                                const faro_chunk_header_t *header)
{
    const faro_context_t *ctx = shuffler->ctx;
    if (header->external_size == 0 || shuffler->exchange != ctx->exchange ||
        faro_context_checksums(ctx, key)) {
        return BY_STAGING;
    }
    if (faro_mpe_carries_device_memory(ctx->exchange)) {
        return BY_ENGINE;
    }
    return faro_chunk_is(header, FARO_CHUNK_FROM_DEVICE) &&
                   faro_loan_is_possible(&shuffler->loan_port, key, header->external_size)
               ? BY_LOAN
               : BY_STAGING;
}

static size_t payload_size_of(const faro_chunk_header_t *header, device_route_t route)
{
    return header->external_size > 0 && route != BY_LOAN ? header->external_size
                                                         : faro_chunk_body_size(header);
}

static bool can_send(faro_shuffler_t *shuffler, int peer, const faro_chunk_header_t *header,
                     device_route_t route)
{
    faro_exchange_t *exchange = shuffler->exchange;
    const bool can =
        exchange->can_send(exchange, shuffler->channel, peer, payload_size_of(header, route));
    shuffler->pump.was_refused |= !can;
    return can;
}

static faro_status_t send_chunk(faro_shuffler_t *shuffler, int peer, faro_sealed_t *sealed,
                                device_route_t route, bool with_checksum)
{
    faro_chunk_header_t *header = &sealed->header;
    const size_t body_size = faro_chunk_body_size(header);
    header->sequence = shuffler->is_stream ? shuffler->pump.sequences[peer] : 0;
    faro_chunk_stamp(header, sealed->body->data,
                     sealed->external != NULL ? sealed->external->data : NULL, with_checksum);
    faro_chunk_t chunk = {.struct_size = sizeof chunk,
                          .peer = peer,
                          .metadata = header,
                          .metadata_size = sizeof *header,
                          .payload = sealed->body,
                          .payload_size = payload_size_of(header, route)};
    char *joined = NULL;
    if (route == BY_LOAN) {
        const faro_status_t status = faro_loan_lend(&shuffler->loan_port, peer, sealed);
        if (status != FARO_OK) {
            return status;
        }
    } else if (sealed->external != NULL) {
        chunk.metadata_size += body_size;
        chunk.metadata = joined = malloc(chunk.metadata_size);
        chunk.payload = sealed->external;
        if (joined == NULL) {
            return faro_fail_no_memory("a chunk's metadata");
        }
        memcpy(joined, header, sizeof *header);
        memcpy(joined + sizeof *header, sealed->body->data, body_size);
    }
    const faro_status_t status = faro_shuffler_hear(
        shuffler, shuffler->exchange->send(shuffler->exchange, shuffler->channel, &chunk));
    free(joined);
    shuffler->pump.was_refused |= status == FARO_ERR_AGAIN;
    if (status != FARO_OK) {
        if (route == BY_LOAN) {
            faro_loan_withdraw(&shuffler->loan_port, peer, header);
        }
        return status;
    }
    if (shuffler->is_stream) {
        shuffler->pump.sequences[peer]++;
    }
    faro_count_chunk(shuffler->meter, FARO_SENT, peer, chunk.path, header->messages, header->bytes);
    return FARO_OK;
}

/* The rank that is to have the queue's first chunk next. */
static int next_peer(const faro_shuffler_t *shuffler, int key)
{
    const faro_context_t *ctx = shuffler->ctx;
    return key == FARO_ALL_RANKS ? (ctx->rank + 1 + shuffler->pump.num_reached) % ctx->size : key;
}

/* The chunk is stored once, and goes to each peer in turn. This rank keeps it last. The first peer
 * is known to have room. */
static faro_status_t broadcast(faro_shuffler_t *shuffler, faro_sealed_t *chunk,
                               device_route_t route)
{
    const bool with_checksum = faro_context_checksums(shuffler->ctx, FARO_ALL_RANKS);
    for (int peer = next_peer(shuffler, FARO_ALL_RANKS);;) {
        const faro_status_t status = send_chunk(shuffler, peer, chunk, route, with_checksum);
        if (status != FARO_OK) {
            return status;
        }
        shuffler->pump.num_reached++;
        peer = next_peer(shuffler, FARO_ALL_RANKS);
        if (peer == shuffler->ctx->rank) {
            break;
        }
        if (!can_send(shuffler, peer, &chunk->header, route)) {
            return FARO_ERR_AGAIN;
        }
    }
    shuffler->pump.num_reached = 0;
    faro_shuffler_count_local(shuffler, chunk->header.messages, chunk->header.bytes);
    faro_sealed_t own = faro_sealed_retain(chunk);
    return faro_incoming_add(&shuffler->incoming, &own, false);
}

/* FARO_ERR_AGAIN if the chunk must wait. */
static faro_status_t send_first(faro_shuffler_t *shuffler, int key, bool has_external,
                                device_route_t route)
{
    const bool from_device = route != BY_STAGING;
    faro_status_t status = FARO_OK;
    if (has_external) {
        /* Set before the looks, so that an event which fires just after them is not missed. */
        shuffler->dependent.awaits_event = true;
        status = from_device ? FARO_OK : faro_device_stage(shuffler->outbox, key);
    }
    faro_sealed_t chunk;
    if (status != FARO_OK ||
        (status = faro_outbox_first(shuffler->outbox, key, &chunk)) != FARO_OK) {
        return status;
    }
    if (has_external) {
        status = faro_device_check_outgoing(&shuffler->ctx->services, chunk.external, from_device);
        /* They may have spilled since they were written. */
        route = chunk.external->kind == FARO_MEMORY_DEVICE ? route : BY_STAGING;
    }
    if (status == FARO_OK) {
        status = key == FARO_ALL_RANKS ? broadcast(shuffler, &chunk, route)
                                       : send_chunk(shuffler, key, &chunk, route,
                                                    faro_context_checksums(shuffler->ctx, key));
    }
    faro_sealed_release(&chunk);
    return status == FARO_OK ? faro_outbox_pop(shuffler->outbox, key) : status;
}

static faro_status_t send_queue(faro_shuffler_t *shuffler, int key)
{
    faro_chunk_header_t next;
    faro_status_t status = FARO_OK;
    while (status == FARO_OK && faro_outbox_peek(shuffler->outbox, key, &next)) {
        const device_route_t route = route_for(shuffler, key, &next);
        status = can_send(shuffler, next_peer(shuffler, key), &next, route)
                     ? send_first(shuffler, key, next.external_size > 0, route)
                     : FARO_ERR_AGAIN;
    }
    return status == FARO_ERR_AGAIN ? FARO_OK : status;
}

/* A stall lasts from a round of sending in which a chunk is refused, until one in which none is. */
static void time_stall(faro_shuffler_t *shuffler)
{
    faro_pump_t *pump = &shuffler->pump;
    if (pump->was_refused) {
        faro_range_begin(shuffler->meter, FARO_TIMER_CREDIT_STALL, &pump->stall);
    } else {
        faro_range_end(shuffler->meter, &pump->stall);
    }
    pump->was_refused = false;
}

faro_status_t faro_pump_send(faro_shuffler_t *shuffler)
{
    const bool has_sealed_all = shuffler->stage == FARO_STAGE_DRAINING;
    faro_status_t status = FARO_OK;
    int key;
    for (size_t count = faro_outbox_num_ready(shuffler->outbox);
         count > 0 && status == FARO_OK && faro_outbox_next_ready(shuffler->outbox, &key);
         count--) {
        status = send_queue(shuffler, key);
    }
    time_stall(shuffler);
    if (status != FARO_OK || !has_sealed_all || faro_outbox_num_ready(shuffler->outbox) > 0) {
        return status;
    }
    shuffler->pump.has_sent_all = true;
    return faro_shuffler_hear(shuffler,
                              shuffler->exchange->finish(shuffler->exchange, shuffler->channel));
}

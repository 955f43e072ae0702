/*
 * Moving packets as MPI messages.
 *
 *     small:  [ prefix | header | data ] --- tag 0 --->  the ring of posted receives
 *
 *     large:  [ prefix | header ] ---------- tag 0 --->  the ring; faro_comm_land names a place
 *             [ data ] --------------------- tag n --->  a receive that is posted at that place
 *
 * The data leaves with its envelope and waits for no answer, so one progress call of the receiver
 * can finish a packet. It is a synchronous send: tag n is free again only once it has been matched,
 * and nothing rests on the order of messages.
 *
 * Sends are bounded for each peer, so a slow one holds up no other. A receiver never waits for
 * anything before it posts, which is why the bound cannot deadlock; it bounds the receives too.
 */
#include "comm_mpi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct prefix {
    uint16_t header_size;
    uint16_t data_tag; /* 0 if the data is in the envelope */
    uint32_t data_size;
} prefix_t;

enum {
    MAX_SPARES = 128,
    /* A flood must not keep a progress call from returning. */
    MAX_EVENTS = 256,
    /* After this many empty polls the caller is spinning, and cares for latency. */
    SPINNING_MISSES = 2,
    REASON_SIZE = 512
};

faro_status_t faro_mpi_packets_open(faro_mpi_t *mpi, const faro_mpi_config_t *config, int max_tag)
{
    mpi->eager_size = config->eager_size;
    mpi->envelope_size = sizeof(prefix_t) + FARO_COMM_MAX_PACKET_HEADER + mpi->eager_size;
    mpi->max_envelopes = (int)config->max_sends;
    mpi->peers = calloc((size_t)mpi->size, sizeof *mpi->peers);
    if (mpi->peers == NULL) {
        return faro_fail_no_memory("the peers of comm/mpi");
    }
    const int tags = max_tag < FARO_MPI_DATA_TAGS ? max_tag : FARO_MPI_DATA_TAGS;
    for (int peer = 0; peer < mpi->size; peer++) {
        mpi->peers[peer].free_tags = UINT64_MAX >> (FARO_MPI_DATA_TAGS - tags);
    }
    return faro_mpi_ring_open(&mpi->ring, mpi->comm, (int)config->receives, mpi->envelope_size);
}

static void *take_envelope(faro_mpi_t *mpi)
{
    void *envelope = mpi->spares;
    if (envelope == NULL) {
        return malloc(mpi->envelope_size);
    }
    memcpy(&mpi->spares, envelope, sizeof mpi->spares);
    mpi->num_spares--;
    return envelope;
}

static void return_envelope(faro_mpi_t *mpi, void *envelope)
{
    if (envelope == NULL || mpi->num_spares == MAX_SPARES) {
        free(envelope);
        return;
    }
    memcpy(envelope, &mpi->spares, sizeof mpi->spares);
    mpi->spares = envelope;
    mpi->num_spares++;
}

faro_status_t faro_mpi_packets_close(faro_mpi_t *mpi, bool orderly)
{
    if (!orderly) {
        (void)faro_mpi_halt(mpi); /* a component in front may not have passed it on */
    }
    const faro_status_t withdrawn = faro_mpi_ring_close(&mpi->ring, orderly);
    if (!orderly) {
        faro_mpi_send_disconnects(mpi);
    }
    const faro_status_t sent = faro_mpi_requests_close(&mpi->requests);
    while (mpi->spares != NULL) {
        free(take_envelope(mpi));
    }
    free(mpi->peers);
    return withdrawn != FARO_OK ? withdrawn : sent;
}

faro_status_t faro_mpi_send_envelope(faro_mpi_t *mpi, const faro_packet_t *packet, int data_tag,
                                     faro_comm_op_t *op)
{
    char *envelope = take_envelope(mpi);
    if (envelope == NULL) {
        return faro_fail_no_memory("an MPI message");
    }
    const prefix_t prefix = {(uint16_t)packet->header_size, (uint16_t)data_tag,
                             (uint32_t)packet->data_size};
    memcpy(envelope, &prefix, sizeof prefix);
    memcpy(envelope + sizeof prefix, packet->header, packet->header_size);
    size_t size = sizeof prefix + packet->header_size;
    if (data_tag == 0 && packet->data_size > 0) {
        memcpy(envelope + size, packet->data, packet->data_size);
        size += packet->data_size;
    }

    MPI_Request *handle = faro_mpi_requests_next(&mpi->requests);
    int error = MPI_Isend(envelope, (int)size, MPI_BYTE, packet->peer, FARO_MPI_ENVELOPE_TAG,
                          mpi->comm, handle);
    /* A lone one has mostly left already, and then the answer finds progress with nothing else to
     * do. Behind others it is likely to be waiting too. */
    int has_left = 0;
    if (error == MPI_SUCCESS && mpi->envelopes == 0) {
        error = MPI_Test(handle, &has_left, MPI_STATUS_IGNORE);
    }
    if (error != MPI_SUCCESS || has_left) {
        return_envelope(mpi, envelope);
        if (error == MPI_SUCCESS && op != NULL) {
            faro_comm_complete(op, FARO_OK);
        }
        return faro_mpi_check(error, "MPI_Isend");
    }
    faro_mpi_requests_add(&mpi->requests, (faro_mpi_pending_t){.role = FARO_MPI_SEND_ENVELOPE,
                                                               .peer = packet->peer,
                                                               .op = op,
                                                               .buffer = envelope});
    mpi->peers[packet->peer].envelopes++;
    mpi->envelopes++;
    return FARO_OK;
}

static faro_status_t send_large(faro_mpi_t *mpi, const faro_packet_t *packet, faro_comm_op_t *op)
{
    faro_mpi_peer_t *peer = &mpi->peers[packet->peer];
    if (peer->free_tags == 0) {
        return FARO_ERR_AGAIN;
    }
    const int tag = __builtin_ctzll(peer->free_tags) + 1;
    const faro_status_t status = faro_mpi_send_envelope(mpi, packet, tag, NULL);
    if (status != FARO_OK) {
        return status;
    }
    const int error = MPI_Issend(packet->data, (int)packet->data_size, MPI_BYTE, packet->peer, tag,
                                 mpi->comm, faro_mpi_requests_next(&mpi->requests));
    if (error != MPI_SUCCESS) {
        return faro_mpi_fail(error, "MPI_Issend");
    }
    faro_mpi_requests_add(&mpi->requests, (faro_mpi_pending_t){.role = FARO_MPI_SEND_DATA,
                                                               .peer = packet->peer,
                                                               .tag = tag,
                                                               .op = op});
    const uint64_t bit = peer->free_tags & -peer->free_tags;
    peer->free_tags ^= bit;
    peer->sent_parity ^= bit;
    return FARO_OK;
}

faro_status_t faro_mpi_send(faro_mpi_t *mpi, const faro_packet_t *packet, faro_comm_op_t *op)
{
    if (mpi->peers[packet->peer].envelopes == mpi->max_envelopes) {
        return FARO_ERR_AGAIN;
    }
    const faro_status_t status = faro_mpi_requests_reserve(&mpi->requests, 2);
    if (status != FARO_OK) {
        return status;
    }
    const size_t most_copied = packet->flags & FARO_PACKET_DEVICE ? 0 : mpi->eager_size;
    return packet->data_size > most_copied ? send_large(mpi, packet, op)
                                           : faro_mpi_send_envelope(mpi, packet, 0, op);
}

bool faro_mpi_is_busy(void *module)
{
    const faro_mpi_t *mpi = module;
    return mpi->envelopes > 0;
}

/* Reports this thread's last failure for the peers from `first` up to `end`. */
static void lose_peers(faro_mpi_t *mpi, int first, int end)
{
    char reason[REASON_SIZE]; /* a copy, since callbacks may fail too */
    (void)snprintf(reason, sizeof reason, "%s", faro_error_message());
    for (int peer = first; peer < end; peer++) {
        if (peer != mpi->rank) {
            faro_comm_peer_lost(mpi->base, peer, reason);
        }
    }
}

static void fail_transfer(faro_mpi_t *mpi, int peer, faro_comm_op_t *op, faro_status_t status)
{
    if (op != NULL) {
        faro_comm_complete(op, status);
    } else {
        lose_peers(mpi, peer, peer + 1);
    }
}

static void receive_data(faro_mpi_t *mpi, int source, const prefix_t *prefix, const void *header)
{
    faro_mpi_pending_t pending = {
        .role = FARO_MPI_RECEIVE_DATA, .peer = source, .tag = prefix->data_tag};
    void *target = NULL;
    if (faro_comm_land(mpi->base, source, header, prefix->header_size, prefix->data_size, &target,
                       &pending.op) != FARO_OK) {
        /* The send ends only when it is received. */
        pending.op = NULL;
        target = pending.buffer = malloc(prefix->data_size);
    }
    faro_status_t status = target != NULL ? faro_mpi_requests_reserve(&mpi->requests, 1)
                                          : faro_fail_no_memory("an MPI message");
    if (status == FARO_OK) {
        status = faro_mpi_check(MPI_Irecv(target, (int)prefix->data_size, MPI_BYTE, source,
                                          prefix->data_tag, mpi->comm,
                                          faro_mpi_requests_next(&mpi->requests)),
                                "MPI_Irecv");
    }
    if (status != FARO_OK) {
        free(pending.buffer);
        fail_transfer(mpi, source, pending.op, status);
        return;
    }
    faro_mpi_requests_add(&mpi->requests, pending);
    mpi->peers[source].received_parity ^= faro_mpi_tag_bit(pending.tag);
}

static void open_envelope(faro_mpi_t *mpi, int source, const char *envelope)
{
    prefix_t prefix;
    memcpy(&prefix, envelope, sizeof prefix);
    const char *header = envelope + sizeof prefix;
    if (prefix.data_tag != 0) {
        receive_data(mpi, source, &prefix, header);
    } else if (prefix.header_size == 0) {
        faro_mpi_receive_disconnect(mpi, source, header);
    } else {
        faro_comm_deliver(mpi->base, source, header, prefix.header_size,
                          header + prefix.header_size, prefix.data_size);
    }
}

static void finish(faro_mpi_t *mpi, const faro_mpi_pending_t *pending)
{
    faro_mpi_peer_t *peer = &mpi->peers[pending->peer];
    switch (pending->role) {
    case FARO_MPI_SEND_ENVELOPE:
        peer->envelopes--;
        mpi->envelopes--;
        return_envelope(mpi, pending->buffer);
        break;
    case FARO_MPI_SEND_DATA:
        peer->free_tags |= faro_mpi_tag_bit(pending->tag);
        break;
    case FARO_MPI_RECEIVE_DATA:
        free(pending->buffer);
        break;
    case FARO_MPI_SEND_LAST:
        faro_mpi_give_up_unmatched(mpi, pending->peer);
        break;
    }
    if (pending->error != MPI_SUCCESS) {
        const char *what = pending->role == FARO_MPI_RECEIVE_DATA ? "a receive" : "a send";
        fail_transfer(mpi, pending->peer, pending->op, faro_mpi_fail(pending->error, what));
    } else if (pending->op != NULL) {
        faro_comm_complete(pending->op, FARO_OK);
    }
}

static unsigned finish_marked(faro_mpi_t *mpi)
{
    unsigned events = 0;
    faro_mpi_pending_t pending;
    for (int cursor = 0; faro_mpi_requests_take(&mpi->requests, &cursor, &pending); events++) {
        finish(mpi, &pending);
        if (pending.role == FARO_MPI_SEND_LAST) {
            cursor = 0; /* it has marked others */
        }
    }
    return events;
}

/* After a failure that names no peer, MPI promises nothing of any. */
static unsigned break_down(faro_mpi_t *mpi)
{
    mpi->is_broken = true;
    lose_peers(mpi, 0, mpi->size);
    (void)faro_mpi_halt(mpi);
    return 1 + finish_marked(mpi);
}

static unsigned poll_ring(faro_mpi_t *mpi)
{
    const char *envelope = NULL;
    int source = 0;
    const faro_status_t status = faro_mpi_ring_take(&mpi->ring, &envelope, &source);
    if (status != FARO_OK) {
        return status == FARO_ERR_AGAIN ? 0 : break_down(mpi);
    }
    open_envelope(mpi, source, envelope);
    return 1;
}

static unsigned poll_requests(faro_mpi_t *mpi)
{
    int ended = 0;
    if (mpi->requests.count > 0 && faro_mpi_requests_test(&mpi->requests, &ended) != FARO_OK) {
        return break_down(mpi);
    }
    return ended > 0 ? finish_marked(mpi) : 0;
}

unsigned faro_mpi_progress(faro_mpi_t *mpi)
{
    /* A caller that spins will be back at once: it gets a lone small message without the cost of
     * looking for more. Any other may be long away, so all that can be done is done now. */
    const bool is_spinning = mpi->ring.misses >= SPINNING_MISSES && mpi->requests.count == 0;
    unsigned events = 0;
    while (events < MAX_EVENTS && !mpi->is_broken) {
        const unsigned arrived = poll_ring(mpi);
        if (is_spinning && events == 0 && mpi->requests.count == mpi->envelopes) {
            return arrived;
        }
        const unsigned ended = poll_requests(mpi);
        if (arrived + ended == 0) {
            break;
        }
        events += arrived + ended;
    }
    return events;
}

/*
 * An end that is not orderly. MPI cannot cancel a send, and one that is never received never ends.
 * So a rank that goes tells each peer which of its sends are of that kind:
 *
 *     A withdraws its receives
 *     A --- disconnect: each tag's parity ------> B    B loses A
 *       <-- an empty message, never received ---- B    once that has left, B gives up what A has
 *                                                      not matched; the rest ends as MPI runs
 *
 * A tag carries one synchronous send at a time, so the counts of sends and of matches differ by one
 * at most, and their parities tell. The empty message follows the sends that MPI may have queued:
 * once it has left, their first fragments have too, and MPI reads no more of them until a match.
 */
#include "comm_mpi.h"

#include <string.h>

bool faro_mpi_halt(void *module)
{
    faro_mpi_t *mpi = module;
    for (int i = 0; i < mpi->requests.count; i++) {
        const faro_mpi_pending_t *pending = &mpi->requests.pending[i];
        const faro_mpi_fate_t fate = faro_mpi_requests_give_up(&mpi->requests, i);
        if (fate == FARO_MPI_CANCELLED) {
            mpi->peers[pending->peer].received_parity ^= faro_mpi_tag_bit(pending->tag);
        }
        mpi->keeps_bytes |= fate == FARO_MPI_GOES_ON && pending->op != NULL &&
                            pending->role != FARO_MPI_SEND_ENVELOPE;
    }
    return !mpi->keeps_bytes;
}

void faro_mpi_send_disconnects(faro_mpi_t *mpi)
{
    for (int rank = 0; mpi->peers != NULL && rank < mpi->size; rank++) {
        const faro_mpi_peer_t *peer = &mpi->peers[rank];
        const faro_packet_t notice = {.struct_size = sizeof notice,
                                      .peer = rank,
                                      .header = "",
                                      .data = &peer->received_parity,
                                      .data_size = sizeof peer->received_parity};
        if (rank != mpi->rank && !peer->has_gone &&
            faro_mpi_requests_reserve(&mpi->requests, 1) == FARO_OK) {
            (void)faro_mpi_send_envelope(mpi, &notice, 0, NULL); /* there is no other way */
        }
    }
    (void)faro_mpi_halt(mpi);
}

static void send_last_message(faro_mpi_t *mpi, int rank)
{
    if (faro_mpi_requests_reserve(&mpi->requests, 1) == FARO_OK &&
        MPI_Isend(NULL, 0, MPI_BYTE, rank, FARO_MPI_ENVELOPE_TAG, mpi->comm,
                  faro_mpi_requests_next(&mpi->requests)) == MPI_SUCCESS) {
        faro_mpi_requests_add(&mpi->requests,
                              (faro_mpi_pending_t){.role = FARO_MPI_SEND_LAST, .peer = rank});
    }
}

void faro_mpi_receive_disconnect(faro_mpi_t *mpi, int rank, const void *parity)
{
    faro_mpi_peer_t *peer = &mpi->peers[rank];
    uint64_t matched;
    memcpy(&matched, parity, sizeof matched);
    peer->unmatched_tags = matched ^ peer->sent_parity;
    peer->has_gone = true;
    faro_comm_peer_lost(mpi->base, rank, "it has left the job");

    /* A receive that nothing has matched by now is for data whose send failed. */
    for (int i = 0; i < mpi->requests.count; i++) {
        faro_mpi_pending_t *pending = &mpi->requests.pending[i];
        if (pending->peer == rank && pending->role == FARO_MPI_RECEIVE_DATA &&
            mpi->requests.handles[i] != MPI_REQUEST_NULL) {
            (void)MPI_Cancel(&mpi->requests.handles[i]); /* if not, it goes on */
            pending->error = MPI_ERR_REQUEST;
        }
    }
    if (peer->unmatched_tags != 0 || peer->envelopes > 0) {
        send_last_message(mpi, rank);
    }
}

void faro_mpi_give_up_unmatched(faro_mpi_t *mpi, int rank)
{
    for (int i = 0; i < mpi->requests.count; i++) {
        const faro_mpi_pending_t *pending = &mpi->requests.pending[i];
        const bool is_unmatched =
            pending->role == FARO_MPI_SEND_DATA &&
            (mpi->peers[rank].unmatched_tags & faro_mpi_tag_bit(pending->tag)) != 0;
        if (pending->peer == rank && (is_unmatched || pending->role == FARO_MPI_SEND_ENVELOPE)) {
            (void)faro_mpi_requests_give_up(&mpi->requests, i);
        }
    }
}

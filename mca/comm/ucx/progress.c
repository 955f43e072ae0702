/* The progress slot, sleeping on the worker's descriptor, and noticing that a peer is lost. */
#include "request.h"

/* A rendezvous takes UCX several steps, and a shuffler makes one call for each block. The bound
 * keeps a flood from holding the caller. */
enum { MAX_ROUNDS = 16, MAX_DRAIN_ROUNDS = 4096 };

FARO_UCX_THREAD_LOCAL const faro_ucx_t *faro_ucx_progressing;

void faro_ucx_rouse(faro_ucx_t *ucx)
{
    if (ucx->may_be_asleep) {
        ucx->may_be_asleep = false;
        faro_comm_wake(ucx->base);
    }
}

void faro_ucx_alert(void *module)
{
    faro_ucx_t *ucx = module;
    atomic_store(&ucx->has_failures, true);
    faro_comm_wake(ucx->base);
}

void faro_ucx_peer_failed(faro_ucx_peer_t *peer, ucs_status_t code)
{
    int none = UCS_OK;
    if (atomic_compare_exchange_strong(&peer->failure, &none, (int)code)) {
        faro_ucx_alert(peer->ucx);
    }
}

static void lose_peer(faro_ucx_t *ucx, int rank, const char *reason)
{
    faro_ucx_peer_t *peer = &ucx->peers[rank];
    if (peer->is_lost) {
        return;
    }
    peer->is_lost = true;
    peer->is_open = false;
    faro_comm_peer_lost(ucx->base, rank, reason);
    faro_ucx_hang_up(ucx, peer);

    /* Once what the peer had sent is consumed, our worker writes nothing more to our buffers. A
     * round reads one socket, which may be any peer's. */
    const int64_t rounds = (int64_t)MAX_DRAIN_ROUNDS * (ucx->size - 1);
    ucx->is_delivering = true;
    for (int64_t round = 0; round < rounds && ucp_worker_progress(ucx->worker) > 0; round++) {
    }
    ucx->is_delivering = false;
    faro_ucx_requests_abandon(ucx, peer);
}

static void lose_failed_peers(faro_ucx_t *ucx)
{
    for (int rank = 0; rank < ucx->size; rank++) {
        const ucs_status_t code = (ucs_status_t)atomic_load(&ucx->peers[rank].failure);
        if (code != UCS_OK && !ucx->peers[rank].is_lost) {
            faro_failure_t reason = {.status = FARO_OK};
            faro_failure_keep_first(&reason, faro_ucx_fail_to_open(code, "its UCX endpoint", ""));
            lose_peer(ucx, rank, reason.message);
        }
    }
}

/* The launcher is heard first: it names the rank that died, where an endpoint may have failed only
 * because its rank has since given up. */
__attribute__((noinline)) static unsigned notice_losses(faro_ucx_t *ucx)
{
    atomic_store(&ucx->has_failures, false);
    for (int rank; faro_bootstrap_next_lost(ucx->bootstrap, &rank);) {
        lose_peer(ucx, rank, "the launcher says that its process has ended");
    }
    lose_failed_peers(ucx);
    return 1 + ucp_worker_progress(ucx->worker);
}

static inline bool has_mail(const faro_ucx_t *ucx)
{
    return faro_ucx_mailbox_has_mail(&ucx->arrivals) ||
           faro_ucx_mailbox_has_mail(&ucx->ended_requests);
}

/* Follows up a turn of the worker that found `count` events, and returns how many there were in
 * all.
 */
__attribute__((noinline)) static unsigned follow_up(faro_ucx_t *ucx, unsigned count)
{
    unsigned total = 0;
    for (int round = 1;; round++) {
        if (has_mail(ucx)) {
            count += faro_ucx_deliver_arrivals(ucx);
            count += faro_ucx_requests_reap(ucx);
        }
        total += count;
        if (count == 0 || ucx->num_landing == 0 || round == MAX_ROUNDS) {
            return total;
        }
        count = ucp_worker_progress(ucx->worker);
    }
}

unsigned faro_ucx_progress(void *module)
{
    faro_ucx_t *ucx = module;
    /* A callback of one context may drive another. */
    const faro_ucx_t *outer = faro_ucx_progressing;
    faro_ucx_progressing = ucx;
    unsigned count = FARO_UCX_RARELY(atomic_load(&ucx->has_failures))
                         ? notice_losses(ucx)
                         : ucp_worker_progress(ucx->worker);
    if (FARO_UCX_RARELY(ucx->num_landing > 0) || FARO_UCX_RARELY(has_mail(ucx))) {
        count = follow_up(ucx, count);
    }
    faro_ucx_progressing = outer;
    ucx->has_progressed |= count > 0;
    return count;
}

faro_status_t faro_ucx_arm(void *module, int *fd)
{
    faro_ucx_t *ucx = module;
    if (has_mail(ucx) || atomic_load(&ucx->has_failures)) {
        return FARO_ERR_AGAIN;
    }
    if (ucx->event_fd < 0) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    const ucs_status_t code = ucp_worker_arm(ucx->worker);
    const bool has_progressed = ucx->has_progressed;
    ucx->has_progressed = code == UCS_OK;
    if (code == UCS_OK) {
        ucx->may_be_asleep = true;
        *fd = ucx->event_fd;
        return FARO_OK;
    }
    /* UCX stays busy for as long as a send waits for room in a peer's shared memory, since no event
     * tells of that. Naps then take the place of spinning. */
    return code == UCS_ERR_BUSY && has_progressed ? FARO_ERR_AGAIN : FARO_ERR_NOT_SUPPORTED;
}

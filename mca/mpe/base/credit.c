/*
 * Credits, which bound the chunks that a peer has outstanding on a channel.
 *
 *     sender                          receiver
 *     ASK --------------------------> once it has opened the channel:
 *     <------------------------------ GRANT(n)
 *     chunks, up to n --------------> whenever it has taken half of them:
 *     <------------------------------ GRANT(more)
 *
 * A rank grants its neighbours credit unasked. That saves small jobs a round trip, and it is how a
 * rank that has finalized hears of a channel that it will never open.
 */
#include "mca/mpe/base/exchange.h"

/* A small chunk takes its memory as it arrives, so all channels share a pool of credits, of this
 * many full grants. A peer gets at most a part of what is left, and always one credit. */
enum { GRANTS_IN_POOL = 64, PARTS_OF_POOL = 16 };

static void post(faro_channel_t *channel, int rank, faro_mpe_control_kind_t kind, uint32_t number)
{
    faro_mpe_control_t control = faro_channel_control(channel, kind);
    control.number = number;
    const faro_status_t status =
        faro_mpe_send_control(channel->mpe, rank, &control, NULL, 0, NULL, NULL);
    if (status != FARO_OK) {
        faro_channel_fail(channel, status);
    }
}

static void grant(faro_channel_t *channel, faro_mpe_peer_t *peer)
{
    faro_mpe_t *mpe = channel->mpe;
    const size_t pool = (size_t)GRANTS_IN_POOL * mpe->credits;
    const size_t others = mpe->granted - peer->granted;
    const size_t share = faro_min((pool - faro_min(others, pool)) / PARTS_OF_POOL, mpe->credits);
    const uint32_t outstanding = peer->granted - peer->taken;

    peer->granted = (uint32_t)faro_max(faro_max(share, 1), outstanding);
    peer->taken = 0;
    mpe->granted = others + peer->granted;
    if (peer->granted > outstanding) {
        post(channel, peer->rank, FARO_MPE_GRANT, peer->granted - outstanding);
    }
}

void faro_channel_grant_first_credits(faro_channel_t *channel)
{
    const faro_mpe_t *mpe = channel->mpe;
    for (unsigned step = 0; step < faro_mpe_round_end(&mpe->ring, 0); step++) {
        faro_mpe_peer_t *neighbour =
            faro_channel_need_peer(channel, faro_mpe_partner_after(&mpe->ring, step));
        if (neighbour != NULL) {
            neighbour->has_asked = true;
        }
    }
    FARO_LIST_FOR_EACH (link, &channel->peers) {
        if (faro_mpe_peer_at(link)->has_asked && !faro_channel_has_failed(channel)) {
            grant(channel, faro_mpe_peer_at(link));
        }
    }
}

void faro_channel_ask(faro_channel_t *channel, faro_mpe_peer_t *peer)
{
    if (!peer->was_asked && !faro_mpe_is_neighbour_before(&channel->mpe->ring, peer->rank)) {
        peer->was_asked = true;
        post(channel, peer->rank, FARO_MPE_ASK, 0);
    }
}

void faro_channel_on_ask(faro_channel_t *channel, int rank)
{
    faro_mpe_peer_t *peer = faro_channel_need_peer(channel, rank);
    if (peer == NULL) {
        return;
    }
    peer->has_asked = true;
    if (channel->is_open) {
        grant(channel, peer);
    }
}

void faro_channel_on_grant(faro_channel_t *channel, int rank, uint32_t credits)
{
    faro_mpe_peer_t *peer = faro_channel_need_peer(channel, rank);
    if (peer == NULL) {
        return;
    }
    const bool had_none = peer->credits == 0;
    peer->has_granted = true;
    peer->credits += credits;
    if (had_none) {
        faro_channel_changed(channel);
    }
}

void faro_channel_return_credit(faro_channel_t *channel, faro_mpe_peer_t *peer)
{
    if (peer->taken < peer->granted && 2 * ++peer->taken >= peer->granted &&
        !faro_channel_knows_count(channel)) {
        grant(channel, peer);
    }
}

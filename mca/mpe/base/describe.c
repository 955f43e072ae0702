/* Saying which ranks a channel waits for, and for what. */
#include "mca/mpe/base/exchange.h"

#include <inttypes.h>

enum { MOST_RANKS_NAMED = 8 };

typedef struct description {
    char *text;
    size_t size;
    int ranks;
} description_t;

/* Returns whether the rank was named. */
static bool add_rank(description_t *description, int rank, const char *purpose)
{
    if (description->ranks++ >= MOST_RANKS_NAMED) {
        return false;
    }
    faro_text_append(description->text, description->size, "%s rank %d %s",
                     description->ranks == 1 ? "awaiting" : ",", rank, purpose);
    return true;
}

/* What a peer is awaited for, other than its step of the finish, or NULL. */
static const char *awaited_for(const faro_mpe_peer_t *peer)
{
    if (peer->was_asked && !peer->has_granted) {
        return "to create its shuffler";
    }
    if (peer->sending.in_transit > 0) {
        return "to take the chunks sent to it";
    }
    return peer->fetching.in_transit > 0 ? "to deliver its chunks" : NULL;
}

static void add_step(description_t *description, const faro_channel_t *channel, unsigned step)
{
    const faro_mpe_t *mpe = channel->mpe;
    const int rank = faro_mpe_partner_before(&mpe->ring, step);
    const faro_mpe_peer_t *peer = faro_channel_find_peer(channel, rank);
    /* The step speaks for the ranks before its sender, as far round the ring as this rank. */
    const uint64_t others =
        faro_min(faro_mpe_stride(&mpe->ring, step), faro_mpe_distance(&mpe->ring, rank)) - 1;
    if (peer != NULL && awaited_for(peer) != NULL) {
        return; /* it has been named */
    }
    if (faro_mpe_is_neighbour_before(&mpe->ring, rank) && (peer == NULL || !peer->has_granted)) {
        add_rank(description, rank, "to create its shuffler");
    } else if (add_rank(description, rank, "to finish inserting and sending") && others > 0) {
        faro_text_append(description->text, description->size,
                         " (or one of the %" PRIu64 " ranks before it)", others);
    }
}

/* Only the first round that is incomplete: the later ones may be waiting for the same ranks. */
static void add_steps(description_t *description, const faro_channel_t *channel)
{
    const uint64_t heard = channel->finish.steps_heard;
    const unsigned first = (unsigned)__builtin_ctzll(~heard);
    for (unsigned step = faro_mpe_round_end(&channel->mpe->ring, first); step > first; step--) {
        if ((heard >> (step - 1) & 1) == 0) {
            add_step(description, channel, step - 1);
        }
    }
}

void faro_channel_describe(faro_exchange_t *exchange, faro_channel_t *channel, size_t size,
                           char *text)
{
    faro_loop_t *loop = faro_mpe_of(exchange)->services->loop;
    description_t description = {.text = text, .size = size};
    if (size == 0) {
        return;
    }
    text[0] = '\0';
    faro_loop_lock(loop);
    FARO_LIST_FOR_EACH (link, &channel->peers) {
        const faro_mpe_peer_t *peer = faro_mpe_peer_at(link);
        if (awaited_for(peer) != NULL) {
            add_rank(&description, peer->rank, awaited_for(peer));
        }
    }
    add_steps(&description, channel);
    const bool has_all_chunks = faro_channel_has_all_chunks(channel);
    faro_loop_unlock(loop);

    if (description.ranks > MOST_RANKS_NAMED) {
        faro_text_append(text, size, ", and %d more ranks", description.ranks - MOST_RANKS_NAMED);
    } else if (description.ranks == 0) {
        faro_text_append(text, size, "%s",
                         has_all_chunks ? "awaiting no other rank"
                                        : "awaiting the last chunks that other ranks have sent");
    }
}

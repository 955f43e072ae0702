/*
 * Finding channels, and their peers. The nth use of an id on each rank is one channel, so a rank
 * counts the uses of every id. A use below that count is open or was closed; one at or above it is
 * still to come.
 */
#include "mca/mpe/base/exchange.h"

#include <search.h>
#include <stdlib.h>

static int compare_keys(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(faro_mpe_channel_key_t));
}

static faro_channel_t *find_channel(const faro_mpe_t *mpe, faro_mpe_channel_key_t key)
{
    faro_channel_t *const *node = tfind(&key, &mpe->unclosed, compare_keys);
    return node != NULL ? *node : NULL;
}

static faro_status_t create_channel(faro_mpe_t *mpe, faro_mpe_channel_key_t key,
                                    faro_channel_t **channel)
{
    faro_channel_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("a channel");
    }
    *self = (faro_channel_t){.key = key, .mpe = mpe, .signer = -1};
    if (tsearch(self, &mpe->unclosed, compare_keys) == NULL) {
        free(self);
        return faro_fail_no_memory("a channel");
    }
    faro_list_init(&self->peers);
    faro_list_init(&self->finish.in_flight);
    faro_list_init(&self->offering);
    faro_list_init(&self->arrived);
    faro_list_push_back(&mpe->channels, &self->of_mpe);
    *channel = self;
    return FARO_OK;
}

faro_status_t faro_mpe_need_channel(faro_mpe_t *mpe, faro_mpe_channel_key_t key,
                                    faro_channel_t **channel)
{
    faro_channel_t *known = find_channel(mpe, key);
    if (known != NULL) {
        *channel = known;
        return FARO_OK;
    }
    const uint32_t uses = faro_mpe_uses_get(&mpe->uses, key.id);
    const bool is_past = (int32_t)(key.use - uses) < 0; /* the counts may wrap */
    return is_past ? FARO_END : create_channel(mpe, key, channel);
}

faro_status_t faro_mpe_next_channel(faro_mpe_t *mpe, uint32_t id, faro_channel_t **channel)
{
    const uint32_t uses = faro_mpe_uses_get(&mpe->uses, id);
    if (find_channel(mpe, (faro_mpe_channel_key_t){id, uses - 1}) != NULL) {
        return faro_fail(FARO_ERR_EXISTS, "id %u is still in use on rank %d", id, mpe->rank);
    }
    const faro_status_t status =
        faro_mpe_need_channel(mpe, (faro_mpe_channel_key_t){id, uses}, channel);
    return status == FARO_OK ? faro_mpe_uses_set(&mpe->uses, id, uses + 1) : status;
}

faro_channel_t *faro_mpe_find_open_channel(faro_mpe_t *mpe, faro_mpe_channel_key_t key)
{
    faro_channel_t *channel = find_channel(mpe, key);
    return channel != NULL && channel->is_open ? channel : NULL;
}

void faro_channel_unregister(faro_channel_t *channel)
{
    (void)tdelete(channel, &channel->mpe->unclosed, compare_keys);
    channel->is_closed = true;
}

static void free_channel(faro_channel_t *channel)
{
    FARO_LIST_FOR_EACH (link, &channel->peers) {
        channel->mpe->granted -= faro_mpe_peer_at(link)->granted;
    }
    tdestroy(channel->peers_by_rank, free);
    faro_list_remove(&channel->of_mpe);
    faro_channel_cleanup_finish(channel);
    free(channel);
}

void faro_channel_changed(faro_channel_t *channel)
{
    if (channel->is_open) {
        channel->notify(channel->notify_arg);
    } else if (channel->is_closed && channel->pending == 0) {
        free_channel(channel);
    }
}

void faro_mpe_free_channels(faro_mpe_t *mpe)
{
    FARO_LIST_FOR_EACH (link, &mpe->channels) {
        faro_channel_t *channel = FARO_CONTAINER_OF(link, faro_channel_t, of_mpe);
        if (!channel->is_closed) {
            faro_channel_unregister(channel);
        }
        faro_mpe_free_op(channel->current);
        faro_channel_drop_chunks(channel);
        free_channel(channel);
    }
    faro_mpe_uses_cleanup(&mpe->uses);
}

static int compare_ranks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

faro_mpe_peer_t *faro_channel_find_peer(const faro_channel_t *channel, int rank)
{
    faro_mpe_peer_t *const *node = tfind(&rank, &channel->peers_by_rank, compare_ranks);
    return node != NULL ? *node : NULL;
}

static faro_mpe_peer_t *create_peer(faro_channel_t *channel, int rank)
{
    faro_mpe_peer_t *peer = malloc(sizeof *peer);
    if (peer == NULL) {
        return NULL;
    }
    *peer = (faro_mpe_peer_t){.rank = rank,
                              .sending = {.channel = channel, .window = &channel->mpe->outgoing},
                              .fetching = {.channel = channel, .window = &channel->mpe->incoming}};
    if (tsearch(peer, &channel->peers_by_rank, compare_ranks) == NULL) {
        free(peer);
        return NULL;
    }
    faro_list_init(&peer->sending.waiting);
    faro_list_init(&peer->fetching.waiting);
    faro_list_init(&peer->offered);
    faro_list_init(&peer->early);
    faro_list_init(&peer->of_offering);
    faro_list_push_back(&channel->peers, &peer->of_channel);
    return peer;
}

faro_mpe_peer_t *faro_channel_need_peer(faro_channel_t *channel, int rank)
{
    faro_mpe_peer_t *peer = faro_channel_find_peer(channel, rank);
    if (peer == NULL && (peer = create_peer(channel, rank)) == NULL) {
        faro_channel_fail(channel, faro_fail_no_memory("a channel's peer"));
    }
    return peer;
}

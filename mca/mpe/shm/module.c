/* The life of mpe/shm in one context, and its peers. */
#include "shm.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Bounds the bookkeeping where the limit is huge. */
#define LARGEST_ARENA ((size_t)32 << 30)

static int compare_ranks(const void *a, const void *b)
{
    return ((const shm_peer_t *)a)->rank - ((const shm_peer_t *)b)->rank;
}

shm_peer_t *faro_shm_find_peer(const shm_module_t *module, int rank)
{
    const shm_peer_t key = {.rank = rank};
    shm_peer_t *const *node = tfind(&key, &module->peers_by_rank, compare_ranks);
    return node != NULL ? *node : NULL;
}

shm_peer_t *faro_shm_need_peer(shm_module_t *module, int rank)
{
    shm_peer_t *peer = faro_shm_find_peer(module, rank);
    if (peer != NULL || !faro_host_is_local(module->hosts, rank)) {
        return peer;
    }
    peer = malloc(sizeof *peer);
    if (peer == NULL) {
        return NULL;
    }
    *peer = (shm_peer_t){.module = module, .next = module->peers, .rank = rank};
    if (tsearch(peer, &module->peers_by_rank, compare_ranks) == NULL) {
        free(peer);
        return NULL;
    }
    module->peers = peer;
    return peer;
}

faro_status_t faro_shm_post(const shm_module_t *module, int rank, const shm_header_t *header,
                            const char *text)
{
    return faro_mpe_post(module->base, rank, header, sizeof *header, text,
                         text != NULL ? strlen(text) : 0, NULL, NULL);
}

/* What this rank only reads goes first: mapping it again is cheap. */
static void trim(size_t amount, void *arg)
{
    shm_module_t *module = arg;
    pthread_mutex_lock(&module->lock);
    for (shm_peer_t *peer = module->peers; peer != NULL; peer = peer->next) {
        amount = faro_shm_arena_trim(&peer->incoming, amount);
    }
    for (shm_peer_t *peer = module->peers; peer != NULL; peer = peer->next) {
        amount = faro_shm_arena_trim(&peer->outgoing, amount);
    }
    pthread_mutex_unlock(&module->lock);
}

/* All that a rank writes stays within a quarter of its limit, and so does all that it reads. */
static size_t share_of_limit(const shm_module_t *module)
{
    const size_t peers = module->hosts->local_size > 1 ? (size_t)module->hosts->local_size - 1 : 1;
    return shm_min(faro_memory_limit(module->buffers, FARO_MEMORY_HOST) / 4 / peers, LARGEST_ARENA);
}

/* A peer for which there is no memory now is invited at its first chunk. */
static void invite_all(shm_module_t *module)
{
    const faro_host_map_t *hosts = module->hosts;
    for (int i = 0; i < hosts->local_size; i++) {
        pthread_mutex_lock(&module->lock);
        shm_peer_t *peer =
            i != hosts->local_rank ? faro_shm_need_peer(module, hosts->local_ranks[i]) : NULL;
        pthread_mutex_unlock(&module->lock);
        if (peer != NULL) {
            faro_shm_invite(peer);
        }
    }
}

static faro_status_t shm_init(faro_plugin_t *plugin, faro_mpe_base_t *base, void **module)
{
    const shm_config_t *config = faro_plugin_config(plugin);
    const size_t page = (size_t)getpagesize();
    shm_module_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("mpe/shm");
    }
    *self = (shm_module_t){.plugin = plugin,
                           .buffers = faro_plugin_buffers(plugin),
                           .hosts = faro_plugin_host_map(plugin),
                           .slab_size = (config->slab_size + page - 1) / page * page,
                           .threshold = config->threshold,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .base = base};
    self->share = share_of_limit(self);
    faro_plugin_set_state(plugin, self);
    const faro_status_t status = faro_memory_add_trim_function(self->buffers, trim, self);
    if (status != FARO_OK) {
        return status;
    }
    faro_plugin_log(plugin, FARO_LOG_STEP, "other ranks on this host: %d",
                    self->hosts->local_size - 1);
    if (self->threshold == 0) {
        invite_all(self);
    }
    *module = self;
    return FARO_OK;
}

/* Kept messages may still lie in the arenas, here or in a peer. All else is freed now, and an arena
 * goes with its last block. */
static void shm_finalize(void *arg)
{
    shm_module_t *module = arg;
    trim(SIZE_MAX, module);
    pthread_mutex_lock(&module->lock);
    module->base = NULL;
    for (shm_peer_t *peer = module->peers; peer != NULL; peer = peer->next) {
        faro_shm_arena_close_if_unused(&peer->outgoing);
        faro_shm_arena_close_if_unused(&peer->incoming);
    }
    pthread_mutex_unlock(&module->lock);
}

static void destroy_peer(void *arg)
{
    shm_peer_t *peer = arg;
    faro_shm_arena_cleanup(&peer->outgoing);
    faro_shm_arena_cleanup(&peer->incoming);
    free(peer);
}

void faro_mpe_shm_close(faro_plugin_t *plugin)
{
    shm_module_t *module = faro_plugin_state(plugin);
    if (module != NULL) {
        tdestroy(module->peers_by_rank, destroy_peer);
        free(module);
    }
}

static void shm_message(void *module, const faro_am_t *message)
{
    shm_header_t header;
    if (message->header_size != sizeof header) {
        return;
    }
    memcpy(&header, message->header, sizeof header);
    switch ((shm_kind_t)header.kind) {
    case SHM_INVITE:
        faro_shm_on_invite(module, &header, message->source);
        break;
    case SHM_ANSWER:
        faro_shm_on_answer(module, &header, message);
        break;
    case SHM_LEND:
        faro_shm_on_lend(module, &header, message);
        break;
    case SHM_RETURN:
        faro_shm_on_return(module, &header, message->source);
        break;
    }
}

static void shm_channel_closed(void *arg)
{
    shm_module_t *module = arg;
    pthread_mutex_lock(&module->lock);
    faro_shm_pace_end_shuffle(&module->pace);
    pthread_mutex_unlock(&module->lock);
    faro_shm_send_returns(module);
}

const faro_mpe_ops_t faro_mpe_shm_ops = {.struct_size = sizeof faro_mpe_shm_ops,
                                         .init = shm_init,
                                         .finalize = shm_finalize,
                                         .send = faro_shm_send,
                                         .message = shm_message,
                                         .allocate = faro_shm_allocate,
                                         .progress = faro_shm_send_returns,
                                         .peer_lost = faro_shm_peer_lost,
                                         .channel_closed = shm_channel_closed,
                                         .capabilities =
                                             FARO_MPE_CAP_PARTIAL | FARO_MPE_CAP_SHARED_MEMORY};

/* The life of mpe/shm in one context, and what its two sides share. */
#include "shm.h"

#include <faro/bootstrap.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Bounds the bookkeeping where the limit is huge. */
enum { MOST_SLABS = 4096 };

faro_status_t faro_shm_arena_create(shm_module_t *module, int peer, faro_segment_t segment,
                                    size_t slab_size, shm_arena_t **arena)
{
    const size_t num_slabs = segment.size / slab_size;
    shm_arena_t *self = malloc(sizeof *self + num_slabs * sizeof self->slabs[0]);
    if (self == NULL) {
        faro_segment_close(&segment);
        return faro_fail_no_memory("an arena");
    }
    *self = (shm_arena_t){module, peer, segment, slab_size, num_slabs};
    for (size_t i = 0; i < num_slabs; i++) {
        self->slabs[i] = (shm_slab_t){.arena = self};
    }
    *arena = self;
    return FARO_OK;
}

void faro_shm_slab_move(shm_slab_t *slab, faro_space_t space)
{
    faro_memory_move(slab->arena->module->buffers, slab->arena->slab_size, slab->space, space);
    slab->space = space;
}

void faro_shm_schedule(const shm_module_t *module)
{
    if (module->base != NULL) {
        faro_mpe_schedule(module->base);
    }
}

faro_status_t faro_shm_post(const shm_module_t *module, int peer, const shm_header_t *header,
                            const char *text)
{
    return faro_mpe_post(module->base, peer, header, sizeof *header, text,
                         text != NULL ? strlen(text) : 0, NULL, NULL);
}

void faro_shm_post_each(shm_module_t *module, bool *is_owed, shm_side_t side,
                        bool (*take)(shm_slab_t *slab, shm_header_t *header))
{
    pthread_mutex_lock(&module->lock);
    const int peers = *is_owed ? module->size : 0;
    *is_owed = false;
    for (int peer = 0; peer < peers; peer++) {
        shm_arena_t *arena =
            side == SHM_OUTGOING ? module->peers[peer].outgoing : module->peers[peer].incoming;
        for (uint32_t i = 0; arena != NULL && i < arena->num_slabs; i++) {
            shm_header_t header;
            if (take(&arena->slabs[i], &header)) {
                header.slab = i;
                pthread_mutex_unlock(&module->lock);
                /* If this fails, the slab stays lent; no data is at stake. */
                (void)faro_shm_post(module, peer, &header, NULL);
                pthread_mutex_lock(&module->lock);
            }
        }
    }
    pthread_mutex_unlock(&module->lock);
}

/* Returns how much of `amount` is left to find. */
static size_t trim_arena(shm_arena_t *arena, size_t amount)
{
    for (size_t i = arena != NULL ? arena->num_slabs : 0; i > 0 && amount > 0; i--) {
        shm_slab_t *slab = &arena->slabs[i - 1];
        if (slab->space == FARO_SPACE_IDLE) {
            faro_segment_evict(&arena->segment, faro_shm_slab_offset(slab), arena->slab_size);
            faro_shm_slab_move(slab, FARO_SPACE_ABSENT);
            amount -= amount < arena->slab_size ? amount : arena->slab_size;
        }
    }
    return amount;
}

/* What we only read goes first: mapping it again is cheap. */
static void trim(size_t amount, void *arg)
{
    shm_module_t *module = arg;
    pthread_mutex_lock(&module->lock);
    for (int peer = 0; peer < module->size; peer++) {
        amount = trim_arena(module->peers[peer].incoming, amount);
    }
    for (int peer = 0; peer < module->size; peer++) {
        amount = trim_arena(module->peers[peer].outgoing, amount);
    }
    pthread_mutex_unlock(&module->lock);
}

/* All that a rank writes stays within a quarter of its limit, and so does all that it reads. */
static size_t share_of_limit(const shm_module_t *module)
{
    faro_launcher_t launcher;
    const bool knows_host = faro_launcher_detect(&launcher) && launcher.local_size > 1 &&
                            launcher.local_size < module->size;
    const int ranks = knows_host ? launcher.local_size : module->size;
    const size_t share = faro_memory_limit(module->buffers, FARO_MEMORY_HOST) / 4 /
                         (size_t)(ranks > 1 ? ranks - 1 : 1);
    return share / module->slab_size < MOST_SLABS ? share : MOST_SLABS * module->slab_size;
}

static faro_status_t shm_init(faro_plugin_t *plugin, faro_mpe_base_t *base, void **module)
{
    const shm_config_t *config = faro_plugin_config(plugin);
    const comm_engine_t *engine = faro_mpe_engine(base);
    const size_t page = (size_t)getpagesize();
    shm_module_t *self =
        calloc(1, sizeof *self + (size_t)engine->size(engine) * sizeof self->peers[0]);
    if (self == NULL) {
        return faro_fail_no_memory("mpe/shm");
    }
    *self = (shm_module_t){.plugin = plugin,
                           .base = base,
                           .buffers = faro_plugin_buffers(plugin),
                           .slab_size = (config->slab_size + page - 1) / page * page,
                           .threshold = config->threshold,
                           .rank = engine->rank(engine),
                           .size = engine->size(engine),
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    self->share = share_of_limit(self);
    faro_plugin_set_state(plugin, self);

    faro_status_t status = faro_memory_add_trim_function(self->buffers, trim, self);
    if (status == FARO_OK) {
        /* Before the shufflers, so that peers are at work while those spill. */
        status = faro_memory_add_spill_function(self->buffers, 1, faro_shm_spill, self);
    }
    if (status == FARO_OK) {
        faro_shm_invite(self);
        *module = self;
    }
    return status;
}

/* Kept messages may still lie in the arenas, so those stay until the component is closed. */
static void shm_finalize(void *arg)
{
    shm_module_t *module = arg;
    module->base = NULL;
}

static void destroy_arena(shm_arena_t *arena)
{
    if (arena != NULL) {
        faro_segment_close(&arena->segment);
        free(arena);
    }
}

void faro_mpe_shm_close(faro_plugin_t *plugin)
{
    shm_module_t *module = faro_plugin_state(plugin);
    for (int peer = 0; module != NULL && peer < module->size; peer++) {
        destroy_arena(module->peers[peer].outgoing);
        destroy_arena(module->peers[peer].incoming);
    }
    free(module);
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
    case SHM_RECALL:
        faro_shm_on_recall(module, &header, message->source);
        break;
    case SHM_RETURN:
        faro_shm_on_return(module, &header, message->source);
        break;
    }
}

static void shm_progress(void *arg)
{
    shm_module_t *module = arg;
    pthread_mutex_lock(&module->lock);
    const bool has_recalls = module->has_recalls;
    module->has_recalls = false;
    pthread_mutex_unlock(&module->lock);

    faro_shm_send_recalls(module);
    if (has_recalls) {
        faro_memory_collect(module->buffers);
    }
    faro_shm_send_returns(module);
}

const faro_mpe_ops_t faro_mpe_shm_ops = {.struct_size = sizeof faro_mpe_shm_ops,
                                         .init = shm_init,
                                         .finalize = shm_finalize,
                                         .send = faro_shm_send,
                                         .message = shm_message,
                                         .allocate = faro_shm_allocate,
                                         .progress = shm_progress,
                                         .peer_lost = faro_shm_peer_lost,
                                         .channel_closed = faro_shm_invite,
                                         .capabilities =
                                             FARO_MPE_CAP_PARTIAL | FARO_MPE_CAP_SHARED_MEMORY};

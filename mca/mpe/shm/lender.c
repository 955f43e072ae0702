/* The writer's side of mpe/shm: cutting blocks from slabs, lending them, and recalling them. */
#include "shm.h"

enum { BLOCK_ALIGNMENT = 64 };

/* Cutting. The functions that are static hold the module's lock, but for the release function. */

/* A lost peer returns nothing, but may be alive and reading, so its slabs are neither erased nor
 * used again. The arena goes as a whole, and its memory lasts for as long as that peer maps it. */
static void abandon_if_unused(shm_arena_t *arena)
{
    for (size_t i = 0; i < arena->num_slabs; i++) {
        if (arena->slabs[i].views > 0) {
            return;
        }
    }
    for (size_t i = 0; i < arena->num_slabs; i++) {
        faro_shm_slab_move(&arena->slabs[i], FARO_SPACE_ABSENT);
    }
    faro_segment_close(&arena->segment);
}

static void settle(shm_slab_t *slab)
{
    shm_peer_t *peer = &slab->arena->module->peers[slab->arena->peer];
    if (slab->views == 0 && slab->loans == 0) {
        peer->open = peer->open == slab ? NULL : peer->open;
        faro_shm_slab_move(slab, FARO_SPACE_IDLE);
    }
    if (peer->is_lost) {
        peer->open = NULL;
        abandon_if_unused(slab->arena);
    }
}

static void release_block(void *data, size_t size, void *arg)
{
    (void)data;
    (void)size;
    shm_slab_t *slab = arg;
    shm_module_t *module = slab->arena->module;
    pthread_mutex_lock(&module->lock);
    slab->views--;
    settle(slab);
    pthread_mutex_unlock(&module->lock);
}

/* An idle slab, or else an absent one. Shared memory grows with what earlier shuffles have sent, so
 * that one small shuffle does not make a large one pay for all of it. */
static shm_slab_t *find_free_slab(const shm_module_t *module, const shm_peer_t *peer)
{
    const size_t earned =
        module->threshold > 0 ? 2 * peer->sent_before / module->slab_size + 1 : SIZE_MAX;
    shm_slab_t *absent = NULL;
    for (size_t i = 0; i < peer->usable_slabs && i < earned; i++) {
        shm_slab_t *slab = &peer->outgoing->slabs[i];
        if (slab->space == FARO_SPACE_IDLE) {
            return slab;
        }
        absent = absent == NULL && slab->space == FARO_SPACE_ABSENT ? slab : absent;
    }
    return absent;
}

/* It lets go of the lock meanwhile, and counts as a view so that the arena stays. */
static faro_status_t populate(shm_module_t *module, shm_slab_t *slab)
{
    slab->views++;
    pthread_mutex_unlock(&module->lock);
    faro_memory_trim(module->buffers);
    const faro_status_t status =
        faro_segment_populate(&slab->arena->segment, faro_shm_slab_offset(slab), module->slab_size);
    pthread_mutex_lock(&module->lock);
    slab->views--;
    return status;
}

/* Where memory is short, shared blocks would only be recalled, so none are made. */
static bool open_slab(shm_module_t *module, shm_peer_t *peer)
{
    shm_slab_t *slab = find_free_slab(module, peer);
    if (slab == NULL || !faro_memory_has_room(module->buffers, 2 * module->slab_size)) {
        return false;
    }
    const bool is_absent = slab->space == FARO_SPACE_ABSENT;
    faro_shm_slab_move(slab, FARO_SPACE_USED);
    if (is_absent && populate(module, slab) != FARO_OK) {
        faro_shm_log_fallback(module, slab->arena->peer, -1, faro_error_message());
        settle(slab);
        faro_shm_slab_move(slab, FARO_SPACE_ABSENT);
        peer->usable_slabs = 0;
        return false;
    }
    slab->filling++;
    peer->open = slab;
    peer->cut = 0;
    return true;
}

faro_status_t faro_shm_allocate(void *arg, int rank, size_t size, faro_buffer_t **block)
{
    shm_module_t *module = arg;
    shm_peer_t *peer = &module->peers[rank];
    faro_status_t status = FARO_ERR_NOT_SUPPORTED;
    if (size == 0 || size > module->slab_size) {
        return status;
    }
    pthread_mutex_lock(&module->lock);
    if ((peer->open != NULL && size <= module->slab_size - peer->cut) || open_slab(module, peer)) {
        shm_slab_t *slab = peer->open;
        char *data = slab->arena->segment.start + faro_shm_slab_offset(slab) + peer->cut;
        status = faro_buffer_view(module->buffers, data, size, release_block, slab, block);
        if (status == FARO_OK) {
            peer->cut += (size + BLOCK_ALIGNMENT - 1) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
            slab->views++;
        }
        settle(slab);
    }
    pthread_mutex_unlock(&module->lock);
    return status;
}

/* Lending. */

static void on_lent(comm_engine_t *engine, faro_status_t status, void *op)
{
    (void)engine;
    faro_mpe_complete(op, status);
}

/* The slab that a payload lies in, or NULL. */
static shm_slab_t *slab_of(const shm_peer_t *peer, const faro_chunk_t *chunk, size_t *offset)
{
    if (peer->usable_slabs == 0 || chunk->payload_size == 0) {
        return NULL;
    }
    shm_arena_t *arena = peer->outgoing;
    const size_t at = (uintptr_t)faro_buffer_data(chunk->payload) - (uintptr_t)arena->segment.start;
    *offset = at % arena->slab_size;
    return at < arena->segment.size ? &arena->slabs[at / arena->slab_size] : NULL;
}

faro_status_t faro_shm_send(void *arg, faro_parcel_t *parcel, faro_mpe_op_t *op)
{
    shm_module_t *module = arg;
    faro_chunk_t *chunk = &parcel->chunk;
    shm_peer_t *peer = &module->peers[chunk->peer];
    shm_header_t header = {.kind = SHM_LEND,
                           .block = {.envelope = parcel->envelope, .size = chunk->payload_size}};
    size_t offset = 0;

    pthread_mutex_lock(&module->lock);
    peer->sent += chunk->payload_size;
    shm_slab_t *slab = slab_of(peer, chunk, &offset);
    if (slab != NULL && slab->space == FARO_SPACE_USED) {
        slab->loans++;
        header.slab = (uint32_t)faro_shm_slab_number(slab);
        header.count = slab->filling;
        header.block.offset = offset;
    } else {
        slab = NULL; /* a block of a recalled slab is better copied than lent */
    }
    pthread_mutex_unlock(&module->lock);
    if (slab == NULL) {
        return FARO_ERR_NOT_SUPPORTED;
    }

    chunk->path = FARO_PATH_IN_PLACE;
    const faro_status_t status = faro_mpe_post(module->base, chunk->peer, &header, sizeof header,
                                               chunk->metadata, chunk->metadata_size, on_lent, op);
    if (status != FARO_OK) {
        pthread_mutex_lock(&module->lock);
        slab->loans--;
        pthread_mutex_unlock(&module->lock);
    }
    return status;
}

void faro_shm_on_return(shm_module_t *module, const shm_header_t *header, int peer)
{
    shm_arena_t *arena = module->peers[peer].outgoing;
    pthread_mutex_lock(&module->lock);
    if (arena != NULL && !module->peers[peer].is_lost && header->slab < arena->num_slabs &&
        header->count > 0 && header->count <= arena->slabs[header->slab].loans) {
        arena->slabs[header->slab].loans -= header->count;
        settle(&arena->slabs[header->slab]);
    }
    pthread_mutex_unlock(&module->lock);
}

void faro_shm_peer_lost(void *arg, int rank)
{
    shm_module_t *module = arg;
    shm_peer_t *peer = &module->peers[rank];
    pthread_mutex_lock(&module->lock);
    peer->is_invited = true;
    peer->usable_slabs = 0;
    peer->is_lost = true;
    peer->open = NULL;
    if (peer->outgoing != NULL) {
        abandon_if_unused(peer->outgoing);
    }
    pthread_mutex_unlock(&module->lock);
}

/* Recalling. */

/* Marks lent slabs as leaving until `amount` bytes are; returns how many more are wanted. */
static size_t mark_leaving(shm_module_t *module, shm_peer_t *peer, size_t amount)
{
    for (size_t i = 0; peer->outgoing != NULL && i < peer->outgoing->num_slabs && amount > 0; i++) {
        shm_slab_t *slab = &peer->outgoing->slabs[i];
        if (slab->space == FARO_SPACE_USED && slab->loans > 0) {
            faro_shm_slab_move(slab, FARO_SPACE_LEAVING);
            peer->open = peer->open == slab ? NULL : peer->open;
            slab->is_recalled = true;
            module->owes_recalls = true;
        }
        if (slab->space == FARO_SPACE_LEAVING) {
            amount -= amount < module->slab_size ? amount : module->slab_size;
        }
    }
    return amount;
}

/* Nothing is freed at once, but the manager knows that room is on its way. */
size_t faro_shm_spill(faro_memory_kind_t kind, size_t amount, void *arg)
{
    shm_module_t *module = arg;
    pthread_mutex_lock(&module->lock);
    for (int peer = 0; peer < module->size && kind != FARO_MEMORY_DEVICE; peer++) {
        amount = mark_leaving(module, &module->peers[peer], amount);
    }
    if (module->owes_recalls) {
        faro_shm_schedule(module);
    }
    pthread_mutex_unlock(&module->lock);
    return 0;
}

static bool take_recall(shm_slab_t *slab, shm_header_t *header)
{
    if (!slab->is_recalled) {
        return false;
    }
    slab->is_recalled = false;
    *header = (shm_header_t){.kind = SHM_RECALL, .count = slab->filling};
    return slab->space == FARO_SPACE_LEAVING;
}

void faro_shm_send_recalls(shm_module_t *module)
{
    faro_shm_post_each(module, &module->owes_recalls, SHM_OUTGOING, take_recall);
}

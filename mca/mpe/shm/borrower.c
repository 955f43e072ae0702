/* The reader's side of mpe/shm: mapping a peer's arena, and giving its blocks back. */
#include "shm.h"

static faro_status_t attach(shm_module_t *module, const shm_header_t *header, int peer,
                            shm_arena_t **arena)
{
    const size_t slab_size = header->count;
    const size_t size = header->address.size < module->share ? header->address.size : module->share;
    if (slab_size == 0 || size < slab_size) {
        return faro_fail(FARO_ERR_LIMIT, "its memory_limit leaves less than mpe_shm_slab_size");
    }
    faro_segment_t segment;
    const faro_status_t status =
        faro_segment_attach(&header->address, size / slab_size * slab_size, false, &segment);
    return status == FARO_OK ? faro_shm_arena_create(module, peer, segment, slab_size, arena)
                             : status;
}

void faro_shm_on_invite(shm_module_t *module, const shm_header_t *header, int peer)
{
    shm_arena_t *arena = NULL;
    if (module->peers[peer].incoming != NULL) {
        return;
    }
    const faro_status_t status = attach(module, header, peer, &arena);
    pthread_mutex_lock(&module->lock);
    module->peers[peer].incoming = arena;
    pthread_mutex_unlock(&module->lock);

    /* With no answer, the writer goes on without shared memory. */
    const shm_header_t answer = {.kind = SHM_ANSWER, .count = arena != NULL ? arena->num_slabs : 0};
    (void)faro_shm_post(module, peer, &answer, status == FARO_OK ? NULL : faro_error_message());
}

/* Under the module's lock. */
static void drop_view(shm_slab_t *slab)
{
    shm_module_t *module = slab->arena->module;
    if (--slab->views == 0) {
        faro_shm_slab_move(slab, FARO_SPACE_IDLE);
        module->owes_returns = true;
        faro_shm_schedule(module);
    }
}

static void release_block(void *data, size_t size, void *arg)
{
    (void)data;
    (void)size;
    shm_slab_t *slab = arg;
    shm_module_t *module = slab->arena->module;
    pthread_mutex_lock(&module->lock);
    drop_view(slab);
    pthread_mutex_unlock(&module->lock);
}

/* Under the module's lock. The slab that a message is about, or NULL if that filling is past. A
 * RECALL and a LEND may come in either order. */
static shm_slab_t *find_slab(shm_module_t *module, const shm_header_t *header, int peer)
{
    shm_arena_t *arena = module->peers[peer].incoming;
    if (arena == NULL || header->slab >= arena->num_slabs) {
        return NULL;
    }
    shm_slab_t *slab = &arena->slabs[header->slab];
    if (header->count > slab->filling) {
        slab->filling = header->count;
        __atomic_store_n(&slab->is_recalled, false, __ATOMIC_SEQ_CST);
    }
    return header->count == slab->filling ? slab : NULL;
}

static faro_status_t borrow(shm_module_t *module, const shm_header_t *header, int peer,
                            faro_buffer_t **block)
{
    shm_slab_t *slab = find_slab(module, header, peer);
    if (slab == NULL || header->block.offset > slab->arena->slab_size ||
        header->block.size > slab->arena->slab_size - header->block.offset) {
        return faro_fail(FARO_ERR_CORRUPT, "it lies outside the memory that the two ranks share");
    }
    slab->loans++;
    if (slab->views++ == 0) {
        faro_shm_slab_move(slab, FARO_SPACE_USED);
    }
    char *data = slab->arena->segment.start + faro_shm_slab_offset(slab) + header->block.offset;
    const faro_status_t status =
        faro_buffer_view(module->buffers, data, header->block.size, release_block, slab, block);
    if (status == FARO_OK) {
        faro_buffer_set_recall_flag(*block, &slab->is_recalled);
    } else {
        drop_view(slab);
    }
    return status;
}

void faro_shm_on_lend(shm_module_t *module, const shm_header_t *header, const faro_am_t *message)
{
    faro_parcel_t parcel = {.envelope = header->block.envelope,
                            .chunk = {.struct_size = sizeof parcel.chunk,
                                      .peer = message->source,
                                      .path = FARO_PATH_IN_PLACE,
                                      .metadata = message->data,
                                      .metadata_size = message->data_size,
                                      .payload_size = header->block.size}};
    pthread_mutex_lock(&module->lock);
    const faro_status_t status = borrow(module, header, message->source, &parcel.chunk.payload);
    pthread_mutex_unlock(&module->lock);
    if (status != FARO_OK) {
        faro_mpe_reject(module->base, &parcel, status);
        return;
    }
    faro_memory_trim(module->buffers);
    faro_mpe_deliver(module->base, &parcel, NULL);
    faro_buffer_release(parcel.chunk.payload);
}

void faro_shm_on_recall(shm_module_t *module, const shm_header_t *header, int peer)
{
    pthread_mutex_lock(&module->lock);
    shm_slab_t *slab = find_slab(module, header, peer);
    if (slab != NULL) {
        __atomic_store_n(&slab->is_recalled, true, __ATOMIC_SEQ_CST);
        module->has_recalls = true;
        faro_shm_schedule(module);
    }
    pthread_mutex_unlock(&module->lock);
}

static bool take_return(shm_slab_t *slab, shm_header_t *header)
{
    if (slab->views > 0 || slab->loans == 0) {
        return false;
    }
    *header = (shm_header_t){.kind = SHM_RETURN, .count = slab->loans};
    slab->loans = 0;
    return true;
}

void faro_shm_send_returns(shm_module_t *module)
{
    faro_shm_post_each(module, &module->owes_returns, SHM_INCOMING, take_return);
}

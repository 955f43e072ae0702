/* When a writer makes an arena for a peer, and how the two agree on it. */
#include "shm.h"

#include <sys/resource.h>
#include <unistd.h>

void faro_shm_log_fallback(const shm_module_t *module, int rank, int length, const char *reason)
{
    faro_plugin_log(module->plugin, FARO_LOG_STEP,
                    "shares no memory with rank %d, and falls back to the next component: %.*s",
                    rank, length, reason);
}

/* An arena holds a descriptor, and the ranks of one process need one for every pair. The system
 * gives out the lowest that is free, so this leaves half of them to spill files and the program. */
static bool leaves_enough_descriptors(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)fd < limit.rlim_cur / 2;
}

/* Under the module's lock. */
static faro_status_t create_arena(shm_peer_t *peer, faro_segment_address_t *address)
{
    const shm_module_t *module = peer->module;
    const size_t size = module->share / module->slab_size * module->slab_size;
    if (size == 0) {
        return faro_fail(FARO_ERR_LIMIT, "memory_limit leaves less than mpe_shm_slab_size for it");
    }
    faro_segment_t segment;
    const faro_status_t status = faro_segment_create(size, &segment, address);
    if (status != FARO_OK) {
        return status;
    }
    if (!leaves_enough_descriptors(segment.fd)) {
        faro_segment_close(&segment);
        return faro_fail(FARO_ERR_LIMIT, "half of the file descriptors are in use (ulimit -n)");
    }
    return faro_shm_arena_open(module->buffers, segment, module->slab_size, &peer->outgoing);
}

void faro_shm_invite(shm_peer_t *peer)
{
    shm_module_t *module = peer->module;
    shm_header_t header = {.kind = SHM_INVITE, .count = module->slab_size};
    pthread_mutex_lock(&module->lock);
    peer->is_invited = true;
    const faro_status_t status = create_arena(peer, &header.address);
    pthread_mutex_unlock(&module->lock);
    if (status != FARO_OK || faro_shm_post(module, peer->rank, &header, NULL) != FARO_OK) {
        faro_shm_log_fallback(module, peer->rank, -1, faro_error_message());
    }
}

/* Under the module's lock. A reader with a smaller limit takes fewer slabs. */
static faro_status_t attach(shm_module_t *module, const shm_header_t *header, int rank,
                            size_t *slabs)
{
    shm_peer_t *peer = faro_shm_need_peer(module, rank);
    const size_t slab_size = header->count;
    const size_t size = shm_min(header->address.size, module->share);
    if (peer == NULL) {
        return faro_fail_no_memory("a peer of mpe/shm");
    }
    if (faro_shm_arena_is_open(&peer->incoming) || slab_size == 0 ||
        slab_size % (size_t)getpagesize() != 0) {
        return faro_fail(FARO_ERR_CORRUPT, "its invitation is not valid");
    }
    if (size < slab_size) {
        return faro_fail(FARO_ERR_LIMIT, "its memory_limit leaves less than mpe_shm_slab_size");
    }
    faro_segment_t segment;
    faro_status_t status =
        faro_segment_attach(&header->address, size / slab_size * slab_size, false, &segment);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_shm_arena_open(module->buffers, segment, slab_size, &peer->incoming);
    *slabs = peer->incoming.num_slabs;
    return status;
}

void faro_shm_on_invite(shm_module_t *module, const shm_header_t *header, int rank)
{
    size_t slabs = 0;
    pthread_mutex_lock(&module->lock);
    const faro_status_t status = attach(module, header, rank, &slabs);
    pthread_mutex_unlock(&module->lock);

    /* With no answer, the writer goes on without shared memory. */
    const shm_header_t answer = {.kind = SHM_ANSWER, .count = slabs};
    (void)faro_shm_post(module, rank, &answer, status == FARO_OK ? NULL : faro_error_message());
}

void faro_shm_on_answer(shm_module_t *module, const shm_header_t *header, const faro_am_t *message)
{
    pthread_mutex_lock(&module->lock);
    shm_peer_t *peer = faro_shm_find_peer(module, message->source);
    if (peer != NULL && !peer->is_lost && header->count <= peer->outgoing.num_slabs) {
        peer->usable_slabs = header->count;
        if (header->count == 0) {
            faro_shm_arena_close_if_unused(&peer->outgoing);
        }
    }
    pthread_mutex_unlock(&module->lock);
    if (header->count == 0) {
        faro_shm_log_fallback(module, message->source, (int)message->data_size,
                              message->data_size > 0 ? message->data : "");
    } else {
        faro_plugin_log(module->plugin, FARO_LOG_STEP, "shares up to %zu bytes with rank %d",
                        (size_t)header->count * module->slab_size, message->source);
    }
}

/* When a writer makes an arena for a peer, and what it does with the answer. */
#include "shm.h"

#include <sys/resource.h>

void faro_shm_log_fallback(const shm_module_t *module, int peer, int length, const char *reason)
{
    faro_plugin_log(module->plugin, FARO_LOG_STEP,
                    "shares no memory with rank %d, and falls back to the next component: %.*s",
                    peer, length, reason);
}

/* An arena holds a descriptor, and the ranks of one process need one for every pair. The system
 * gives out the lowest that is free, so this leaves half of them to spill files and the program. */
static bool leaves_enough_descriptors(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)fd < limit.rlim_cur / 2;
}

static faro_status_t invite(shm_module_t *module, int peer)
{
    shm_header_t header = {.kind = SHM_INVITE, .count = module->slab_size};
    const size_t size = module->share / module->slab_size * module->slab_size;
    if (size == 0) {
        return faro_fail(FARO_ERR_LIMIT, "memory_limit leaves less than mpe_shm_slab_size for it");
    }
    faro_segment_t segment;
    shm_arena_t *arena;
    faro_status_t status = faro_segment_create(size, &segment, &header.address);
    if (status == FARO_OK && !leaves_enough_descriptors(segment.fd)) {
        faro_segment_close(&segment);
        status = faro_fail(FARO_ERR_LIMIT, "half of the file descriptors are in use (ulimit -n)");
    }
    if (status == FARO_OK) {
        status = faro_shm_arena_create(module, peer, segment, module->slab_size, &arena);
    }
    if (status != FARO_OK) {
        return status;
    }
    pthread_mutex_lock(&module->lock);
    module->peers[peer].outgoing = arena;
    pthread_mutex_unlock(&module->lock);
    return faro_shm_post(module, peer, &header, NULL);
}

void faro_shm_invite(void *arg)
{
    shm_module_t *module = arg;
    for (int rank = 0; rank < module->size; rank++) {
        shm_peer_t *peer = &module->peers[rank];
        pthread_mutex_lock(&module->lock);
        peer->sent_before = peer->sent;
        pthread_mutex_unlock(&module->lock);
        if (rank != module->rank && !peer->is_invited && peer->sent >= module->threshold) {
            peer->is_invited = true;
            if (invite(module, rank) != FARO_OK) {
                faro_shm_log_fallback(module, rank, -1, faro_error_message());
            }
        }
    }
}

void faro_shm_on_answer(shm_module_t *module, const shm_header_t *header, const faro_am_t *message)
{
    shm_peer_t *peer = &module->peers[message->source];
    if (peer->outgoing == NULL || peer->is_lost || header->count > peer->outgoing->num_slabs) {
        return;
    }
    pthread_mutex_lock(&module->lock);
    peer->usable_slabs = header->count;
    if (header->count == 0) {
        faro_segment_close(&peer->outgoing->segment);
    }
    pthread_mutex_unlock(&module->lock);
    if (header->count == 0) {
        faro_shm_log_fallback(module, message->source, (int)message->data_size,
                              message->data_size > 0 ? message->data : "");
    } else {
        faro_plugin_log(module->plugin, FARO_LOG_STEP, "shares up to %zu bytes with rank %d",
                        peer->usable_slabs * module->slab_size, message->source);
    }
}

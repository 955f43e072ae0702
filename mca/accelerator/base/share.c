/* Sharing a host's devices among its ranks: which one a rank takes, and how much of its memory. */
#include "mca/accelerator/base/state.h"
#include "opal/topology/placement.h"

#include <faro/hosts.h>

#include <stdlib.h>

/* A device that is full at the start may have room later. */
#define LEAST_DEFAULT_LIMIT (64 * FARO_MIB)

faro_status_t faro_accelerator_pick_device(const faro_accelerator_t *accelerator,
                                           const char *const *bus_ids, size_t count, size_t *picked)
{
    if (accelerator->services->hosts != NULL || count <= 1) {
        return faro_placement_pick_device(accelerator->services->placement, bus_ids, count, picked);
    }
    /* With no engine yet, the other ranks' CPUs are unknown, and so nearness cannot count. */
    if (accelerator->local_rank < 0) {
        return faro_fail(FARO_ERR_NOT_FOUND, "no launcher has numbered the ranks of this host");
    }
    *picked = (size_t)accelerator->local_rank % count;
    return FARO_OK;
}

faro_device_id_t faro_accelerator_id(const faro_accelerator_t *accelerator)
{
    faro_device_id_t id = {.number = accelerator->info.device};
    memcpy(id.uuid, accelerator->info.uuid, sizeof id.uuid);
    return id;
}

static bool is_own_device(const faro_accelerator_t *self, const faro_device_id_t *id)
{
    static const uint8_t unknown[FARO_DEVICE_UUID_SIZE];
    return memcmp(id->uuid, self->info.uuid, sizeof id->uuid) == 0 &&
           (id->number == self->info.device || memcmp(id->uuid, unknown, sizeof unknown) != 0);
}

/* The rest is under the lock. */

static void count_neighbour(faro_accelerator_t *self, const faro_neighbour_t *neighbour)
{
    if (is_own_device(self, &neighbour->id)) {
        self->sharers++;
    } else if (neighbour->is_in_process && self->ops->allow_peer != NULL) {
        self->ops->allow_peer(self->module, neighbour->id.number);
    }
}

/* Half of what was free at the start, divided among the ranks that use the device. The launcher's
 * ranks outside this job send no word, and are taken to be spread evenly. */
static void set_default_limit(const faro_accelerator_t *self)
{
    const faro_accelerator_info_t *info = &self->info;
    if (self->config.has_memory_limit || info->memory_size == 0) {
        return;
    }
    const size_t outsiders =
        (size_t)(self->services->host_ranks - self->services->hosts->local_size);
    const size_t ranks = self->sharers + outsiders / faro_max((size_t)info->num_devices, 1);
    const size_t free_size = info->memory_size - faro_min(info->memory_used, info->memory_size);
    const size_t least = faro_min(LEAST_DEFAULT_LIMIT, info->memory_size / 2 / ranks);
    faro_memory_lower_limit(self->services->buffers, FARO_MEMORY_DEVICE,
                            faro_max(free_size / 2 / ranks, least));
}

void faro_share_begin(faro_accelerator_t *accelerator)
{
    pthread_mutex_lock(&accelerator->lock);
    accelerator->sharers = 1;
    for (size_t i = 0; i < accelerator->num_neighbours; i++) {
        count_neighbour(accelerator, &accelerator->neighbours[i]);
    }
    set_default_limit(accelerator);
    pthread_mutex_unlock(&accelerator->lock);
}

static faro_status_t add_neighbour(faro_accelerator_t *self, faro_neighbour_t neighbour)
{
    if (self->sharers > 0) {
        count_neighbour(self, &neighbour);
        set_default_limit(self);
        return FARO_OK;
    }
    faro_neighbour_t *all = realloc(self->neighbours, (self->num_neighbours + 1) * sizeof *all);
    if (all == NULL) {
        return faro_fail_no_memory("the devices of the host's ranks");
    }
    all[self->num_neighbours++] = neighbour;
    self->neighbours = all;
    return FARO_OK;
}

faro_status_t faro_accelerator_add_neighbour(faro_accelerator_t *accelerator, faro_device_id_t id,
                                             bool is_in_process)
{
    pthread_mutex_lock(&accelerator->lock);
    const faro_status_t status = add_neighbour(accelerator, (faro_neighbour_t){id, is_in_process});
    pthread_mutex_unlock(&accelerator->lock);
    return status;
}

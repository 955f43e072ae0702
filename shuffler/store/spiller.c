/*
 * Whose chunks leave memory.
 *
 * The fullest boxes go first, since few large writes are cheaper to make and to read back than many
 * small ones. What has been read back goes last: it costs no write, but is about to be needed.
 */
#include "shuffler/store/box.h"

#include <stdlib.h>

static faro_box_t *box_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_box_t, link);
}

static faro_status_t write_out(faro_box_t *box, faro_memory_kind_t kind, size_t amount,
                               size_t *freed)
{
    const faro_store_t *store = box->store;
    const faro_status_t status = kind == FARO_MEMORY_DEVICE
                                     ? store->spiller->device.evict(box, amount, freed)
                                     : box->ops->spill(box, amount, freed);
    /* A device that cannot be emptied has lost nothing. */
    if (status != FARO_OK && kind != FARO_MEMORY_DEVICE && store->on_failure != NULL) {
        store->on_failure(store->failure_arg, status);
    }
    return status;
}

static size_t forget(faro_box_t *box, size_t amount, size_t freed)
{
    return freed < amount && box->ops->forget != NULL ? box->ops->forget(box, amount - freed) : 0;
}

faro_status_t faro_box_spill(faro_box_t *box, faro_memory_kind_t kind, size_t amount, size_t *freed)
{
    size_t done = 0;
    faro_memory_lock_spilling(box->store->buffers);
    const faro_status_t status = amount > 0 ? write_out(box, kind, amount, &done) : FARO_OK;
    done += kind != FARO_MEMORY_DEVICE ? forget(box, amount, done) : 0;
    faro_memory_unlock_spilling(box->store->buffers);
    *freed += done;
    return status;
}

/* Spills the boxes that hold from `least` to `most` bytes, until `amount` is freed. */
static size_t spill_boxes(faro_spiller_t *spiller, faro_memory_kind_t kind, size_t amount,
                          size_t least, size_t most)
{
    size_t freed = 0;
    FARO_LIST_FOR_EACH (link, &spiller->boxes) {
        const size_t resident = box_at(link)->resident;
        if (freed >= amount) {
            break;
        }
        if (resident < least || resident > most) {
            continue;
        }
        /* It is asked for all, since a remainder would make a small write. */
        const faro_status_t status = write_out(box_at(link), kind, amount, &freed);
        if (status != FARO_OK) {
            faro_memory_spill_failed(spiller->services->buffers, status);
        }
    }
    return freed;
}

static size_t spill_host(faro_spiller_t *spiller, size_t amount)
{
    size_t most = 0;
    FARO_LIST_FOR_EACH (link, &spiller->boxes) {
        most = faro_max(most, box_at(link)->resident);
    }
    size_t freed = 0;
    for (size_t ceiling = SIZE_MAX; freed < amount && most > 0; ceiling = most /= 2) {
        freed += spill_boxes(spiller, FARO_MEMORY_HOST, amount - freed, most / 2 + 1, ceiling);
    }
    FARO_LIST_FOR_EACH (link, &spiller->boxes) {
        freed += forget(box_at(link), amount, freed);
    }
    return freed;
}

static size_t spill(faro_memory_kind_t kind, size_t amount, void *arg)
{
    return kind == FARO_MEMORY_DEVICE ? spill_boxes(arg, kind, amount, 0, SIZE_MAX)
                                      : spill_host(arg, amount);
}

static bool give_back(void *arg)
{
    faro_spiller_t *spiller = arg;
    FARO_LIST_FOR_EACH (link, &spiller->boxes) {
        faro_box_t *box = box_at(link);
        if (box->ops->give_back != NULL && box->ops->give_back(box) > 0) {
            return true;
        }
    }
    return false;
}

/* Disk space is given back by whoever turns the loop, which a reader does not. */
static void reclaim(faro_task_t *task)
{
    faro_disk_reclaim(FARO_CONTAINER_OF(task, faro_spiller_t, reclaim)->services->disk);
}

static void schedule_reclaim(void *arg)
{
    faro_spiller_t *spiller = arg;
    faro_loop_schedule(spiller->services->loop, &spiller->reclaim);
}

faro_status_t faro_spiller_create(const faro_services_t *services, const faro_device_ops_t *device,
                                  faro_spiller_t **spiller)
{
    faro_spiller_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("the spiller");
    }
    *self = (faro_spiller_t){.services = services, .device = *device, .reclaim.run = reclaim};
    faro_list_init(&self->boxes);
    const faro_status_t status = faro_memory_add_holder(services->buffers, spill, give_back, self);
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    faro_disk_on_freed(services->disk, schedule_reclaim, self);
    *spiller = self;
    return FARO_OK;
}

void faro_spiller_destroy(faro_spiller_t *spiller)
{
    if (spiller != NULL) {
        faro_loop_retire(spiller->services->loop, &spiller->reclaim);
        free(spiller);
    }
}

/* The life of a store, and of the part that its boxes have in common. */
#include "shuffler/store/box.h"

#include <stdlib.h>

faro_status_t faro_store_create(faro_spiller_t *spiller, faro_meter_t *meter,
                                faro_store_failure_fn on_failure, void *arg, faro_store_t **store)
{
    faro_store_t *self = malloc(sizeof *self);
    if (self == NULL) {
        faro_meter_destroy(meter);
        return faro_fail_no_memory("a store");
    }
    *self = (faro_store_t){.spiller = spiller,
                           .buffers = spiller->services->buffers,
                           .disk = spiller->services->disk,
                           .meter = meter,
                           .references = 1,
                           .on_failure = on_failure,
                           .failure_arg = arg};
    faro_memory_hold(self->buffers);
    *store = self;
    return FARO_OK;
}

static void release(faro_store_t *store)
{
    if (atomic_fetch_sub(&store->references, 1) == 1) {
        faro_buffer_manager_t *buffers = store->buffers;
        faro_meter_destroy(store->meter);
        free(store);
        faro_memory_drop(buffers);
    }
}

void faro_store_close(faro_store_t *store)
{
    if (store == NULL) {
        return;
    }
    faro_memory_lock_spilling(store->buffers);
    store->on_failure = NULL;
    faro_memory_unlock_spilling(store->buffers);
    /* The program may not turn the loop again for a long time. */
    faro_disk_reclaim(store->disk);
    release(store);
}

const faro_services_t *faro_store_services(const faro_store_t *store)
{
    return store->spiller->services;
}

faro_meter_t *faro_store_meter(const faro_store_t *store)
{
    return store->meter;
}

const faro_store_t *faro_box_store(const faro_box_t *box)
{
    return box->store;
}

void faro_box_register(faro_box_t *box, const faro_box_ops_t *ops, faro_store_t *store)
{
    *box = (faro_box_t){
        .ops = ops, .store = store, .area.disk = store->disk, .lock = PTHREAD_MUTEX_INITIALIZER};
    faro_list_init(&box->on_device);
    atomic_fetch_add(&store->references, 1);
    faro_memory_lock_spilling(store->buffers);
    faro_list_push_back(&store->spiller->boxes, &box->link);
    faro_memory_unlock_spilling(store->buffers);
}

void faro_box_unregister(faro_box_t *box)
{
    faro_memory_lock_spilling(box->store->buffers);
    faro_list_remove(&box->link);
    faro_memory_unlock_spilling(box->store->buffers);
}

void faro_box_cleanup(faro_box_t *box)
{
    faro_disk_clear(&box->area);
    release(box->store);
}

/* What the spiller, the inbox and the outbox know of one another. Only the store includes this. */
#ifndef FARO_SHUFFLER_BOX_H
#define FARO_SHUFFLER_BOX_H

#include "opal/memory/disk.h"
#include "opal/memory/memory.h"
#include "opal/progress/loop.h"
#include "shuffler/store/store.h"

#include <pthread.h>

struct faro_spiller {
    const faro_services_t *services;
    faro_device_ops_t device;
    faro_task_t reclaim;
    faro_link_t boxes; /* under the manager's spill lock */
    /* What all inboxes keep in memory of what they have spilled. */
    atomic_size_t directory_bytes;
};

struct faro_store {
    faro_spiller_t *spiller;
    faro_buffer_manager_t *buffers;
    faro_disk_t *disk;
    faro_meter_t *meter;
    atomic_size_t references;
    /* Under the manager's spill lock. */
    faro_store_failure_fn on_failure;
    void *failure_arg;
};

/* These are called under the manager's spill lock, and return the bytes that they freed. */
typedef struct faro_box_ops {
    /* Writes chunks to disk. */
    faro_status_t (*spill)(faro_box_t *box, size_t amount, size_t *freed);
    /* Drops copies of what is on disk. NULL if it keeps none. */
    size_t (*forget)(faro_box_t *box, size_t amount);
    /* Copies a few chunks out of memory that its lender wants back. NULL if it borrows none. */
    size_t (*give_back)(faro_box_t *box);
} faro_box_ops_t;

struct faro_box {
    const faro_box_ops_t *ops;
    faro_store_t *store;
    faro_link_t link;
    faro_disk_area_t area;
    pthread_mutex_t lock;
    atomic_size_t resident; /* host memory that spilling would free */
    faro_link_t on_device;  /* chunks whose external payloads are, oldest first */
};

/* The spiller may call the box from the first of these until the second. */
void faro_box_register(faro_box_t *box, const faro_box_ops_t *ops, faro_store_t *store);
void faro_box_unregister(faro_box_t *box);
/* Lets go of the box's disk space, and of its store. */
void faro_box_cleanup(faro_box_t *box);

#endif

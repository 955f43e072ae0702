/* The accelerator's state, shared by the files that implement it. */
#ifndef FARO_MCA_ACCELERATOR_STATE_H
#define FARO_MCA_ACCELERATOR_STATE_H

#include "mca/accelerator/base/base.h"
#include "mca/accelerator/base/slabs.h"
#include "opal/progress/loop.h"
#include "opal/util/error.h"

#include <pthread.h>

typedef struct faro_neighbour {
    faro_device_id_t id;
    bool is_in_process;
} faro_neighbour_t;

struct faro_accelerator {
    faro_mca_t *mca;
    faro_services_t *services;
    faro_accelerator_config_t config;
    faro_loop_device_t watch;
    int local_rank; /* the launcher's, or -1 */

    /* These are set under `start_lock`, and never change once `is_started`. */
    pthread_mutex_t start_lock;
    atomic_bool is_started;
    const char *name;
    const faro_accelerator_ops_t *ops;
    void *module;
    faro_accelerator_info_t info;
    faro_stream_t streams[FARO_NUM_OWN_STREAMS];

    faro_slabs_t slabs;

    /* Guards the rest, and every buffer's `ready`. It is taken under any other lock. Recursive,
     * since release functions run under it. */
    pthread_mutex_t lock;
    faro_link_t pending; /* events, oldest first */
    faro_link_t spare;
    uint64_t last_serial;
    atomic_bool is_drained;
    atomic_bool has_failed;
    faro_failure_t failure;

    faro_neighbour_t *neighbours;
    size_t num_neighbours;
    /* Once the device is known: the job's ranks that use it, with this one. */
    size_t sharers;
};

/* share.c */

/* Sets the default limit of device memory, from the neighbours so far. */
void faro_share_begin(faro_accelerator_t *accelerator);

/* events.c */

/* Lets go of what fired events held, and returns how many there were. */
unsigned faro_events_reap(faro_accelerator_t *accelerator);
/* Blocks until `stream` has done what is queued on it now. */
faro_status_t faro_events_await_stream(faro_accelerator_t *accelerator, faro_stream_t stream);
faro_status_t faro_events_order(faro_accelerator_t *accelerator, const faro_buffer_t *buffer,
                                faro_stream_t stream);
/* Lets the buffer manager ask for the memory that events hold. */
faro_status_t faro_events_add_spill_functions(faro_accelerator_t *accelerator);
void faro_events_destroy(faro_accelerator_t *accelerator);

#endif

/* The accelerator framework, as the layers above see it. Programs have <faro/accelerator.h>. */
#ifndef FARO_MCA_ACCELERATOR_BASE_H
#define FARO_MCA_ACCELERATOR_BASE_H

#include "mca/base/base.h"
#include "opal/memory/memory.h"

#include <faro/accelerator_plugin.h>

extern const faro_framework_t faro_accelerator_framework;

/* What a rank tells the others of its host about its device. */
typedef struct faro_device_id {
    uint8_t uuid[FARO_DEVICE_UUID_SIZE];
    int32_t number; /* as the rank's own process counts */
} faro_device_id_t;

typedef struct faro_accelerator_config {
    /* Without a limit of the user's, the device's budget is a share for each rank of the host. */
    bool has_memory_limit;
    /* Called after events have fired, with any lock held. */
    void (*on_fired)(void *arg);
    /* Called once, with "accelerator/cuda", just before it counts as started. */
    void (*on_started)(void *arg, const char *name);
    /* Answers faro_accelerator_exposes. */
    bool (*exposes)(void *arg, faro_memory_kind_t kind);
    void *arg;
} faro_accelerator_config_t;

/* It loads no component, unless the `accelerator` parameter names one, which then has to accept. */
faro_status_t faro_accelerator_create(faro_mca_t *mca, const faro_accelerator_config_t *config,
                                      faro_accelerator_t **accelerator);
/* Waits for every event. No loop turns afterwards, so whoever queues another then waits for it.
 * `destroy` comes after the last buffer has gone. Both ignore NULL. */
void faro_accelerator_drain(faro_accelerator_t *accelerator);
void faro_accelerator_destroy(faro_accelerator_t *accelerator);

/* Before the engine starts, so that a transport sees which device the rank uses. It does nothing
 * unless the `accelerator` parameter names a component. `local_rank` is the launcher's, or -1. */
void faro_accelerator_prepare(faro_accelerator_t *accelerator, int local_rank);

/* Selects and initialises a component, the first time. On a thread of the program's only, since
 * that is where it may have chosen a device. All that follows `is_started` needs it. */
faro_status_t faro_accelerator_start(faro_accelerator_t *accelerator);
/* The same for memory of a kind that a program has named, which may be no kind at all. */
faro_status_t faro_accelerator_start_for(faro_accelerator_t *accelerator, faro_memory_kind_t kind);
/* The same, and binds the calling thread to the device. */
faro_status_t faro_accelerator_adopt_thread(faro_accelerator_t *accelerator);
bool faro_accelerator_is_started(const faro_accelerator_t *accelerator);

/* See faro_accelerator_info_t. */
const void *faro_accelerator_address_space(const faro_accelerator_t *accelerator);
/* Whether the buffer's memory is from the accelerator's own slabs, and not the program's. */
bool faro_accelerator_has_allocated(faro_accelerator_t *accelerator, const faro_buffer_t *buffer);

faro_device_id_t faro_accelerator_id(const faro_accelerator_t *accelerator);
/* Another rank of this host uses that device. Those that share one divide its memory. It may come
 * before the start. */
faro_status_t faro_accelerator_add_neighbour(faro_accelerator_t *accelerator, faro_device_id_t id,
                                             bool is_in_process);

/* A device that has failed once is trusted no more: its buffers only seem to be ready. */
faro_status_t faro_accelerator_check(faro_accelerator_t *accelerator);

typedef enum faro_own_stream {
    /* It never waits for another stream, so that no program can hold up what is being sent. */
    FARO_STREAM_PROMPT,
    FARO_STREAM_INCOMING,  /* likewise, for copies to the device */
    FARO_STREAM_PATIENT,   /* for spilling, which may have to wait for the program */
    FARO_STREAM_GATHERING, /* for small buffers, which mostly do */
    FARO_NUM_OWN_STREAMS
} faro_own_stream_t;

faro_stream_t faro_accelerator_stream(const faro_accelerator_t *accelerator, faro_own_stream_t own);

/* What a stream's work uses. Entries may be NULL. */
typedef struct faro_uses {
    faro_buffer_t *const *buffers;
    size_t count;
    size_t num_written; /* these come first */
} faro_uses_t;

/* Queues the copies, if any, and then an event. The buffers stay until it has fired, and those that
 * are written are ready then. The calls from here on never spill. */
faro_status_t faro_accelerator_submit(faro_accelerator_t *accelerator, faro_stream_t stream,
                                      const faro_copies_t *copies, faro_uses_t uses);

/* Has `stream` copy the first `size` bytes of `source`, once they are ready. */
faro_status_t faro_accelerator_copy_buffer(faro_accelerator_t *accelerator, faro_stream_t stream,
                                           faro_buffer_t *target, faro_buffer_t *source,
                                           size_t size);

/* Copies bytes that are ready, and waits for that. */
faro_status_t faro_accelerator_copy_now(faro_accelerator_t *accelerator, void *target,
                                        const void *source, size_t size);

/* Blocks until the buffer is ready. It does not turn the loop, so any lock may be held. */
faro_status_t faro_accelerator_await(faro_accelerator_t *accelerator, faro_buffer_t *buffer);

#endif

/* Copies of payloads into the buffers of blocks, queued on a stream many at a time. */
#ifndef FARO_SHUFFLER_DEVICE_BATCH_H
#define FARO_SHUFFLER_DEVICE_BATCH_H

#include "opal/util/services.h"

#include <faro/buffer.h>

enum { FARO_COPY_BATCH_SIZE = 256 };

typedef struct faro_copy_batch {
    struct faro_accelerator *accelerator;
    faro_memory_kind_t kind; /* of the targets */
    bool leaves_device;      /* the targets were to be on the device, which is full */
    faro_stream_t stream;
    faro_buffer_t *source; /* that the copies read, or NULL for the program's own memory */

    size_t count;
    void *targets[FARO_COPY_BATCH_SIZE];
    const void *sources[FARO_COPY_BATCH_SIZE];
    size_t sizes[FARO_COPY_BATCH_SIZE];
    size_t num_written;
    faro_buffer_t *buffers[FARO_COPY_BATCH_SIZE + 1];
} faro_copy_batch_t;

void faro_copy_batch_init(faro_copy_batch_t *batch, const faro_services_t *services,
                          faro_memory_kind_t kind, faro_stream_t stream);
/* For copies out of a buffer, once that is ready, on a stream of Faro's own. */
faro_status_t faro_copy_batch_init_from(faro_copy_batch_t *batch, const faro_services_t *services,
                                        faro_buffer_t *source);

static inline bool faro_copy_batch_is_full(const faro_copy_batch_t *batch)
{
    return batch->count == FARO_COPY_BATCH_SIZE;
}

/* `target` lies in `buffer`. */
void faro_copy_batch_add(faro_copy_batch_t *batch, faro_buffer_t *buffer, void *target,
                         const void *source, size_t size);
/* Queues the copies that have been added. */
faro_status_t faro_copy_batch_flush(faro_copy_batch_t *batch);

#endif

/* Copies of payloads into the buffers of blocks, queued on a stream many at a time. */
#include "shuffler/device/batch.h"

#include "mca/accelerator/base/base.h"

void faro_copy_batch_init(faro_copy_batch_t *batch, const faro_services_t *services,
                          faro_memory_kind_t kind, faro_stream_t stream)
{
    batch->accelerator = services->accelerator;
    batch->kind = kind;
    batch->leaves_device = false;
    batch->stream = stream;
    batch->source = NULL;
    batch->count = 0;
    batch->num_written = 0;
}

faro_status_t faro_copy_batch_init_from(faro_copy_batch_t *batch, const faro_services_t *services,
                                        faro_buffer_t *source)
{
    faro_copy_batch_init(batch, services,
                         source->kind == FARO_MEMORY_DEVICE ? FARO_MEMORY_DEVICE
                                                            : FARO_MEMORY_PINNED,
                         faro_accelerator_stream(services->accelerator, FARO_STREAM_GATHERING));
    batch->source = source;
    return faro_buffer_order(source, batch->stream);
}

void faro_copy_batch_add(faro_copy_batch_t *batch, faro_buffer_t *buffer, void *target,
                         const void *source, size_t size)
{
    size_t known = batch->num_written;
    while (known > 0 && batch->buffers[known - 1] != buffer) {
        known--;
    }
    if (known == 0) {
        batch->buffers[batch->num_written++] = buffer;
    }
    batch->targets[batch->count] = target;
    batch->sources[batch->count] = source;
    batch->sizes[batch->count++] = size;
}

faro_status_t faro_copy_batch_flush(faro_copy_batch_t *batch)
{
    if (batch->count == 0) {
        return FARO_OK;
    }
    const faro_copies_t copies = {sizeof copies, batch->count, batch->targets, batch->sources,
                                  batch->sizes};
    const faro_uses_t uses = {batch->buffers, batch->num_written + 1, batch->num_written};
    batch->buffers[batch->num_written] = batch->source;
    batch->count = 0;
    batch->num_written = 0;
    return faro_accelerator_submit(batch->accelerator, batch->stream, &copies, uses);
}

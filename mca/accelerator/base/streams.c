/* Streams, and the calls that order buffers on them. */
#include "mca/accelerator/base/state.h"

static faro_status_t refuse_null(const char *what)
{
    return faro_fail(FARO_ERR_INVALID, "%s is NULL", what);
}

faro_stream_t faro_accelerator_stream(const faro_accelerator_t *accelerator, faro_own_stream_t own)
{
    return accelerator->streams[own];
}

faro_status_t faro_stream_create(faro_accelerator_t *accelerator, faro_stream_t *stream)
{
    return accelerator != NULL && stream != NULL
               ? accelerator->ops->stream_create(accelerator->module, stream)
               : refuse_null("the accelerator, or the place for the stream,");
}

void faro_stream_destroy(faro_accelerator_t *accelerator, faro_stream_t stream)
{
    if (accelerator != NULL && stream != NULL) {
        accelerator->ops->stream_destroy(accelerator->module, stream);
    }
}

faro_status_t faro_stream_copy(faro_accelerator_t *accelerator, faro_stream_t stream, void *target,
                               const void *source, size_t size)
{
    if (accelerator == NULL || (size > 0 && (target == NULL || source == NULL))) {
        return refuse_null("the accelerator, the target or the source");
    }
    const faro_copies_t copy = {sizeof copy, 1, &target, &source, &size};
    return size > 0 ? accelerator->ops->copy(accelerator->module, stream, &copy) : FARO_OK;
}

faro_status_t faro_stream_synchronize(faro_accelerator_t *accelerator, faro_stream_t stream)
{
    return accelerator != NULL ? faro_events_await_stream(accelerator, stream)
                               : refuse_null("the accelerator");
}

faro_status_t faro_accelerator_copy_now(faro_accelerator_t *accelerator, void *target,
                                        const void *source, size_t size)
{
    faro_stream_t stream = accelerator->streams[FARO_STREAM_PROMPT];
    const faro_status_t status = faro_stream_copy(accelerator, stream, target, source, size);
    return status == FARO_OK ? faro_events_await_stream(accelerator, stream) : status;
}

faro_status_t faro_accelerator_copy_buffer(faro_accelerator_t *accelerator, faro_stream_t stream,
                                           faro_buffer_t *target, faro_buffer_t *source,
                                           size_t size)
{
    const void *bytes = source->data;
    const faro_copies_t copy = {sizeof copy, size > 0, &target->data, &bytes, &size};
    faro_buffer_t *const buffers[] = {target, source};
    const faro_status_t status = faro_events_order(accelerator, source, stream);
    return status == FARO_OK
               ? faro_accelerator_submit(accelerator, stream, &copy, (faro_uses_t){buffers, 2, 1})
               : status;
}

/* Keeps the buffer until the stream has done what is queued on it now. */
static faro_status_t tie(faro_buffer_t *buffer, faro_stream_t stream, bool is_written)
{
    faro_accelerator_t *accelerator = faro_memory_supplier(buffer->manager);
    const faro_status_t status = faro_accelerator_start(accelerator);
    return status == FARO_OK ? faro_accelerator_submit(accelerator, stream, NULL,
                                                       (faro_uses_t){&buffer, 1, is_written})
                             : status;
}

faro_status_t faro_buffer_set_ready(faro_buffer_t *buffer, faro_stream_t stream)
{
    return buffer != NULL ? tie(buffer, stream, true) : refuse_null("the buffer");
}

bool faro_buffer_is_ready(faro_buffer_t *buffer)
{
    if (buffer != NULL && buffer->ready != NULL) {
        faro_events_reap(faro_memory_supplier(buffer->manager));
    }
    return buffer != NULL && buffer->ready == NULL;
}

faro_status_t faro_buffer_order(faro_buffer_t *buffer, faro_stream_t stream)
{
    return buffer != NULL ? faro_events_order(faro_memory_supplier(buffer->manager), buffer, stream)
                          : refuse_null("the buffer");
}

faro_status_t faro_buffer_release_after(faro_buffer_t *buffer, faro_stream_t stream)
{
    const faro_status_t status = buffer != NULL ? tie(buffer, stream, false) : FARO_OK;
    if (status == FARO_OK) {
        faro_buffer_release(buffer);
    }
    return status;
}

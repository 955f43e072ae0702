/*
 * The context's accelerator: its streams, and buffers that a stream is still working on.
 *
 * It starts with the first call that needs it, so a program that uses no device pays nothing. Every
 * call here may come from any thread. None waits for more than the stream that it is given.
 */
#ifndef FARO_ACCELERATOR_H
#define FARO_ACCELERATOR_H

#include <faro/buffer.h>

FARO_BEGIN_DECLS

struct faro_context;
typedef struct faro_accelerator faro_accelerator_t;

/* Starts the accelerator if need be, and has the calling thread use its device unless the thread
 * has chosen one. The first call takes the device that its thread has chosen, or else the nearest.
 * If no component can be used, the message has the reason of each. It lasts until faro_finalize. */
FARO_API faro_status_t faro_accelerator(struct faro_context *ctx, faro_accelerator_t **accelerator);

/* "accelerator/cuda", and the device's number as the component counts. "" and -1 for NULL. */
FARO_API const char *faro_accelerator_name(const faro_accelerator_t *accelerator);
FARO_API int faro_accelerator_device(const faro_accelerator_t *accelerator);

/* For a program with no runtime of its own to make streams with. Work that is queued on a stream
 * outlives it. Destroy every stream before faro_finalize. */
FARO_API faro_status_t faro_stream_create(faro_accelerator_t *accelerator, faro_stream_t *stream);
FARO_API void faro_stream_destroy(faro_accelerator_t *accelerator, faro_stream_t stream);

/* Queues a copy between any kinds of memory. Both sides must stay until the stream has passed. */
FARO_API faro_status_t faro_stream_copy(faro_accelerator_t *accelerator, faro_stream_t stream,
                                        void *target, const void *source, size_t size);
/* Returns once the stream has done what is queued on it now. */
FARO_API faro_status_t faro_stream_synchronize(faro_accelerator_t *accelerator,
                                               faro_stream_t stream);

/* The buffer's bytes are ready once `stream` has done what is queued on it now. Its memory is not
 * freed before that. */
FARO_API faro_status_t faro_buffer_set_ready(faro_buffer_t *buffer, faro_stream_t stream);
/* Whether they are, without blocking. A buffer that has no such event is ready. */
FARO_API bool faro_buffer_is_ready(faro_buffer_t *buffer);
/* Has what is queued on `stream` from now on wait until they are. */
FARO_API faro_status_t faro_buffer_order(faro_buffer_t *buffer, faro_stream_t stream);

/* Drops a reference once `stream` has done what is queued on it now. After a failure the reference
 * is still the caller's. NULL is ignored. */
FARO_API faro_status_t faro_buffer_release_after(faro_buffer_t *buffer, faro_stream_t stream);

FARO_END_DECLS

#endif

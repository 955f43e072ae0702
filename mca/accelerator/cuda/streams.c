/* Streams, events and copies. */
#include "module.h"

/* The status of a call that queues work on `stream`, on the module's device. */
#define ON_STREAM(module, stream, call)                                                            \
    __extension__({                                                                                \
        const cuda_thread_t former = faro_cuda_enter(module);                                      \
        faro_status_t outcome = check_stream(stream);                                              \
        outcome = outcome == FARO_OK ? (call) : outcome;                                           \
        faro_cuda_leave(module, former);                                                           \
        outcome;                                                                                   \
    })

/* Work that goes into a graph is not done now, and an event there cannot be queried. */
static faro_status_t check_stream(cudaStream_t stream)
{
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    const cudaError_t error = cudaStreamIsCapturing(stream, &capture);
    if (error == cudaErrorStreamCaptureImplicit) {
        (void)cudaGetLastError();
        return faro_fail(FARO_ERR_INVALID, "the legacy default stream cannot be used while a "
                                           "blocking stream is capturing a graph");
    }
    return capture == cudaStreamCaptureStatusNone
               ? faro_cuda_check(error, "cudaStreamIsCapturing")
               : faro_fail(FARO_ERR_INVALID, "the stream is capturing a graph");
}

faro_status_t faro_cuda_stream_create(void *module, faro_stream_t *stream)
{
    cudaStream_t made = NULL;
    const cuda_thread_t former = faro_cuda_enter(module);
    const faro_status_t status = CUDA_CALL(cudaStreamCreateWithFlags, &made, cudaStreamNonBlocking);
    faro_cuda_leave(module, former);
    if (status == FARO_OK) {
        *stream = made;
    }
    return status;
}

void faro_cuda_stream_destroy(void *module, faro_stream_t stream)
{
    const cuda_thread_t former = faro_cuda_enter(module);
    (void)cudaStreamDestroy(stream); /* a failure must not replace the caller's message */
    faro_cuda_leave(module, former);
}

/* -1 for memory that is on no GPU. */
static int device_of(const void *address)
{
    struct cudaPointerAttributes attributes;
    if (cudaPointerGetAttributes(&attributes, address) != cudaSuccess) {
        (void)cudaGetLastError(); /* the copy will say what is wrong */
        return -1;
    }
    return attributes.type == cudaMemoryTypeDevice ? attributes.device : -1;
}

static faro_status_t copy(const cuda_module_t *module, cudaStream_t stream,
                          const faro_copies_t *copies)
{
    /* Memory from a pool is mapped only on the GPUs that have been given access. From any other,
     * only a peer copy reaches it. */
    if (copies->count == 1 && module->num_devices > 1) {
        const int from = device_of(copies->sources[0]);
        if (from >= 0 && from != module->device &&
            device_of(copies->targets[0]) == module->device) {
            return CUDA_CALL(cudaMemcpyPeerAsync, copies->targets[0], module->device,
                             copies->sources[0], from, copies->sizes[0], stream);
        }
    }
#if CUDART_VERSION >= 13000
    /* A batch cannot go to the legacy default stream. */
    if (copies->count > 1 && module->config->batch && stream != NULL &&
        stream != cudaStreamLegacy) {
        struct cudaMemcpyAttributes attributes = {.srcAccessOrder = cudaMemcpySrcAccessOrderStream};
        size_t first = 0;
        return CUDA_CALL(cudaMemcpyBatchAsync, copies->targets, copies->sources, copies->sizes,
                         copies->count, &attributes, &first, 1, stream);
    }
#endif
    faro_status_t status = FARO_OK;
    for (size_t i = 0; i < copies->count && status == FARO_OK; i++) {
        status = CUDA_CALL(cudaMemcpyAsync, copies->targets[i], copies->sources[i],
                           copies->sizes[i], cudaMemcpyDefault, stream);
    }
    return status;
}

faro_status_t faro_cuda_copy(void *module, faro_stream_t stream, const faro_copies_t *copies)
{
    return ON_STREAM(module, stream, copy(module, stream, copies));
}

faro_status_t faro_cuda_event_create(void *module, void **event)
{
    cudaEvent_t made = NULL;
    const cuda_thread_t former = faro_cuda_enter(module);
    const faro_status_t status = CUDA_CALL(cudaEventCreateWithFlags, &made, cudaEventDisableTiming);
    faro_cuda_leave(module, former);
    if (status == FARO_OK) {
        *event = made;
    }
    return status;
}

void faro_cuda_event_destroy(void *module, void *event)
{
    const cuda_thread_t former = faro_cuda_enter(module);
    (void)cudaEventDestroy(event); /* as for a stream */
    faro_cuda_leave(module, former);
}

faro_status_t faro_cuda_event_record(void *module, void *event, faro_stream_t stream)
{
    return ON_STREAM(module, stream, CUDA_CALL(cudaEventRecord, event, stream));
}

faro_status_t faro_cuda_event_query(void *module, void *event)
{
    const cuda_thread_t former = faro_cuda_enter(module);
    const cudaError_t error = cudaEventQuery(event);
    faro_cuda_leave(module, former);
    return error == cudaErrorNotReady ? FARO_ERR_AGAIN : faro_cuda_check(error, "cudaEventQuery");
}

faro_status_t faro_cuda_stream_wait(void *module, faro_stream_t stream, void *event)
{
    return ON_STREAM(module, stream,
                     CUDA_CALL(cudaStreamWaitEvent, stream, event, cudaEventWaitDefault));
}

/* As much of CUDA as accelerator/cuda calls. A stream or an event is the context that made it. */
#include "pretend.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-*): the signatures are CUDA's and libc's */

static struct CUctx_st primary[] = {{0}, {1}};
static _Thread_local CUcontext current;
static _Thread_local enum cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

static CUcontext *current_of_thread(void)
{
    return &current;
}

static bool is_in_global_mode(void)
{
    return capture_mode == cudaStreamCaptureModeGlobal;
}

pretend_t faro_pretend = {.current = current_of_thread, .is_in_global_mode = is_in_global_mode};

static cudaError_t break_capture(void)
{
    faro_pretend.is_capture_broken = true;
    return cudaErrorStreamCaptureUnsupported;
}

/* The outcome of a call that CUDA counts as unsafe during a capture. */
static cudaError_t unsafe(cudaError_t otherwise)
{
    return faro_pretend.capturing != NULL && is_in_global_mode() ? break_capture() : otherwise;
}

static cudaError_t in_context(const void *handle)
{
    return current != NULL && handle == current ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

/* An event in a capture is of no use outside it, so work on that stream counts as harm at once. */
static cudaError_t on_stream(cudaStream_t stream)
{
    if (stream != NULL && stream == faro_pretend.capturing) {
        return break_capture();
    }
    return in_context(stream != NULL ? (void *)stream : current);
}

static CUresult get_context(CUcontext *context)
{
    *context = current;
    return CUDA_SUCCESS;
}

static CUresult set_context(CUcontext context)
{
    current = context;
    return CUDA_SUCCESS;
}

static cudaError_t set_device(int device)
{
    if (faro_pretend.on_first_context != NULL) {
        faro_pretend.on_first_context();
        faro_pretend.on_first_context = NULL;
    }
    current = &primary[device];
    return cudaSuccess;
}

/* Pools. A stream's synchronisation is taken for that of every pool. */

struct CUmemPoolHandle_st {
    struct cudaMemLocation location;
    uint64_t threshold;
    size_t used;
    size_t held;
};

enum { MOST_POOLS = 64, HEADER_SIZE = 256 };

static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUmemPoolHandle_st pools[MOST_POOLS];
static int num_pools;

typedef struct header {
    cudaMemPool_t pool;
    size_t size;
    struct header *next;
} header_t;

static header_t *allocations;

/* Evaluates its arguments under the lock. */
#define LOCKED(...)                                                                                \
    (pthread_mutex_lock(&pools_lock), __VA_ARGS__, pthread_mutex_unlock(&pools_lock))

static void trim(cudaMemPool_t pool, size_t keep)
{
    const size_t least = keep > pool->used ? keep : pool->used;
    if (pool->held > least) {
        faro_pretend.pool_holdings -= pool->held - least;
        pool->held = least;
    }
}

static void trim_to_thresholds(void)
{
    for (int i = 0; i < num_pools; i++) {
        trim(&pools[i], pools[i].threshold);
    }
}

static void grow(cudaMemPool_t pool, size_t size)
{
    pool->used += size;
    if (pool->used > pool->held) {
        faro_pretend.pool_growth += pool->used - pool->held;
        faro_pretend.pool_holdings += pool->used - pool->held;
        pool->held = pool->used;
    }
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const struct cudaMemPoolProps *properties)
{
    LOCKED(*pool = &pools[num_pools++], (*pool)->location = properties->location);
    ++*(properties->location.type == cudaMemLocationTypeDevice ? &faro_pretend.device_pools
                                                               : &faro_pretend.pinned_pools);
    return unsafe(cudaSuccess);
}

cudaError_t cudaMallocFromPoolAsync(void **data, size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream)
{
    void *start;
    if ((faro_pretend.pinned_pools_refuse && pool->location.type != cudaMemLocationTypeDevice) ||
        posix_memalign(&start, HEADER_SIZE, HEADER_SIZE + size) != 0) {
        return cudaErrorMemoryAllocation;
    }
    *(header_t *)start = (header_t){.pool = pool, .size = size};
    LOCKED(grow(pool, size), ((header_t *)start)->next = allocations, allocations = start);
    *data = (char *)start + HEADER_SIZE;
    return unsafe(cudaSuccess);
}

/* The link to the allocation that has this address, or the last one, which is NULL. */
static header_t **find(const void *address)
{
    header_t **link = &allocations;
    while (*link != NULL && (uintptr_t)address - (uintptr_t)*link - HEADER_SIZE >= (*link)->size) {
        link = &(*link)->next;
    }
    return link;
}

/* -1 unless the memory is from a device's pool. */
static int device_of(const void *address)
{
    pthread_mutex_lock(&pools_lock);
    const header_t *header = *find(address);
    const int device = header != NULL && header->pool->location.type == cudaMemLocationTypeDevice
                           ? header->pool->location.id
                           : -1;
    pthread_mutex_unlock(&pools_lock);
    return device;
}

/* A pool's memory is not mapped on a device that has no access to it. */
static cudaError_t if_mapped(const void *address, cudaError_t otherwise)
{
    const int device = faro_pretend.has_no_peer_access ? device_of(address) : -1;
    return device >= 0 && device != current->device ? cudaErrorInvalidValue : otherwise;
}

cudaError_t cudaFreeAsync(void *data, cudaStream_t stream)
{
    header_t *header = (void *)((char *)data - HEADER_SIZE);
    LOCKED(header->pool->used -= header->size, *find(data) = header->next);
    free(header);
    return unsafe(cudaSuccess);
}

/* These three are hidden, so only the component takes them for libc's. */

void *dlopen(const char *file, int mode)
{
    return strcmp(file, "libcuda.so.1") == 0 ? primary : NULL;
}

void *dlsym(void *handle, const char *name)
{
    return strcmp(name, "cuCtxGetCurrent") == 0   ? __extension__(void *) get_context
           : strcmp(name, "cuCtxSetCurrent") == 0 ? __extension__(void *) set_context
                                                  : NULL;
}

int dlclose(void *handle)
{
    return 0;
}

/* Defines a call that gives `result`, after doing whatever follows. */
#define CALL(name, parameters, result, ...)                                                        \
    cudaError_t name parameters                                                                    \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        return result;                                                                             \
    }
#define ALLOCATE(data, size)                                                                       \
    (posix_memalign(data, 256, size) == 0 ? cudaSuccess : cudaErrorMemoryAllocation)

const char *cudaGetErrorString(cudaError_t error)
{
    return "the stand-in refuses";
}

const char *cudaGetErrorName(cudaError_t error)
{
    return "pretended";
}

/* clang-format off */
CALL(cudaGetLastError, (void), cudaSuccess, (void)0)
CALL(cudaDriverGetVersion, (int *version), cudaSuccess, *version = CUDART_VERSION)
CALL(cudaGetDeviceCount, (int *count), cudaSuccess, *count = 2)
CALL(cudaGetDevice, (int *device), cudaSuccess, *device = current != NULL ? current->device : 0)
CALL(cudaSetDevice, (int device), set_device(device), (void)0)
CALL(cudaDeviceGetPCIBusId, (char *text, int size, int device), cudaSuccess,
     (void)snprintf(text, (size_t)size, "fffe:f%d:00.0", device))
CALL(cudaGetDeviceProperties, (struct cudaDeviceProp *properties, int device), cudaSuccess,
     *properties = (struct cudaDeviceProp){.uuid = {{'G', (char)device}}})
CALL(cudaMemGetInfo, (size_t *left, size_t *total), on_stream(NULL), *total = PRETEND_MEMORY,
     *left = PRETEND_MEMORY - faro_pretend.used_by_others)
CALL(cudaDeviceCanAccessPeer, (int *can, int device, int peer), cudaSuccess,
     *can = device != peer && !faro_pretend.has_no_peer_access)
CALL(cudaPointerGetAttributes, (struct cudaPointerAttributes *attributes, const void *address),
     cudaSuccess, attributes->device = device_of(address);
     attributes->type = attributes->device >= 0 ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered)
CALL(cudaDeviceEnablePeerAccess, (int peer, unsigned flags), unsafe(cudaSuccess), (void)0)
CALL(cudaThreadExchangeStreamCaptureMode, (enum cudaStreamCaptureMode *mode), cudaSuccess,
     const enum cudaStreamCaptureMode former = capture_mode; capture_mode = *mode; *mode = former)
CALL(cudaStreamIsCapturing, (cudaStream_t stream, enum cudaStreamCaptureStatus *status), cudaSuccess,
     *status = stream != NULL && stream == faro_pretend.capturing ? cudaStreamCaptureStatusActive
                                                                  : cudaStreamCaptureStatusNone)

CALL(cudaMemPoolSetAttribute, (cudaMemPool_t pool, enum cudaMemPoolAttr name, void *value),
     name == cudaMemPoolAttrReleaseThreshold ? cudaSuccess : cudaErrorInvalidValue,
     LOCKED(pool->threshold = *(uint64_t *)value))
CALL(cudaMemPoolSetAccess, (cudaMemPool_t pool, const struct cudaMemAccessDesc *list, size_t count),
     cudaSuccess, faro_pretend.peer_grants += pool->location.type == cudaMemLocationTypeDevice &&
                                              pool->location.id != list->location.id)
CALL(cudaMemPoolTrimTo, (cudaMemPool_t pool, size_t keep), unsafe(cudaSuccess),
     LOCKED(trim(pool, keep)))
CALL(cudaMemPoolDestroy, (cudaMemPool_t pool), unsafe(cudaSuccess), LOCKED(trim(pool, 0)))
CALL(cudaMalloc, (void **data, size_t size), unsafe(ALLOCATE(data, size)), (void)0)
CALL(cudaHostAlloc, (void **data, size_t size, unsigned flags), unsafe(ALLOCATE(data, size)),
     (void)0)
CALL(cudaFree, (void *data), unsafe(cudaSuccess), free(data))
CALL(cudaFreeHost, (void *data), unsafe(cudaSuccess), free(data))

CALL(cudaStreamCreateWithFlags, (cudaStream_t *stream, unsigned flags), on_stream(NULL),
     *stream = (void *)current)
CALL(cudaStreamDestroy, (cudaStream_t stream), on_stream(stream), (void)0)
CALL(cudaStreamSynchronize, (cudaStream_t stream), unsafe(on_stream(stream)),
     LOCKED(trim_to_thresholds()))
CALL(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags),
     on_stream(stream), (void)0)
CALL(cudaEventCreateWithFlags, (cudaEvent_t *event, unsigned flags), on_stream(NULL),
     *event = (void *)current)
CALL(cudaEventDestroy, (cudaEvent_t event), in_context(event), (void)0)
CALL(cudaEventQuery, (cudaEvent_t event), unsafe(in_context(event)), (void)0)
CALL(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream),
     in_context(event) == cudaSuccess ? on_stream(stream) : in_context(event), (void)0)
CALL(cudaMemcpyAsync,
     (void *target, const void *source, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream),
     if_mapped(source, on_stream(stream)), memcpy(target, source, size))
CALL(cudaMemcpyPeerAsync,
     (void *target, int to, const void *source, int from, size_t size, cudaStream_t stream),
     to == device_of(target) && from == device_of(source) ? on_stream(stream) : cudaErrorInvalidValue,
     faro_pretend.peer_copies++; memcpy(target, source, size))
#if CUDART_VERSION >= 13000
/* It takes no default stream. */
CALL(cudaMemcpyBatchAsync,
     (void *const *targets, const void *const *sources, const size_t *sizes, size_t count,
      struct cudaMemcpyAttributes *attributes, size_t *firsts, size_t num_attributes,
      cudaStream_t stream),
     in_context(stream), while (count-- > 0) { memcpy(targets[count], sources[count], sizes[count]); })
#endif
/* clang-format on */
/* NOLINTEND(misc-unused-parameters,readability-*) */

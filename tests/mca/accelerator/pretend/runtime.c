/* As much of CUDA as accelerator/cuda calls. A stream or an event is the context that made it. */
#include "pretend.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-*): the signatures are CUDA's and libc's */

static struct CUctx_st primary[] = {{0}, {1}};
static _Thread_local CUcontext current;

static CUcontext *current_of_thread(void)
{
    return &current;
}

pretend_t faro_pretend = {.current = current_of_thread};

static cudaError_t in_context(const void *handle)
{
    return current != NULL && handle == current ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

static cudaError_t on_stream(cudaStream_t stream)
{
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
    return "not in the current context";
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
CALL(cudaSetDevice, (int device), cudaSuccess, current = &primary[device])
CALL(cudaDeviceGetPCIBusId, (char *text, int size, int device), cudaSuccess,
     (void)snprintf(text, (size_t)size, "fffe:f%d:00.0", device))
CALL(cudaMemGetInfo, (size_t *left, size_t *total), on_stream(NULL), *left = *total = 1 << 30)

CALL(cudaMemPoolCreate, (cudaMemPool_t *pool, const struct cudaMemPoolProps *properties),
     cudaSuccess, *pool = (void *)primary,
     ++*(properties->location.type == cudaMemLocationTypeDevice ? &faro_pretend.device_pools
                                                                : &faro_pretend.pinned_pools))
CALL(cudaMemPoolSetAccess, (cudaMemPool_t pool, const struct cudaMemAccessDesc *list, size_t count),
     cudaSuccess, (void)0)
CALL(cudaMemPoolDestroy, (cudaMemPool_t pool), cudaSuccess, (void)0)
CALL(cudaMallocFromPoolAsync, (void **data, size_t size, cudaMemPool_t pool, cudaStream_t stream),
     ALLOCATE(data, size), (void)0)
CALL(cudaMalloc, (void **data, size_t size), ALLOCATE(data, size), (void)0)
CALL(cudaHostAlloc, (void **data, size_t size, unsigned flags), ALLOCATE(data, size), (void)0)
CALL(cudaFreeAsync, (void *data, cudaStream_t stream), cudaSuccess, free(data))
CALL(cudaFree, (void *data), cudaSuccess, free(data))
CALL(cudaFreeHost, (void *data), cudaSuccess, free(data))

CALL(cudaStreamCreateWithFlags, (cudaStream_t *stream, unsigned flags), on_stream(NULL),
     *stream = (void *)current)
CALL(cudaStreamDestroy, (cudaStream_t stream), on_stream(stream), (void)0)
CALL(cudaStreamSynchronize, (cudaStream_t stream), on_stream(stream), (void)0)
CALL(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags),
     on_stream(stream), (void)0)
CALL(cudaEventCreateWithFlags, (cudaEvent_t *event, unsigned flags), on_stream(NULL),
     *event = (void *)current)
CALL(cudaEventDestroy, (cudaEvent_t event), in_context(event), (void)0)
CALL(cudaEventQuery, (cudaEvent_t event), in_context(event), (void)0)
CALL(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream),
     in_context(event) == cudaSuccess ? on_stream(stream) : in_context(event), (void)0)
CALL(cudaMemcpyAsync,
     (void *target, const void *source, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream),
     on_stream(stream), memcpy(target, source, size))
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

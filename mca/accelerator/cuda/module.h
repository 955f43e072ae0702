/* What the files of accelerator/cuda share. */
#ifndef FARO_ACCELERATOR_CUDA_MODULE_H
#define FARO_ACCELERATOR_CUDA_MODULE_H

#include <faro/accelerator_plugin.h>

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>
#include <stdatomic.h>

typedef enum cuda_pools { POOLS_AUTO, POOLS_NEVER, POOLS_ALWAYS } cuda_pools_t;

typedef struct cuda_config {
    cuda_pools_t pools;
    bool batch;
} cuda_config_t;

typedef struct cuda_pool {
    cudaMemPool_t handle; /* NULL where there is no stream-ordered pool of its kind */
    size_t spare_size;    /* how much freed memory it keeps */
    atomic_size_t used;
} cuda_pool_t;

typedef struct cuda_module {
    const faro_plugin_t *plugin;
    const cuda_config_t *config;
    int device;
    int num_devices;
    /* An event works only with the streams of its own context, and the program's need not be the
     * device's primary one. The runtime knows only devices, so these two are the driver's. */
    CUcontext context;
    PFN_cuCtxGetCurrent_v4000 get_context;
    PFN_cuCtxSetCurrent_v4000 set_context;

    /* Nothing but allocating and freeing is ever queued on it. */
    cudaStream_t pool_stream;
    cuda_pool_t device_pool;
    cuda_pool_t pinned_pool;
} cuda_module_t;

/* What a thread had set before it entered the module. */
typedef struct cuda_thread {
    CUcontext context;
    enum cudaStreamCaptureMode capture_mode;
} cuda_thread_t;

/* device.c */

/* Describes an error of the runtime, and clears it. */
faro_status_t faro_cuda_check(cudaError_t error, const char *call);
#define CUDA_CALL(function, ...) faro_cuda_check(function(__VA_ARGS__), #function)

/* Fails, with the reason, unless there is a driver and a GPU. */
faro_status_t faro_cuda_count_devices(int *count);
faro_status_t faro_cuda_prepare(faro_plugin_t *plugin, faro_accelerator_t *accelerator);
faro_status_t faro_cuda_init(faro_plugin_t *plugin, faro_accelerator_t *accelerator,
                             faro_accelerator_info_t *info, void **module);
void faro_cuda_finalize(void *module);
void faro_cuda_bind_thread(void *module);
int faro_cuda_enter_engine(void *module);
void faro_cuda_leave_engine(void *module, int entered);

/* Makes the module's context current, and lets the thread call CUDA while a graph is being
 * captured. `leave` is given what `enter` returned, and restores what the thread had chosen. A
 * failure shows in the calls between them. */
cuda_thread_t faro_cuda_enter(const cuda_module_t *module);
void faro_cuda_leave(const cuda_module_t *module, cuda_thread_t former);

/* memory.c */

faro_status_t faro_cuda_create_pools(cuda_module_t *module, const faro_accelerator_t *accelerator);
void faro_cuda_destroy_pools(const cuda_module_t *module);
faro_status_t faro_cuda_allocate(void *module, faro_memory_kind_t kind, size_t size, void **data);
void faro_cuda_free(void *module, faro_memory_kind_t kind, void *data, size_t size);
void faro_cuda_allow_peer(void *module, int device);

/* streams.c */

faro_status_t faro_cuda_stream_create(void *module, faro_stream_t *stream);
void faro_cuda_stream_destroy(void *module, faro_stream_t stream);
faro_status_t faro_cuda_copy(void *module, faro_stream_t stream, const faro_copies_t *copies);
faro_status_t faro_cuda_event_create(void *module, void **event);
void faro_cuda_event_destroy(void *module, void *event);
faro_status_t faro_cuda_event_record(void *module, void *event, faro_stream_t stream);
faro_status_t faro_cuda_event_query(void *module, void *event);
faro_status_t faro_cuda_stream_wait(void *module, faro_stream_t stream, void *event);

#endif

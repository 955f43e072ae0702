/* Device and pinned memory. cudaFree and cudaFreeHost may wait for the whole device, so both kinds
 * come from stream-ordered pools where they can, on a stream that does nothing else. */
#include "module.h"

#include <sched.h>

/* NULL if the driver has no such pool. */
static cudaMemPool_t create_pool(const cuda_module_t *module, enum cudaMemLocationType type, int id)
{
    const struct cudaMemPoolProps properties = {.allocType = cudaMemAllocationTypePinned,
                                                .location = {.type = type, .id = id}};
    const struct cudaMemAccessDesc access = {
        .location = {.type = cudaMemLocationTypeDevice, .id = module->device},
        .flags = cudaMemAccessFlagsProtReadWrite};
    cudaMemPool_t pool = NULL;
    faro_status_t status = CUDA_CALL(cudaMemPoolCreate, &pool, &properties);
    if (status == FARO_OK && type != cudaMemLocationTypeDevice) {
        status = CUDA_CALL(cudaMemPoolSetAccess, pool, &access, 1);
        if (status != FARO_OK) {
            (void)cudaMemPoolDestroy(pool);
        }
    }
    if (status != FARO_OK) {
        faro_plugin_log(module->plugin, FARO_LOG_STEP, "no stream-ordered pool of %s memory: %s",
                        type == cudaMemLocationTypeDevice ? "device" : "pinned",
                        faro_error_message());
    }
    return status == FARO_OK ? pool : NULL;
}

/* Transports count on what cudaMalloc and cudaHostAlloc give. A pool's memory has no handle for
 * cuIpcGetMemHandle, and cannot always be registered with a network card. */
static bool wants_pool(const cuda_module_t *module, const faro_accelerator_t *accelerator,
                       faro_memory_kind_t kind)
{
    return module->config->pools == POOLS_AUTO ? !faro_accelerator_exposes(accelerator, kind)
                                               : module->config->pools == POOLS_ALWAYS;
}

faro_status_t faro_cuda_create_pools(cuda_module_t *module, const faro_accelerator_t *accelerator)
{
    const faro_status_t status =
        CUDA_CALL(cudaStreamCreateWithFlags, &module->pool_stream, cudaStreamNonBlocking);
    if (status == FARO_OK && wants_pool(module, accelerator, FARO_MEMORY_DEVICE)) {
        module->device_pool = create_pool(module, cudaMemLocationTypeDevice, module->device);
    }
    if (status == FARO_OK && wants_pool(module, accelerator, FARO_MEMORY_PINNED)) {
        unsigned node = 0;
        (void)getcpu(NULL, &node); /* any node will do */
        module->pinned_pool = create_pool(module, cudaMemLocationTypeHostNuma, (int)node);
    }
    return status;
}

/* Nothing can be done about a failure to free, here or below. */
void faro_cuda_destroy_pools(const cuda_module_t *module)
{
    (void)cudaStreamSynchronize(module->pool_stream);
    if (module->device_pool != NULL) {
        (void)cudaMemPoolDestroy(module->device_pool);
    }
    if (module->pinned_pool != NULL) {
        (void)cudaMemPoolDestroy(module->pinned_pool);
    }
    (void)cudaStreamDestroy(module->pool_stream);
}

static cudaMemPool_t pool_of(const cuda_module_t *module, faro_memory_kind_t kind)
{
    return kind == FARO_MEMORY_DEVICE ? module->device_pool : module->pinned_pool;
}

static faro_status_t allocate(const cuda_module_t *module, faro_memory_kind_t kind, size_t size,
                              void **data)
{
    cudaMemPool_t pool = pool_of(module, kind);
    if (pool == NULL) {
        return kind == FARO_MEMORY_DEVICE
                   ? CUDA_CALL(cudaMalloc, data, size)
                   : CUDA_CALL(cudaHostAlloc, data, size, cudaHostAllocPortable);
    }
    const faro_status_t status =
        CUDA_CALL(cudaMallocFromPoolAsync, data, size, pool, module->pool_stream);
    /* Other streams, and the host, may use it only once this one has passed. */
    return status == FARO_OK ? CUDA_CALL(cudaStreamSynchronize, module->pool_stream) : status;
}

faro_status_t faro_cuda_allocate(void *module, faro_memory_kind_t kind, size_t size, void **data)
{
    CUcontext former = faro_cuda_enter(module);
    const faro_status_t status = allocate(module, kind, size, data);
    faro_cuda_leave(module, former);
    return status;
}

void faro_cuda_free(void *module, faro_memory_kind_t kind, void *data, size_t size)
{
    (void)size;
    const cuda_module_t *self = module;
    CUcontext former = faro_cuda_enter(self);
    if (pool_of(self, kind) != NULL) {
        (void)cudaFreeAsync(data, self->pool_stream);
        /* A pool gives memory back to the system only at a synchronisation. */
        (void)cudaStreamSynchronize(self->pool_stream);
    } else if (kind == FARO_MEMORY_DEVICE) {
        (void)cudaFree(data);
    } else {
        (void)cudaFreeHost(data);
    }
    faro_cuda_leave(self, former);
}

/* Device and pinned memory. cudaFree and cudaFreeHost may wait for the whole device, so both kinds
 * come from stream-ordered pools where they can, on a stream that does nothing else. */
#include "module.h"

#include <sched.h>

/* What the pools keep of freed memory. Pinned memory must stay within the margin of memory_limit.
 */
#define DEVICE_SPARE_SIZE ((size_t)256 << 20)
#define PINNED_SPARE_SIZE ((size_t)16 << 20)

/* Other streams, and the host, may use the memory only once the pool's stream has passed. */
static faro_status_t take(const cuda_module_t *module, cudaMemPool_t pool, size_t size, void **data)
{
    const faro_status_t status =
        CUDA_CALL(cudaMallocFromPoolAsync, data, size, pool, module->pool_stream);
    return status == FARO_OK ? CUDA_CALL(cudaStreamSynchronize, module->pool_stream) : status;
}

static faro_status_t grant_access(cudaMemPool_t pool, int device)
{
    const struct cudaMemAccessDesc access = {
        .location = {.type = cudaMemLocationTypeDevice, .id = device},
        .flags = cudaMemAccessFlagsProtReadWrite};
    return CUDA_CALL(cudaMemPoolSetAccess, pool, &access, 1);
}

/* In a container, a pool of pinned memory may be made and then refuse every allocation. */
static faro_status_t try_pinned_pool(const cuda_module_t *module, cudaMemPool_t pool)
{
    faro_status_t status = grant_access(pool, module->device);
    if (status != FARO_OK) {
        return status;
    }
    void *data = NULL;
    status = take(module, pool, 1, &data);
    return status == FARO_OK ? CUDA_CALL(cudaFreeAsync, data, module->pool_stream) : status;
}

static faro_status_t open_pool(const cuda_module_t *module, struct cudaMemLocation location,
                               cudaMemPool_t *pool)
{
    const struct cudaMemPoolProps properties = {.allocType = cudaMemAllocationTypePinned,
                                                .location = location};
    cudaMemPool_t made = NULL;
    faro_status_t status = CUDA_CALL(cudaMemPoolCreate, &made, &properties);
    if (status != FARO_OK) {
        return status;
    }
    /* By default a pool gives up all freed memory at each synchronisation. */
    uint64_t threshold = UINT64_MAX;
    status = CUDA_CALL(cudaMemPoolSetAttribute, made, cudaMemPoolAttrReleaseThreshold, &threshold);
    if (status == FARO_OK && location.type != cudaMemLocationTypeDevice) {
        status = try_pinned_pool(module, made);
    }
    if (status != FARO_OK) {
        (void)cudaMemPoolDestroy(made);
        return status;
    }
    *pool = made;
    return FARO_OK;
}

/* NULL if the driver has no such pool that works. */
static cudaMemPool_t create_pool(const cuda_module_t *module, enum cudaMemLocationType type, int id)
{
    cudaMemPool_t pool = NULL;
    if (open_pool(module, (struct cudaMemLocation){.type = type, .id = id}, &pool) != FARO_OK) {
        faro_plugin_log(module->plugin, FARO_LOG_STEP, "no stream-ordered pool of %s memory: %s",
                        type == cudaMemLocationTypeDevice ? "device" : "pinned",
                        faro_error_message());
    }
    return pool;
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
    if (status != FARO_OK) {
        return status;
    }
    if (wants_pool(module, accelerator, FARO_MEMORY_DEVICE)) {
        module->device_pool.handle = create_pool(module, cudaMemLocationTypeDevice, module->device);
        module->device_pool.spare_size = DEVICE_SPARE_SIZE;
    }
    if (wants_pool(module, accelerator, FARO_MEMORY_PINNED)) {
        unsigned node = 0;
        (void)getcpu(NULL, &node); /* any node will do */
        module->pinned_pool.handle = create_pool(module, cudaMemLocationTypeHostNuma, (int)node);
        module->pinned_pool.spare_size = PINNED_SPARE_SIZE;
    }
    return FARO_OK;
}

/* Nothing can be done about a failure to free, here or below. */
void faro_cuda_destroy_pools(const cuda_module_t *module)
{
    (void)cudaStreamSynchronize(module->pool_stream);
    if (module->device_pool.handle != NULL) {
        (void)cudaMemPoolDestroy(module->device_pool.handle);
    }
    if (module->pinned_pool.handle != NULL) {
        (void)cudaMemPoolDestroy(module->pinned_pool.handle);
    }
    (void)cudaStreamDestroy(module->pool_stream);
}

static cuda_pool_t *pool_of(cuda_module_t *module, faro_memory_kind_t kind)
{
    return kind == FARO_MEMORY_DEVICE ? &module->device_pool : &module->pinned_pool;
}

static faro_status_t allocate(cuda_module_t *module, faro_memory_kind_t kind, size_t size,
                              void **data)
{
    cuda_pool_t *pool = pool_of(module, kind);
    if (pool->handle == NULL) {
        return kind == FARO_MEMORY_DEVICE
                   ? CUDA_CALL(cudaMalloc, data, size)
                   : CUDA_CALL(cudaHostAlloc, data, size, cudaHostAllocPortable);
    }
    const faro_status_t status = take(module, pool->handle, size, data);
    pool->used += status == FARO_OK ? size : 0;
    return status;
}

faro_status_t faro_cuda_allocate(void *module, faro_memory_kind_t kind, size_t size, void **data)
{
    const cuda_thread_t former = faro_cuda_enter(module);
    const faro_status_t status = allocate(module, kind, size, data);
    faro_cuda_leave(module, former);
    return status;
}

void faro_cuda_free(void *module, faro_memory_kind_t kind, void *data, size_t size)
{
    cuda_module_t *self = module;
    cuda_pool_t *pool = pool_of(self, kind);
    const cuda_thread_t former = faro_cuda_enter(self);
    if (pool->handle != NULL) {
        (void)cudaFreeAsync(data, self->pool_stream);
        /* A pool gives up only what the host has seen to be free. */
        (void)cudaStreamSynchronize(self->pool_stream);
        (void)cudaMemPoolTrimTo(pool->handle, (pool->used -= size) + pool->spare_size);
    } else if (kind == FARO_MEMORY_DEVICE) {
        (void)cudaFree(data);
    } else {
        (void)cudaFreeHost(data);
    }
    faro_cuda_leave(self, former);
}

/* Without this the driver takes the copies through the host. */
void faro_cuda_allow_peer(void *module, int device)
{
    const cuda_module_t *self = module;
    const cuda_thread_t former = faro_cuda_enter(self);
    int is_reachable = 0;
    if (cudaDeviceCanAccessPeer(&is_reachable, device, self->device) == cudaSuccess &&
        is_reachable) {
        /* The peer does the same, so memory from cudaMalloc is open both ways. */
        (void)cudaDeviceEnablePeerAccess(device, 0); /* the program may have done it */
        if (self->device_pool.handle != NULL) {
            (void)grant_access(self->device_pool.handle, device);
        }
    }
    (void)cudaGetLastError();
    faro_cuda_leave(self, former);
}

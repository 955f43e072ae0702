/* Choosing the rank's GPU, and having threads use it. */
#include "module.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { BUS_ID_SIZE = 32, MOST_DEVICES = 256 };

faro_status_t faro_cuda_check(cudaError_t error, const char *call)
{
    if (error == cudaSuccess) {
        return FARO_OK;
    }
    (void)cudaGetLastError();
    return faro_fail(error == cudaErrorMemoryAllocation ? FARO_ERR_NO_MEMORY : FARO_ERR_DEVICE,
                     "%s: %s (%s)", call, cudaGetErrorString(error), cudaGetErrorName(error));
}

faro_status_t faro_cuda_count_devices(int *count)
{
    int driver = 0;
    if (cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "no CUDA driver is installed");
    }
    *count = 0; /* a failure leaves it unwritten */
    if (CUDA_CALL(cudaGetDeviceCount, count) != FARO_OK) {
        return faro_fail_while(FARO_ERR_NOT_SUPPORTED,
                               "no GPU can be used, with a driver for CUDA %d.%d and runtime %d.%d",
                               driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000,
                               CUDART_VERSION % 1000 / 10);
    }
    return *count > 0 ? FARO_OK : faro_fail(FARO_ERR_NOT_SUPPORTED, "there is no GPU");
}

/* The program has another copy of the runtime, but the current context is the driver's. */
static CUcontext current_context(const cuda_module_t *module)
{
    CUcontext context = NULL;
    return module->get_context(&context) == CUDA_SUCCESS ? context : NULL;
}

CUcontext faro_cuda_enter(const cuda_module_t *module)
{
    CUcontext former = current_context(module);
    if (former != module->context) {
        (void)module->set_context(module->context);
    }
    return former;
}

void faro_cuda_leave(const cuda_module_t *module, CUcontext former)
{
    if (former != module->context && former != NULL) {
        (void)module->set_context(former); /* it was current a moment ago */
    }
}

void faro_cuda_bind_thread(void *module)
{
    faro_cuda_leave(module, faro_cuda_enter(module));
}

/* The runtime has loaded the driver. It is not asked for the calls, because it does not promise to
 * answer without choosing device 0 for this thread. */
static faro_status_t find_driver(cuda_module_t *module)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (driver == NULL) {
        return faro_fail(FARO_ERR_DEVICE, "the CUDA runtime has not loaded libcuda.so.1");
    }
    const void *get = dlsym(driver, "cuCtxGetCurrent");
    const void *set = dlsym(driver, "cuCtxSetCurrent");
    (void)dlclose(driver); /* it only drops a count */
    memcpy(&module->get_context, &get, sizeof get);
    memcpy(&module->set_context, &set, sizeof set);
    return get != NULL && set != NULL
               ? FARO_OK
               : faro_fail(FARO_ERR_DEVICE,
                           "libcuda.so.1 lacks cuCtxGetCurrent or cuCtxSetCurrent");
}

static faro_status_t pick_nearest(const faro_accelerator_t *accelerator, int count, int *device)
{
    char texts[MOST_DEVICES][BUS_ID_SIZE];
    const char *bus_ids[MOST_DEVICES];
    size_t known = 0;
    faro_status_t status = FARO_OK;
    for (; known < (size_t)count && known < MOST_DEVICES && status == FARO_OK; known++) {
        bus_ids[known] = texts[known];
        status = CUDA_CALL(cudaDeviceGetPCIBusId, texts[known], BUS_ID_SIZE, (int)known);
    }
    size_t picked = 0;
    if (status == FARO_OK) {
        status = faro_accelerator_pick_device(accelerator, bus_ids, known, &picked);
    }
    *device = (int)picked;
    return status;
}

static faro_status_t take_device(cuda_module_t *module, const faro_accelerator_t *accelerator,
                                 int count)
{
    const bool is_chosen = current_context(module) != NULL;
    faro_status_t status = is_chosen ? CUDA_CALL(cudaGetDevice, &module->device)
                                     : pick_nearest(accelerator, count, &module->device);
    if (status == FARO_OK && !is_chosen) {
        status = CUDA_CALL(cudaSetDevice, module->device);
    }
    if (status == FARO_OK) {
        module->context = current_context(module);
        faro_plugin_log(module->plugin, FARO_LOG_STEP, "%s GPU %d of %d",
                        is_chosen ? "the program has chosen" : "taking", module->device, count);
    }
    return status;
}

faro_status_t faro_cuda_init(faro_plugin_t *plugin, faro_accelerator_t *accelerator,
                             faro_accelerator_info_t *info, void **module)
{
    cuda_module_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("accelerator/cuda");
    }
    *self = (cuda_module_t){.plugin = plugin, .config = faro_plugin_config(plugin)};
    size_t free_bytes;
    faro_status_t status = faro_cuda_count_devices(&info->num_devices);
    if (status == FARO_OK) {
        status = find_driver(self);
    }
    if (status == FARO_OK) {
        status = take_device(self, accelerator, info->num_devices);
    }
    if (status == FARO_OK) {
        status = CUDA_CALL(cudaMemGetInfo, &free_bytes, &info->memory_size);
    }
    if (status == FARO_OK) {
        status = faro_cuda_create_pools(self, accelerator);
    }
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    info->device = self->device;
    *module = self;
    return FARO_OK;
}

void faro_cuda_finalize(void *module)
{
    CUcontext former = faro_cuda_enter(module);
    faro_cuda_destroy_pools(module);
    faro_cuda_leave(module, former);
    free(module);
}

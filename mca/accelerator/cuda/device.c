/* Choosing the rank's GPU, and having threads use it. */
#include "module.h"

#include <stdlib.h>
#include <string.h>

enum { NO_DEVICE = -1, BUS_ID_SIZE = 32, MOST_DEVICES = 256 };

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
static int chosen_device(const cuda_module_t *module)
{
    CUcontext context = NULL;
    int device = NO_DEVICE;
    return module->get_context(&context) == CUDA_SUCCESS && context != NULL &&
                   cudaGetDevice(&device) == cudaSuccess
               ? device
               : NO_DEVICE;
}

int faro_cuda_enter(const cuda_module_t *module)
{
    const int former = chosen_device(module);
    if (former != module->device) {
        (void)cudaSetDevice(module->device);
    }
    return former;
}

void faro_cuda_leave(const cuda_module_t *module, int former)
{
    if (former != module->device && former != NO_DEVICE) {
        (void)cudaSetDevice(former); /* it was current a moment ago */
    }
}

void faro_cuda_bind_thread(void *module)
{
    faro_cuda_leave(module, faro_cuda_enter(module));
}

static faro_status_t find_get_context(cuda_module_t *module)
{
    void *function = NULL;
    enum cudaDriverEntryPointQueryResult result;
    const faro_status_t status = CUDA_CALL(cudaGetDriverEntryPointByVersion, "cuCtxGetCurrent",
                                           &function, 12000, cudaEnableDefault, &result);
    if (status == FARO_OK && function == NULL) {
        return faro_fail(FARO_ERR_DEVICE, "the CUDA driver has no cuCtxGetCurrent");
    }
    memcpy(&module->get_context, &function, sizeof function);
    return status;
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
    module->device = chosen_device(module);
    if (module->device != NO_DEVICE) {
        faro_plugin_log(module->plugin, FARO_LOG_STEP, "the program has chosen GPU %d",
                        module->device);
        return FARO_OK;
    }
    const faro_status_t status = pick_nearest(accelerator, count, &module->device);
    if (status != FARO_OK) {
        return status;
    }
    faro_plugin_log(module->plugin, FARO_LOG_STEP, "taking GPU %d of %d", module->device, count);
    return CUDA_CALL(cudaSetDevice, module->device);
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
        status = find_get_context(self);
    }
    if (status == FARO_OK) {
        status = take_device(self, accelerator, info->num_devices);
    }
    if (status == FARO_OK) {
        status = CUDA_CALL(cudaMemGetInfo, &free_bytes, &info->memory_size);
    }
    if (status == FARO_OK) {
        status = faro_cuda_create_pools(self);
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
    const int former = faro_cuda_enter(module);
    faro_cuda_destroy_pools(module);
    faro_cuda_leave(module, former);
    free(module);
}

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

/* While any thread captures a graph, CUDA refuses calls such as cudaEventQuery and cudaMalloc, and
 * ruins the capture, unless the calling thread is in the relaxed mode. The context comes first, or
 * the runtime would make one on device 0. */
cuda_thread_t faro_cuda_enter(const cuda_module_t *module)
{
    cuda_thread_t former = {current_context(module), cudaStreamCaptureModeRelaxed};
    if (former.context != module->context) {
        (void)module->set_context(module->context);
    }
    (void)cudaThreadExchangeStreamCaptureMode(&former.capture_mode);
    return former;
}

/* Both settings were accepted a moment ago. */
void faro_cuda_leave(const cuda_module_t *module, cuda_thread_t former)
{
    (void)cudaThreadExchangeStreamCaptureMode(&former.capture_mode);
    if (former.context != module->context && former.context != NULL) {
        (void)module->set_context(former.context);
    }
}

void faro_cuda_bind_thread(void *module)
{
    faro_cuda_leave(module, faro_cuda_enter(module));
}

/* Leaves the thread in `mode`, and returns the one that it was in. */
static int exchange_capture_mode(const cuda_module_t *module, enum cudaStreamCaptureMode mode)
{
    const cuda_thread_t former = faro_cuda_enter(module);
    faro_cuda_leave(module, (cuda_thread_t){former.context, mode});
    return (int)former.capture_mode;
}

/* UCX and MPI query events of their own, in whatever mode the thread is. */
int faro_cuda_enter_engine(void *module)
{
    return exchange_capture_mode(module, cudaStreamCaptureModeRelaxed);
}

void faro_cuda_leave_engine(void *module, int entered)
{
    (void)exchange_capture_mode(module, (enum cudaStreamCaptureMode)entered);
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

static faro_status_t pick_device(const faro_accelerator_t *accelerator, int count, size_t *picked)
{
    char texts[MOST_DEVICES][BUS_ID_SIZE];
    const char *bus_ids[MOST_DEVICES];
    int known = 0;
    for (; known < count && known < MOST_DEVICES; known++) {
        bus_ids[known] = texts[known];
        const faro_status_t status =
            CUDA_CALL(cudaDeviceGetPCIBusId, texts[known], BUS_ID_SIZE, known);
        if (status != FARO_OK) {
            return status;
        }
    }
    return faro_accelerator_pick_device(accelerator, bus_ids, (size_t)known, picked);
}

/* Gives the calling thread a context, unless it has one. The plugin's state is the context that
 * faro_cuda_prepare has taken. */
static faro_status_t choose_context(const cuda_module_t *module,
                                    const faro_accelerator_t *accelerator, int count)
{
    CUcontext prepared = faro_plugin_state(module->plugin);
    if (current_context(module) != NULL ||
        (prepared != NULL && module->set_context(prepared) == CUDA_SUCCESS)) {
        return FARO_OK;
    }
    size_t picked = 0;
    const faro_status_t status = pick_device(accelerator, count, &picked);
    return status == FARO_OK ? CUDA_CALL(cudaSetDevice, (int)picked) : status;
}

static faro_status_t take_device(cuda_module_t *module, const faro_accelerator_t *accelerator,
                                 int *count)
{
    faro_status_t status = faro_cuda_count_devices(count);
    if (status != FARO_OK) {
        return status;
    }
    status = find_driver(module);
    if (status != FARO_OK) {
        return status;
    }
    status = choose_context(module, accelerator, *count);
    if (status != FARO_OK) {
        return status;
    }
    module->context = current_context(module);
    return CUDA_CALL(cudaGetDevice, &module->device);
}

faro_status_t faro_cuda_prepare(faro_plugin_t *plugin, faro_accelerator_t *accelerator)
{
    cuda_module_t module = {.plugin = plugin};
    int count;
    const faro_status_t status = take_device(&module, accelerator, &count);
    faro_plugin_set_state(plugin, module.context);
    return status;
}

static faro_status_t describe(const cuda_module_t *module, faro_accelerator_info_t *info)
{
    struct cudaDeviceProp properties;
    faro_status_t status = CUDA_CALL(cudaGetDeviceProperties, &properties, module->device);
    if (status != FARO_OK) {
        return status;
    }
    size_t free_size = 0;
    status = CUDA_CALL(cudaMemGetInfo, &free_size, &info->memory_size);
    if (status != FARO_OK) {
        return status;
    }
    info->device = module->device;
    info->memory_used = info->memory_size - free_size;
    memcpy(info->uuid, properties.uuid.bytes, sizeof info->uuid);
    info->address_space = module->context;
    faro_plugin_log(module->plugin, FARO_LOG_STEP, "GPU %d of %d, with %zu of %zu bytes free",
                    info->device, info->num_devices, free_size, info->memory_size);
    return FARO_OK;
}

static faro_status_t start(cuda_module_t *module, const faro_accelerator_t *accelerator,
                           faro_accelerator_info_t *info)
{
    faro_status_t status = take_device(module, accelerator, &info->num_devices);
    if (status != FARO_OK) {
        return status;
    }
    module->num_devices = info->num_devices;
    const cuda_thread_t former = faro_cuda_enter(module);
    status = describe(module, info);
    if (status == FARO_OK) {
        status = faro_cuda_create_pools(module, accelerator);
    }
    faro_cuda_leave(module, former);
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
    const faro_status_t status = start(self, accelerator, info);
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    *module = self;
    return FARO_OK;
}

void faro_cuda_finalize(void *module)
{
    const cuda_thread_t former = faro_cuda_enter(module);
    faro_cuda_destroy_pools(module);
    faro_cuda_leave(module, former);
    free(module);
}

/* The descriptor and parameters of accelerator/cuda. */
#include "module.h"

static const faro_param_t params[] = {
    {.name = "pools",
     .default_value = "auto",
     .help = "When to take memory from CUDA's stream-ordered pools, and not from cudaMalloc and "
             "cudaHostAlloc, whose memory may wait for the device as it is freed. auto: unless MPI "
             "or UCX will be given it.",
     .type = FARO_PARAM_ENUM,
     .level = 4,
     .offset = offsetof(cuda_config_t, pools),
     .choices =
         (const char *const[]){
             [POOLS_AUTO] = "auto", [POOLS_NEVER] = "never", [POOLS_ALWAYS] = "always", NULL}},
    {.name = "batch",
     .default_value = "1",
     .help = "Gather payloads with one cudaMemcpyBatchAsync, from CUDA 13 on. 0 makes a call for "
             "each.",
     .type = FARO_PARAM_BOOL,
     .level = 5,
     .offset = offsetof(cuda_config_t, batch)},
    {0}};

static faro_status_t cuda_open(faro_plugin_t *plugin)
{
    (void)plugin;
    int count;
    return faro_cuda_count_devices(&count);
}

static const faro_accelerator_ops_t ops = {.struct_size = sizeof ops,
                                           .init = faro_cuda_init,
                                           .finalize = faro_cuda_finalize,
                                           .allocate = faro_cuda_allocate,
                                           .free = faro_cuda_free,
                                           .stream_create = faro_cuda_stream_create,
                                           .stream_destroy = faro_cuda_stream_destroy,
                                           .copy = faro_cuda_copy,
                                           .event_create = faro_cuda_event_create,
                                           .event_destroy = faro_cuda_event_destroy,
                                           .event_record = faro_cuda_event_record,
                                           .event_query = faro_cuda_event_query,
                                           .stream_wait = faro_cuda_stream_wait,
                                           .bind_thread = faro_cuda_bind_thread,
                                           .prepare = faro_cuda_prepare,
                                           .allow_peer = faro_cuda_allow_peer,
                                           .enter_engine = faro_cuda_enter_engine,
                                           .leave_engine = faro_cuda_leave_engine};

FARO_API const faro_component_t faro_mca_accelerator_cuda_component = {
    FARO_ACCELERATOR_COMPONENT,
    .name = "cuda",
    .ops = &ops,
    .version = FARO_VERSION,
    .description = "NVIDIA GPUs, through the CUDA runtime",
    .priority = 50,
    .params = params,
    .config_size = sizeof(cuda_config_t),
    .open = cuda_open};

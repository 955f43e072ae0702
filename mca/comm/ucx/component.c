/* comm/ucx: the descriptor, its parameters, and when it offers itself. */
#include "module.h"

static const char *const rma_modes[] = {[FARO_UCX_RMA_AUTO] = "auto",
                                        [FARO_UCX_RMA_ALWAYS] = "always",
                                        [FARO_UCX_RMA_NEVER] = "never",
                                        NULL};

static const faro_param_t params[] = {
    {.name = "survive",
     .default_value = "0",
     .help = "Report a dead rank to the others, where the launcher lets them live. It keeps shared "
             "memory, and costs single copy. Every rank must have the same value.",
     .type = FARO_PARAM_BOOL,
     .level = 2,
     .offset = offsetof(faro_ucx_config_t, survive)},
    {.name = "single_copy",
     .default_value = "1",
     .help = "Let UCX copy large messages between ranks of a host with process_vm_readv, unless "
             "that call is forbidden.",
     .type = FARO_PARAM_BOOL,
     .level = 3,
     .offset = offsetof(faro_ucx_config_t, single_copy)},
    {.name = "rma",
     .default_value = "auto",
     .help = "When get and put are UCX's own and not messages; auto is where they are one-sided.",
     .type = FARO_PARAM_ENUM,
     .level = 5,
     .offset = offsetof(faro_ucx_config_t, rma),
     .choices = rma_modes},
    {.name = "device_memory",
     .default_value = "auto",
     .help = "Whether UCX is given device memory. auto: if it lists CUDA among its memory types. "
             "Otherwise payloads go through pinned memory.",
     .type = FARO_PARAM_ENUM,
     .level = 3,
     .offset = offsetof(faro_ucx_config_t, device_memory),
     .choices = FARO_DEVICE_MEMORY_CHOICES},
    {.name = "eager_size",
     .default_value = "7680",
     .help = "The most data that is sent without a rendezvous. By default it fills one of UCX's "
             "8 KiB segments, with the headers.",
     .type = FARO_PARAM_SIZE,
     .level = 5,
     .offset = offsetof(faro_ucx_config_t, eager_size),
     .min = 64,
     .max = 16 << 20},
    {.name = "max_in_flight",
     .default_value = "128",
     .help = "How many unfinished operations UCX is given for one peer; further ones are queued.",
     .type = FARO_PARAM_INT,
     .level = 6,
     .offset = offsetof(faro_ucx_config_t, max_in_flight),
     .min = 1,
     .max = INT32_MAX},
    {.name = "key_cache_size",
     .default_value = "64M",
     .help = "How much of its peers' allocated regions a rank keeps mapped after releasing them.",
     .type = FARO_PARAM_SIZE,
     .level = 6,
     .offset = offsetof(faro_ucx_config_t, key_cache_size)},
    {.name = "am_id",
     .default_value = "250",
     .help = "The one active-message id that Faro takes on its worker.",
     .type = FARO_PARAM_INT,
     .level = 4,
     .offset = offsetof(faro_ucx_config_t, am_id),
     .max = UINT16_MAX},
    {0},
};

static faro_status_t query(faro_plugin_t *plugin, int *priority)
{
    (void)priority;
    if (!faro_bootstrap_has_job(plugin) && !faro_plugin_is_named(plugin) &&
        faro_comm_adopted(plugin, FARO_ADOPT_UCX) == NULL) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "no launcher started this process");
    }
    return faro_bootstrap_query(plugin);
}

static const faro_comm_ops_t ops = {
    .struct_size = sizeof ops,
    .init = faro_ucx_init,
    .finalize = faro_ucx_finalize,
    .send = faro_ucx_send,
    .progress = faro_ucx_progress,
    .arm = faro_ucx_arm,
    .is_busy = faro_ucx_is_busy,
    .abort = faro_ucx_abort,
    .adopts = FARO_ADOPT_UCX,
    .mem_register = faro_ucx_mem_register,
    .mem_unregister = faro_ucx_mem_unregister,
    .mem_pack = faro_ucx_mem_pack,
    .mem_unpack = faro_ucx_mem_unpack,
    .remote_release = faro_ucx_remote_release,
    .get = faro_ucx_get,
    .put = faro_ucx_put,
    .mem_allocate = faro_ucx_mem_allocate,
    .halt = faro_ucx_halt,
};

FARO_API const faro_component_t faro_mca_comm_ucx_component = {
    FARO_COMM_COMPONENT,
    .name = "ucx",
    .ops = &ops,
    .version = FARO_VERSION,
    .description = "UCP active messages and RMA, wired up through the launcher",
    .priority = 40,
    .params = params,
    .config_size = sizeof(faro_ucx_config_t),
    .query = query,
};

/* comm/ofi: the descriptor, its parameters, and when it offers itself. */
#include "module.h"

#define FIELD(name) offsetof(faro_ofi_config_t, name)

static const faro_param_t params[] = {
    {.name = "provider",
     .help = "The libfabric provider, such as cxi, efa, opx, verbs, tcp or shm. By default it is "
             "the first that libfabric offers.",
     .type = FARO_PARAM_STRING,
     .level = 2,
     .offset = FIELD(provider)},
    {.name = "domain",
     .help = "The network adapter or interface, by the name that fi_info gives its domain. By "
             "default it is the provider's first.",
     .type = FARO_PARAM_STRING,
     .level = 2,
     .offset = FIELD(domain)},
    {.name = "packet_size",
     .default_value = "16K",
     .help = "The size of a send or receive buffer; longer messages are split. Every rank must "
             "have the same value.",
     .type = FARO_PARAM_SIZE,
     .level = 5,
     .offset = FIELD(packet_size),
     .min = 1 << 10,
     .max = 1 << 20},
    {.name = "receive_buffers",
     .default_value = "64",
     .help = "How many receive buffers a rank keeps posted.",
     .type = FARO_PARAM_INT,
     .level = 6,
     .offset = FIELD(receive_buffers),
     .min = 1,
     .max = 1 << 16},
    {.name = "max_in_flight",
     .default_value = "32",
     .help = "How many unfinished operations libfabric is given for one peer; further ones are "
             "queued.",
     .type = FARO_PARAM_INT,
     .level = 6,
     .offset = FIELD(max_in_flight),
     .min = 1,
     .max = 1 << 16},
    {0},
};

static faro_status_t query(faro_plugin_t *plugin, int *priority)
{
    (void)priority;
    if (!faro_plugin_is_named(plugin) && !faro_bootstrap_has_job(plugin)) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "there is no launcher and no ticket");
    }
    return faro_bootstrap_query(plugin);
}

static const faro_comm_ops_t ops = {
    .struct_size = sizeof ops,
    .init = faro_ofi_init,
    .finalize = faro_ofi_finalize,
    .send = faro_ofi_send,
    .progress = faro_ofi_progress,
    .arm = faro_ofi_arm,
    .is_busy = faro_ofi_is_busy,
    .abort = faro_ofi_abort,
    .mem_register = faro_ofi_mem_register,
    .mem_unregister = faro_ofi_mem_unregister,
    .mem_pack = faro_ofi_mem_pack,
    .mem_unpack = faro_ofi_mem_unpack,
    .remote_release = faro_ofi_remote_release,
    .get = faro_ofi_get,
    .put = faro_ofi_put,
    .halt = faro_ofi_halt,
    .mem_register_access = faro_ofi_mem_register_access,
    .max_key_size = sizeof(faro_ofi_key_t),
};

FARO_API const faro_component_t faro_mca_comm_ofi_component = {
    FARO_COMM_COMPONENT,
    .name = "ofi",
    .ops = &ops,
    .version = FARO_VERSION,
    .description = "libfabric messages and RMA, wired up through the launcher or a ticket",
    .priority = 30,
    .params = params,
    .config_size = sizeof(faro_ofi_config_t),
    .query = query,
};

/* The parameters of comm/chaos, and its life in front of the next component. See chaos.h. */
#include "chaos.h"

#include <stdlib.h>

static faro_status_t chaos_init(faro_plugin_t *plugin, faro_comm_base_t *base,
                                faro_comm_info_t *info, void **module)
{
    chaos_t *chaos = malloc(sizeof *chaos);
    if (chaos == NULL) {
        return faro_fail_no_memory("comm/chaos");
    }
    const chaos_config_t *config = faro_plugin_config(plugin);
    *chaos = (chaos_t){.config = config, .base = base, .next.struct_size = sizeof chaos->next};
    faro_plugin_t *next = NULL;
    faro_status_t status = faro_comm_next(plugin, &next, &chaos->next);
    if (status == FARO_OK) {
        status = chaos->next.init(next, base, info, &chaos->next_module);
    }
    if (status != FARO_OK) {
        free(chaos);
        return status;
    }
    if (config->max_packet > 0 && config->max_packet < info->max_packet_data) {
        info->max_packet_data = config->max_packet;
    }
    if (config->threads > (int)info->threads) {
        info->threads = (faro_threads_t)config->threads;
        info->threads_hint = "set comm_chaos_threads=any";
    }
    info->max_transfer_size = config->max_transfer;
    info->capabilities &= ~(uint64_t)(FARO_COMM_CAP_ONE_SIDED | FARO_COMM_CAP_DEVICE_MEMORY);
    info->capabilities |= config->device_memory ? FARO_COMM_CAP_DEVICE_MEMORY : 0;
    info->capabilities |= config->claims_one_sided ? FARO_COMM_CAP_ONE_SIDED : 0;
    info->datatype_ops = NULL; /* they would be given this module in place of their own */
    chaos->info = *info;
    chaos->random = (uint64_t)config->seed << 20 ^ (uint64_t)info->rank;
    *module = chaos;
    return FARO_OK;
}

static faro_status_t chaos_finalize(void *module, bool orderly)
{
    chaos_t *chaos = module;
    faro_status_t status = chaos->next.finalize(chaos->next_module, orderly);
    if (orderly && chaos->registrations > 0) {
        status = faro_fail(FARO_ERR_STATE, "comm/chaos still has registrations");
    }
    faro_chaos_drop_parcels(chaos);
    free(chaos);
    return status;
}

static faro_status_t chaos_arm(void *module, int *fd)
{
    chaos_t *chaos = module;
    return faro_chaos_holds_packets(chaos) ? FARO_ERR_NOT_SUPPORTED
                                           : chaos->next.arm(chaos->next_module, fd);
}

static bool chaos_is_busy(void *module)
{
    chaos_t *chaos = module;
    return faro_chaos_holds_packets(chaos) || chaos->next.is_busy(chaos->next_module);
}

static void chaos_abort(void *module, int exit_code, const char *reason)
{
    chaos_t *chaos = module;
    chaos->next.abort(chaos->next_module, exit_code, reason);
}

static bool chaos_halt(void *module)
{
    chaos_t *chaos = module;
    return chaos->next.halt(chaos->next_module);
}

static const faro_comm_ops_t ops = {
    .struct_size = sizeof ops,
    .init = chaos_init,
    .finalize = chaos_finalize,
    .send = faro_chaos_send,
    .progress = faro_chaos_progress,
    .arm = chaos_arm,
    .is_busy = chaos_is_busy,
    .abort = chaos_abort,
    .adopts = FARO_ADOPT_AS_NEXT,
    .mem_register = faro_chaos_mem_register,
    .mem_unregister = faro_chaos_mem_unregister,
    .mem_pack = faro_chaos_mem_pack,
    .mem_unpack = faro_chaos_mem_unpack,
    .remote_release = faro_chaos_remote_release,
    .get = faro_chaos_get,
    .put = faro_chaos_put,
    .halt = chaos_halt,
    .mem_register_access = faro_chaos_mem_register_access,
    .max_key_size = CHAOS_KEY_SIZE,
};

#define ROW(field, kind, initial, text)                                                            \
    .name = #field, .default_value = (initial), .help = (text), .type = (kind), .level = 9,        \
    .offset = offsetof(chaos_config_t, field)
#define RATE(field, text) ROW(field, FARO_PARAM_INT, "0", "Packets in 1000 " text), .max = 1000

static const faro_param_t params[] = {
    {ROW(seed, FARO_PARAM_INT, "1", "The seed of every choice")},
    {ROW(max_packet, FARO_PARAM_SIZE, "0", "The most data in a packet; 0 is the next engine's")},
    {ROW(max_transfer, FARO_PARAM_SIZE, "0", "The most in a one-sided get or put; 0 is no limit")},
    {ROW(one_sided, FARO_PARAM_BOOL, "0", "Do get and put directly, between ranks of one host")},
    {ROW(device_memory, FARO_PARAM_BOOL, "0", "Get and put the memory of accelerator/mock")},
    {ROW(max_registrations, FARO_PARAM_INT, "0",
         "The most registrations at a time; 0 is no limit")},
    {ROW(early_put, FARO_PARAM_BOOL, "0",
         "A put completes at once, and is written before the next packet")},
    {ROW(leaks, FARO_PARAM_BOOL, "0", "Never free a registration")},
    {ROW(claims_one_sided, FARO_PARAM_BOOL, "0", "Claim FARO_COMM_CAP_ONE_SIDED")},
    {ROW(threads, FARO_PARAM_ENUM, "any", "Which threads may enter"),
     .choices = (const char *const[]){"any", "serialized", "funneled", NULL}},
    {RATE(delay, "that are held back, so that later ones overtake them")},
    {RATE(again, "that are refused with FARO_ERR_AGAIN")},
    {RATE(fail, "whose send fails")},
    {RATE(corrupt_header, "in whose header a bit is flipped")},
    {RATE(corrupt_data, "in whose data a bit is flipped")},
    {RATE(drop, "that complete, but are never sent")},
    {RATE(duplicate, "that are sent twice")},
    {RATE(early, "that complete before their data is read")},
    {ROW(rank, FARO_PARAM_INT, "-1", "The only rank that does harm; -1 is all")},
    {ROW(after, FARO_PARAM_INT, "0", "How many packets a rank sends before it does harm")},
    {ROW(min_data, FARO_PARAM_SIZE, "0", "Packets with less data come to no harm")},
    {.name = NULL},
};

FARO_API const faro_component_t faro_mca_comm_chaos_component = {
    FARO_COMM_COMPONENT,
    .name = "chaos",
    .ops = &ops,
    .version = FARO_VERSION,
    .description = "Misbehaves in front of another engine, for tests",
    .priority = 95,
    .params = params,
    .config_size = sizeof(chaos_config_t),
};

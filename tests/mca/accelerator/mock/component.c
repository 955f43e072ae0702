/* The descriptor, parameters and life of accelerator/mock. See mock.h. */
#include "mock.h"

#include <stdlib.h>

static faro_status_t mock_init(faro_plugin_t *plugin, faro_accelerator_t *accelerator,
                               faro_accelerator_info_t *info, void **module)
{
    /* No machine has these, so neither is nearer than the other. */
    static const char *const bus_ids[] = {"fffe:f1:00.0", "fffe:f2:00.0"};
    const mock_config_t *config = faro_plugin_config(plugin);
    size_t device;
    faro_status_t status =
        faro_accelerator_pick_device(accelerator, bus_ids, (size_t)config->devices, &device);
    if (status != FARO_OK) {
        return status;
    }
    mock_t *mock = malloc(sizeof *mock);
    if (mock == NULL) {
        return faro_fail_no_memory("accelerator/mock");
    }
    *mock = (mock_t){.config = config, .device = (int)device, .lock = PTHREAD_MUTEX_INITIALIZER};
    faro_stream_t stream;
    status = faro_mock_stream_create(mock, &stream);
    if (status != FARO_OK) {
        free(mock);
        return status;
    }
    mock->default_stream = stream;
    info->device = (int)device;
    info->num_devices = (int)config->devices;
    info->memory_size = mock->config->memory_size;
    info->memory_used = faro_mock_ledger.used[device];
    info->address_space = &faro_mock_ledger.used[device];
    *module = mock;
    return FARO_OK;
}

static void mock_finalize(void *module)
{
    faro_mock_free_streams(module);
    free(module);
}

static const faro_accelerator_ops_t ops = {.struct_size = sizeof ops,
                                           .init = mock_init,
                                           .finalize = mock_finalize,
                                           .allocate = faro_mock_allocate,
                                           .free = faro_mock_free,
                                           .stream_create = faro_mock_stream_create,
                                           .stream_destroy = faro_mock_stream_destroy,
                                           .copy = faro_mock_copy,
                                           .event_create = faro_mock_event_create,
                                           .event_destroy = faro_mock_event_destroy,
                                           .event_record = faro_mock_event_record,
                                           .event_query = faro_mock_event_query,
                                           .stream_wait = faro_mock_stream_wait};

static const faro_param_t params[] = {
    {.name = "delay",
     .default_value = "100",
     .help = "Microseconds before a stream does what is queued on it",
     .type = FARO_PARAM_INT,
     .level = 9,
     .offset = offsetof(mock_config_t, delay_us)},
    {.name = "fail_after",
     .default_value = "-1",
     .help = "The batches of copies after which every event fails; -1 is never",
     .type = FARO_PARAM_INT,
     .level = 9,
     .offset = offsetof(mock_config_t, fail_after)},
    {.name = "memory_size",
     .default_value = "4G",
     .help = "What each device has",
     .type = FARO_PARAM_SIZE,
     .level = 9,
     .offset = offsetof(mock_config_t, memory_size)},
    {.name = "devices",
     .default_value = "2",
     .help = "How many devices there are",
     .type = FARO_PARAM_INT,
     .level = 9,
     .offset = offsetof(mock_config_t, devices),
     .min = 1,
     .max = MOCK_MOST_DEVICES},
    {0}};

FARO_API const faro_component_t faro_mca_accelerator_mock_component = {
    FARO_ACCELERATOR_COMPONENT,
    .name = "mock",
    .ops = &ops,
    .version = FARO_VERSION,
    .description = "Memory that the host cannot touch, and late streams, for tests",
    .priority = 95,
    .params = params,
    .config_size = sizeof(mock_config_t)};

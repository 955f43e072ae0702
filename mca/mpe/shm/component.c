/* The descriptor and parameters of mpe/shm. */
#include "shm.h"

static const faro_param_t params[] = {
    {.name = "slab_size",
     .default_value = "2M",
     .help = "The unit in which shared memory is made, rounded up to whole pages. A multiple of 2M "
             "gets huge pages.",
     .type = FARO_PARAM_SIZE,
     .level = 5,
     .offset = offsetof(shm_config_t, slab_size),
     .min = 4096,
     .max = 1 << 30},
    {.name = "threshold",
     .default_value = "2M",
     .help = "Share memory with a peer once it has been sent this much. 0 shares from the start, "
             "and makes shared memory even where that is slower than a copy.",
     .type = FARO_PARAM_SIZE,
     .level = 4,
     .offset = offsetof(shm_config_t, threshold)},
    {0}};

FARO_API const faro_component_t faro_mca_mpe_shm_component = {
    FARO_MPE_COMPONENT,
    .name = "shm",
    .ops = &faro_mpe_shm_ops,
    .version = FARO_VERSION,
    .description = "blocks of shared memory, read in place by ranks of the same host",
    .priority = 60,
    .params = params,
    .config_size = sizeof(shm_config_t),
    .close = faro_mpe_shm_close};

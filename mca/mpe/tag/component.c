/* The descriptor and parameters of mpe/tag. */
#include "tag.h"

static const faro_param_t params[] = {
    {.name = "eager_size",
     .default_value = "0",
     .help = "A payload up to this size rides with its metadata; a larger one waits until the "
             "receiver fetches it. 0 takes the engine's own size.",
     .type = FARO_PARAM_SIZE,
     .level = 5,
     .offset = offsetof(faro_mpe_tag_config_t, eager_size),
     .max = 1 << 20},
    {0}};

FARO_API const faro_component_t faro_mca_mpe_tag_component = {
    FARO_MPE_COMPONENT,
    .name = "tag",
    .ops = &faro_mpe_tag_ops,
    .version = FARO_VERSION,
    .description = "active messages and gets, over any engine",
    .priority = 20,
    .params = params,
    .config_size = sizeof(faro_mpe_tag_config_t)};

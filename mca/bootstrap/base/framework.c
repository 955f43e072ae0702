/* What the loader knows of the bootstrap framework. */
#include "mca/bootstrap/base/base.h"

#include <faro/bootstrap_plugin.h>

static const faro_param_t params[] = {
    {.name = "bootstrap_base_timeout",
     .default_value = "300",
     .help = "Seconds that a rank waits for the others to make a context, and to finalize one "
             "whose engine uses a bootstrap.",
     .type = FARO_PARAM_INT,
     .level = 3,
     .offset = offsetof(faro_bootstrap_config_t, timeout_s),
     .min = 1,
     .max = INT32_MAX},
    {0},
};

static const char *missing_slot(const void *table)
{
    const faro_bootstrap_ops_t *ops = table;
    return ops->init == NULL                                           ? "init"
           : ops->finalize == NULL                                     ? "finalize"
           : ops->put == NULL                                          ? "put"
           : ops->get == NULL                                          ? "get"
           : ops->fence_start == NULL                                  ? "fence_start"
           : ops->fence_test == NULL                                   ? "fence_test"
           : ops->ticket_create != NULL && ops->ticket_destroy == NULL ? "ticket_destroy"
                                                                       : NULL;
}

const faro_framework_t faro_bootstrap_framework = {
    .name = "bootstrap",
    .description = "Rank, size, address exchange and job events, from a launcher or a ticket",
    .major = FARO_BOOTSTRAP_MAJOR,
    .minor = FARO_BOOTSTRAP_MINOR,
    .ops_size = sizeof(faro_bootstrap_ops_t),
    .min_ops_size = offsetof(faro_bootstrap_ops_t, abort),
    .missing_slot = missing_slot,
    .params = params,
    .config_size = sizeof(faro_bootstrap_config_t),
};

/* The frameworks of a context, and the parameters that belong to no framework. */
#include "shuffler/runtime/config.h"

#include "mca/accelerator/base/base.h"
#include "mca/bootstrap/base/base.h"
#include "mca/comm/base/base.h"
#include "mca/mpe/base/base.h"
#include "opal/topology/placement.h"
#include "opal/util/util.h"

#include <faro/bootstrap.h>

#define SMALLEST_MEMORY_LIMIT (64 * FARO_KIB)

const faro_framework_t *const faro_frameworks[] = {&faro_accelerator_framework,
                                                   &faro_bootstrap_framework, &faro_comm_framework,
                                                   &faro_mpe_framework, NULL};

static const faro_param_t params[] = {
    {.name = "memory_limit",
     .default_value = "0",
     .help = "Host memory that a rank may use for message data, at least 64K; beyond it chunks "
             "spill. 0 shares half of what the host or cgroup has among the host's ranks.",
     .type = FARO_PARAM_SIZE,
     .level = 1,
     .offset = offsetof(faro_config_t, memory_limit)},
    {.name = "device_memory_limit",
     .default_value = "0",
     .help = "Device memory that a rank may use for message data, at least 64K; beyond it chunks "
             "move to pinned memory. 0 shares half of what is free on the device among the ranks "
             "that use it.",
     .type = FARO_PARAM_SIZE,
     .level = 1,
     .offset = offsetof(faro_config_t, device_memory_limit)},
    {.name = "spill_dir",
     .default_value = "",
     .help =
         "The folder for spill files. Empty is the first of $TMPDIR, /var/tmp and /tmp that does "
         "not lie in memory.",
     .type = FARO_PARAM_STRING,
     .level = 1,
     .offset = offsetof(faro_config_t, spill_dir)},
    {.name = "checksum",
     .default_value = "auto",
     .help = "Checksum the messages in a chunk, and not only its index. auto: if it leaves its "
             "host. 1: if it leaves its rank.",
     .type = FARO_PARAM_ENUM,
     .level = 2,
     .offset = offsetof(faro_config_t, checksum),
     .choices = (const char *const[]){[FARO_CHECKSUM_BETWEEN_HOSTS] = "auto",
                                      [FARO_CHECKSUM_NEVER] = "0",
                                      [FARO_CHECKSUM_ALWAYS] = "1",
                                      NULL}},
    {.name = "progress_thread",
     .default_value = "1",
     .help = "Run a thread that keeps shuffles moving while the program is outside the library.",
     .type = FARO_PARAM_BOOL,
     .level = 3,
     .offset = offsetof(faro_config_t, progress_thread)},
    {.name = "progress_thread_cpus",
     .default_value = "auto",
     .help = "Where in the rank's CPU set the progress thread runs. auto: on a spare hardware "
             "thread near the rank, if there is one. rank: anywhere in it. A list such as 2,8-11: "
             "on those of them that are in it.",
     .type = FARO_PARAM_STRING,
     .level = 4,
     .offset = offsetof(faro_config_t, progress_thread_cpus)},
    {.name = "shuffler_max_partitions",
     .default_value = "16777216",
     .help = "The most partitions in a shuffle. Each costs every rank 12 bytes, its owner 20 more, "
             "and each writer 4, none of which counts against memory_limit.",
     .type = FARO_PARAM_INT,
     .level = 4,
     .offset = offsetof(faro_config_t, max_partitions),
     .min = 1,
     .max = UINT32_MAX},
    {.name = "shuffler_block_size",
     .default_value = "1M",
     .help = "The size that a writer's blocks grow to. They are smaller when memory is short, or "
             "partitions are many.",
     .type = FARO_PARAM_SIZE,
     .level = 5,
     .offset = offsetof(faro_config_t, block_size),
     .min = 256,
     .max = 16 * FARO_MIB},
    {.name = "shuffler_device_block_size",
     .default_value = "0",
     .help =
         "The size that the blocks grow to in which a writer gathers device payloads. 0 is 32M, "
         "or 4M where they go through the host.",
     .type = FARO_PARAM_SIZE,
     .level = 5,
     .offset = offsetof(faro_config_t, device_block_size),
     .max = FARO_GIB},
    {.name = "statistics",
     .default_value = "0",
     .help = "Print a table of what the job's shuffles did to standard error, at finalize.",
     .type = FARO_PARAM_BOOL,
     .level = 1,
     .offset = offsetof(faro_config_t, statistics.table)},
    {.name = "statistics_json",
     .default_value = "",
     .help = "A file for the job's statistics, with each rank's traffic by peer, as JSON.",
     .type = FARO_PARAM_STRING,
     .level = 2,
     .offset = offsetof(faro_config_t, statistics.json)},
    {.name = "statistics_trace",
     .default_value = "",
     .help = "A file for a timeline of every rank, in the Chrome trace format.",
     .type = FARO_PARAM_STRING,
     .level = 2,
     .offset = offsetof(faro_config_t, statistics.trace)},
    {.name = "statistics_trace_ranges",
     .default_value = "262144",
     .help = "How many of its latest ranges a rank keeps for the trace. Each costs 32 bytes, which "
             "do not count against memory_limit.",
     .type = FARO_PARAM_INT,
     .level = 4,
     .offset = offsetof(faro_config_t, statistics.trace_ranges),
     .min = 1,
     .max = 1 << 26},
    {.name = "statistics_collect",
     .default_value = "0",
     .help = "Count and time shuffles, for <faro/statistics.h> and NVTX, and report nothing.",
     .type = FARO_PARAM_BOOL,
     .level = 3,
     .offset = offsetof(faro_config_t, statistics.collect)},
    {0}};

static faro_status_t check_limit(const faro_mca_t *mca, const char *name, size_t limit)
{
    return limit == 0 || limit >= SMALLEST_MEMORY_LIMIT
               ? FARO_OK
               : faro_mca_refuse(mca, name, "a size of at least 64K, or 0 for the default");
}

faro_status_t faro_config_load(faro_services_t *services, const faro_options_t *options,
                               faro_config_t *config, faro_mca_t **mca)
{
    faro_mca_t *self;
    services->ignores_launcher = faro_launcher_is_inherited();
    faro_status_t status = faro_mca_create(services, options, faro_frameworks, &self);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_mca_register(self, params, config);
    if (status == FARO_OK) {
        status = check_limit(self, "memory_limit", config->memory_limit);
    }
    if (status == FARO_OK) {
        status = check_limit(self, "device_memory_limit", config->device_memory_limit);
    }
    if (status != FARO_OK) {
        faro_mca_destroy(self);
        return status;
    }
    *mca = self;
    return FARO_OK;
}

faro_status_t faro_config_place(const faro_config_t *config, const faro_mca_t *mca,
                                faro_placement_t **placement)
{
    const faro_status_t status = faro_placement_create(config->progress_thread_cpus, placement);
    return status == FARO_ERR_INVALID
               ? faro_fail_while(status, "bad value (from %s)",
                                 faro_mca_source(mca, "progress_thread_cpus"))
               : status;
}

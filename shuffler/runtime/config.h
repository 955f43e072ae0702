/* The frameworks of a context, and the parameters that belong to no framework. */
#ifndef FARO_SHUFFLER_CONFIG_H
#define FARO_SHUFFLER_CONFIG_H

#include "mca/base/base.h"
#include "shuffler/report/report.h"

/* Which chunks have their messages checksummed. */
typedef enum faro_checksum_mode {
    FARO_CHECKSUM_BETWEEN_HOSTS,
    FARO_CHECKSUM_NEVER,
    FARO_CHECKSUM_ALWAYS
} faro_checksum_mode_t;

typedef struct faro_config {
    size_t memory_limit;
    size_t device_memory_limit;
    const char *spill_dir;
    int checksum; /* a faro_checksum_mode_t */
    bool progress_thread;
    const char *progress_thread_cpus;
    int64_t max_partitions;
    size_t block_size;
    size_t device_block_size;
    faro_report_config_t statistics;
} faro_config_t;

/* Lowest layer first; ends with NULL. */
extern const faro_framework_t *const faro_frameworks[];

/* The strings in `config` last as long as `mca`. */
faro_status_t faro_config_load(faro_services_t *services, const faro_options_t *options,
                               faro_config_t *config, faro_mca_t **mca);

/* The rank's placement, which is also the check of progress_thread_cpus. */
faro_status_t faro_config_place(const faro_config_t *config, const faro_mca_t *mca,
                                faro_placement_t **placement);

#endif

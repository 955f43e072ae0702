/* One run of every check, on the ranks of this process. */
#ifndef FARO_CONFORM_RUN_H
#define FARO_CONFORM_RUN_H

#include <faro/faro.h>

typedef struct run_config {
    const faro_options_t *options;
    int threads;
    int timeout_s;
    bool huge;
} run_config_t;

/* Returns the process's exit status. */
int run_checks(const run_config_t *config);

#endif

/* The bootstrap framework, as the context sees it. Components use <faro/bootstrap.h>. */
#ifndef FARO_MCA_BOOTSTRAP_BASE_H
#define FARO_MCA_BOOTSTRAP_BASE_H

#include "mca/base/base.h"

extern const faro_framework_t faro_bootstrap_framework;

/* The values of the framework's own parameters. */
typedef struct faro_bootstrap_config {
    int64_t timeout_s;
} faro_bootstrap_config_t;

static inline const faro_bootstrap_config_t *faro_bootstrap_config(faro_mca_t *mca)
{
    return faro_mca_config(mca, &faro_bootstrap_framework);
}

/* What the program has said of how to find the other ranks. */
typedef struct faro_joining {
    /* As faro_bootstrap_ticket gives them. */
    const char *ticket;
    int rank;
    /* As in <faro/options.h>. */
    bool (*is_cancelled)(void *arg);
    void *cancel_arg;

    /* The framework's own. */
    int64_t next_cancel_check_ns;
    bool has_joined; /* an engine has opened a bootstrap */
} faro_joining_t;

/* If a launcher started this process, its children are from now on no ranks of that job. */
faro_status_t faro_launcher_take_rank(void);

/* The best component that serves tickets if there is a ticket, and else the best that accepts. */
faro_status_t faro_bootstrap_select(faro_mca_t *mca, faro_plugin_t **provider);

#endif

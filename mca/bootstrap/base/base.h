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

#endif

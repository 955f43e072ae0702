/* The bootstrap framework, as the context sees it. Components use <faro/bootstrap.h>. */
#ifndef FARO_MCA_BOOTSTRAP_BASE_H
#define FARO_MCA_BOOTSTRAP_BASE_H

#include "mca/base/base.h"

extern const faro_framework_t faro_bootstrap_framework;

#endif

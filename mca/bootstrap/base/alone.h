/* The bootstrap of a process that no launcher started. */
#ifndef FARO_MCA_BOOTSTRAP_ALONE_H
#define FARO_MCA_BOOTSTRAP_ALONE_H

#include <faro/bootstrap_plugin.h>

extern const faro_bootstrap_ops_t faro_bootstrap_alone_ops;

#endif

/* How the bootstrap service finds its component. */
#ifndef FARO_MCA_BOOTSTRAP_SELECT_H
#define FARO_MCA_BOOTSTRAP_SELECT_H

#include "mca/bootstrap/base/base.h"

/* NULL once the context has an engine. */
faro_joining_t *faro_bootstrap_joining(const faro_plugin_t *plugin);

/* With no job to join there is no component: `*provider` is NULL. */
faro_status_t faro_bootstrap_find_provider(const faro_plugin_t *user, faro_plugin_t **provider);

#endif

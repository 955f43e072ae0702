/* A description of everything that an mca knows. */
#ifndef FARO_MCA_BASE_INVENTORY_H
#define FARO_MCA_BASE_INVENTORY_H

#include "mca/base/base.h"

#include <faro/info.h>

/* Loads every component, and opens only those that depend on the host alone. The lists last as long
 * as the mca. */
faro_status_t faro_mca_inventory(faro_mca_t *mca, faro_info_t *info);

/* Fails as a selection would if a component that any filter names is missing or broken. */
faro_status_t faro_mca_check_named(faro_mca_t *mca);

#endif

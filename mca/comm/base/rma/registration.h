/* The component's registrations of regions. Those of pooled buffers outlast their regions. */
#ifndef FARO_MCA_COMM_REGISTRATION_H
#define FARO_MCA_COMM_REGISTRATION_H

#include "mca/comm/base/rma/region.h"

void faro_registrations_init(faro_comm_base_t *base);

/* Sees to it that the region has the component's registration. FARO_ERR_AGAIN: the component has
 * none to spare now. FARO_ERR_NOT_SUPPORTED: it will never register this region. */
faro_status_t faro_registration_acquire(faro_comm_base_t *base, faro_region_t *region);
/* Takes the registration from a region that has one. */
void faro_registration_release(faro_comm_base_t *base, faro_region_t *region);

/* Ends those that are kept with pooled buffers, but for any that a region still uses. */
void faro_registrations_cleanup(faro_comm_base_t *base);

#endif

/* Deriving a shuffle's routes from its owner function. */
#ifndef FARO_SHUFFLER_ROUTES_H
#define FARO_SHUFFLER_ROUTES_H

#include "shuffler/format/routes.h"

faro_status_t faro_routes_init(faro_routes_t *routes, uint32_t num_partitions, faro_owner_fn owner,
                               void *owner_arg, int rank, int size);
void faro_routes_cleanup(faro_routes_t *routes);

#endif

/* Telling a rank's placement which other ranks are on its host, and where they may run. */
#ifndef FARO_SHUFFLER_NEIGHBOURS_H
#define FARO_SHUFFLER_NEIGHBOURS_H

#include "opal/services.h"

#include <faro/comm.h>

/* Collective, unless the ranks are threads: those are made one after another, and need no message.
 */
faro_status_t faro_neighbours_meet(comm_engine_t *engine, int64_t timeout_s,
                                   faro_placement_t *placement);

#endif

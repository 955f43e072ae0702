/* What this process may use of its machine. */
#ifndef FARO_OPAL_TOPOLOGY_H
#define FARO_OPAL_TOPOLOGY_H

#include <faro/status.h>

/* At least 1. */
int faro_topology_usable_cores(void);

/* One rank's share of the memory, on a host with `local_ranks` of them. */
size_t faro_topology_default_memory_limit(int local_ranks);

#endif

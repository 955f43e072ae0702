/* What this process may use of its machine. */
#include "opal/topology.h"

#include "opal/util.h"

#include <sched.h>
#include <unistd.h>

int faro_topology_usable_cores(void)
{
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
}

size_t faro_topology_default_memory_limit(int local_ranks)
{
    const long pages = sysconf(_SC_PHYS_PAGES);
    const size_t total = pages > 0 ? (size_t)pages * (size_t)getpagesize() : FARO_GIB;
    return total / 2 / (size_t)(local_ranks > 0 ? local_ranks : 1);
}

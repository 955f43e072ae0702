/* The machine, and what this process may use of it. */
#ifndef FARO_OPAL_TOPOLOGY_H
#define FARO_OPAL_TOPOLOGY_H

#include <faro/status.h>

#include <hwloc.h>
#include <pthread.h>

/* Linux allows no more. */
enum { FARO_MAX_CPUS = 8192 };

/* How many threads can run at once: the hardware threads of the caller's CPU set, or the cgroup's
 * quota if that is less. At least 1. */
int faro_topology_usable_cores(void);

/* What the ranks of this host have between them by default: half of its memory, or the cgroup's. */
size_t faro_topology_default_memory(void);
/* A third of what the limits on its address space let this process map from now on. */
size_t faro_topology_mappable_memory(void);

/* The calling thread's CPU set, and setting any thread's. Neither loads a topology. */
faro_status_t faro_topology_get_binding(hwloc_cpuset_t cpus);
faro_status_t faro_topology_set_binding(pthread_t thread, hwloc_const_cpuset_t cpus);

/* False where it is plain, without a topology, that no NUMA node is nearer to `cpus` than another.
 */
bool faro_topology_may_have_near_node(hwloc_const_cpuset_t cpus);

/* Loading takes milliseconds, and several times as long with PCI devices, so ask only for a choice
 * that needs it. Those who hold a topology at the same time share it, and must not change it. */
typedef enum faro_topology_kind {
    FARO_TOPOLOGY_CPUS,
    FARO_TOPOLOGY_DEVICES,
    FARO_TOPOLOGY_NUM_KINDS
} faro_topology_kind_t;

faro_status_t faro_topology_acquire(faro_topology_kind_t kind, hwloc_topology_t *topology);
void faro_topology_release(faro_topology_kind_t kind);

#endif

/* What is near a rank. These choices look only at their arguments, so any topology will do. CPUs
 * and nodes go by the operating system's numbers. */
#ifndef FARO_OPAL_LOCALITY_H
#define FARO_OPAL_LOCALITY_H

#include <faro/status.h>

#include <hwloc.h>

/* The ranks of one host, in rank order, and which of them is choosing. */
typedef struct faro_host_ranks {
    size_t count;
    size_t self;
    hwloc_const_cpuset_t own;
    /* Each rank's CPU set, or NULL if all have `own`. */
    const hwloc_cpuset_t *cpus;
} faro_host_ranks_t;

/* The NUMA node that is nearest to all of `cpus`, or NULL if they span several. */
hwloc_obj_t faro_locality_node(hwloc_topology_t topology, hwloc_const_cpuset_t cpus);

/* Whether the rank's set has two hardware threads for each rank that can run in it. */
bool faro_locality_may_have_spare(const faro_host_ranks_t *ranks);

/* The CPU for the progress thread of a rank that runs on `home` now, or -1 if none is spare. It is
 * in the rank's set, and no other rank of the host gets the same. */
int faro_locality_spare_cpu(hwloc_topology_t topology, const faro_host_ranks_t *ranks, int home);

/* Picks the rank's device from one or more PCI bus ids, such as "0000:3b:00.0". In rank order, each
 * takes the nearest of those that are least used. A device that the topology lacks belongs to the
 * whole machine. */
faro_status_t faro_locality_pick_device(hwloc_topology_t topology, const faro_host_ranks_t *ranks,
                                        const char *const *bus_ids, size_t count, size_t *picked);

#endif

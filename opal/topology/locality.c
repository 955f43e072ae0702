/* Choosing the NUMA node, the spare hardware thread and the device that are near a rank. */
#include "opal/topology/locality.h"

#include <assert.h>
#include <stdlib.h>

typedef struct device {
    hwloc_const_cpuset_t near_cpus;
    size_t users;
} device_t;

static hwloc_const_cpuset_t cpus_of(const faro_host_ranks_t *ranks, size_t index)
{
    return ranks->cpus != NULL ? ranks->cpus[index] : ranks->own;
}

hwloc_obj_t faro_locality_node(hwloc_topology_t topology, hwloc_const_cpuset_t cpus)
{
    /* Where nodes have the same CPUs, hwloc lists ordinary memory first. */
    hwloc_obj_t nearest = NULL;
    hwloc_obj_t node = NULL;
    while ((node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node)) != NULL) {
        if (hwloc_bitmap_intersects(node->cpuset, cpus) &&
            (nearest == NULL ||
             hwloc_bitmap_weight(node->cpuset) < hwloc_bitmap_weight(nearest->cpuset))) {
            nearest = node;
        }
    }
    return nearest != NULL && hwloc_bitmap_isincluded(cpus, nearest->cpuset) ? nearest : NULL;
}

/* Counts the ranks that have this rank's set, and those of them that come before it. Gives 0 if a
 * set overlaps it in part: there is no telling then what is in use. */
static size_t count_sharers(const faro_host_ranks_t *ranks, size_t *before)
{
    size_t sharers = 0;
    *before = 0;
    for (size_t i = 0; i < ranks->count; i++) {
        if (hwloc_bitmap_isequal(cpus_of(ranks, i), ranks->own)) {
            sharers++;
            *before += i < ranks->self ? 1 : 0;
        } else if (hwloc_bitmap_intersects(cpus_of(ranks, i), ranks->own)) {
            return 0;
        }
    }
    return sharers;
}

bool faro_locality_may_have_spare(const faro_host_ranks_t *ranks)
{
    size_t before;
    const size_t sharers = count_sharers(ranks, &before);
    return sharers > 0 && (size_t)hwloc_bitmap_weight(ranks->own) >= 2 * sharers;
}

/* Looks in the same core, then under each cache and package above it. */
static hwloc_obj_t nearest_other(hwloc_topology_t topology, hwloc_const_cpuset_t cpus,
                                 hwloc_obj_t home)
{
    for (hwloc_obj_t above = home->parent; above != NULL; above = above->parent) {
        hwloc_obj_t pu = NULL;
        while ((pu = hwloc_get_next_obj_inside_cpuset_by_type(topology, above->cpuset, HWLOC_OBJ_PU,
                                                              pu)) != NULL) {
            if (pu != home && hwloc_bitmap_isset(cpus, pu->os_index)) {
                return pu;
            }
        }
    }
    return NULL;
}

int faro_locality_spare_cpu(hwloc_topology_t topology, const faro_host_ranks_t *ranks, int home)
{
    hwloc_const_cpuset_t cpus = ranks->own;
    size_t before;
    const size_t sharers = count_sharers(ranks, &before);
    const int known = hwloc_get_nbobjs_inside_cpuset_by_type(topology, cpus, HWLOC_OBJ_PU);
    if (sharers == 0 || known < 0 || (size_t)known < 2 * sharers) {
        return -1;
    }

    hwloc_obj_t spare = NULL;
    if (sharers == 1) {
        hwloc_obj_t pu = hwloc_get_pu_obj_by_os_index(topology, (unsigned)home);
        if (pu == NULL || !hwloc_bitmap_isset(cpus, pu->os_index)) {
            pu = hwloc_get_obj_inside_cpuset_by_type(topology, cpus, HWLOC_OBJ_PU, 0);
        }
        spare = nearest_other(topology, cpus, pu);
    } else if (faro_locality_node(topology, cpus) != NULL) {
        /* The ranks roam this node, so all of it is as near as can be known. Each takes the last
         * hardware thread of an equal slice. Across nodes, none would stay near. */
        const size_t last = (before + 1) * (size_t)known / sharers - 1;
        spare = hwloc_get_obj_inside_cpuset_by_type(topology, cpus, HWLOC_OBJ_PU, (unsigned)last);
    }
    return spare != NULL ? (int)spare->os_index : -1;
}

/* Higher is nearer: CPUs in common come first, then how deep the smallest common part of the
 * machine lies. A device is as near as its own CPUs allow, so one of unknown place is never
 * preferred. */
static int nearness(hwloc_topology_t topology, hwloc_const_cpuset_t cpus, const device_t *device)
{
    hwloc_obj_t around_rank = hwloc_get_obj_covering_cpuset(topology, cpus);
    hwloc_obj_t around_device = hwloc_get_obj_covering_cpuset(topology, device->near_cpus);
    if (around_rank == NULL || around_device == NULL) {
        return 0;
    }
    const int depth = hwloc_get_common_ancestor_obj(topology, around_rank, around_device)->depth;
    const bool touching = hwloc_bitmap_intersects(cpus, device->near_cpus);
    return depth + (touching ? hwloc_topology_get_depth(topology) : 0);
}

static size_t best_device(hwloc_topology_t topology, hwloc_const_cpuset_t cpus,
                          const device_t *devices, size_t count)
{
    size_t best = 0;
    int best_nearness = nearness(topology, cpus, &devices[0]);
    for (size_t i = 1; i < count; i++) {
        const int near = nearness(topology, cpus, &devices[i]);
        if (devices[i].users < devices[best].users ||
            (devices[i].users == devices[best].users && near > best_nearness)) {
            best = i;
            best_nearness = near;
        }
    }
    return best;
}

faro_status_t faro_locality_pick_device(hwloc_topology_t topology, const faro_host_ranks_t *ranks,
                                        const char *const *bus_ids, size_t count, size_t *picked)
{
    assert(count > 0);
    device_t *devices = calloc(count, sizeof *devices);
    if (devices == NULL) {
        return faro_fail_no_memory("a list of devices");
    }
    for (size_t i = 0; i < count; i++) {
        hwloc_obj_t found = hwloc_get_pcidev_by_busidstring(topology, bus_ids[i]);
        hwloc_obj_t place = found != NULL ? hwloc_get_non_io_ancestor_obj(topology, found)
                                          : hwloc_get_root_obj(topology);
        devices[i].near_cpus = place->cpuset;
    }
    for (size_t rank = 0; rank < ranks->self; rank++) {
        devices[best_device(topology, cpus_of(ranks, rank), devices, count)].users++;
    }
    *picked = best_device(topology, ranks->own, devices, count);
    free(devices);
    return FARO_OK;
}

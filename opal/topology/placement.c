/* Making one rank's choices of place on the real machine, and applying them. */
#include "opal/topology/placement.h"

#include "opal/topology/locality.h"
#include "opal/topology/topology.h"

#include <ctype.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct faro_placement {
    hwloc_cpuset_t cpus;
    char *cpus_text;
    hwloc_cpuset_t progress_cpus;
    bool wants_spare;

    hwloc_topology_t topology; /* NULL until a choice needs it */
    hwloc_obj_t node;          /* NULL leaves the memory to the system */

    faro_host_ranks_t ranks;
    hwloc_cpuset_t *neighbour_cpus;
};

static bool need_topology(faro_placement_t *placement)
{
    return placement->topology != NULL ||
           faro_topology_acquire(FARO_TOPOLOGY_CPUS, &placement->topology) == FARO_OK;
}

/* A policy that the user has set, with numactl for one, outranks ours. */
static bool memory_policy_is_default(hwloc_topology_t topology)
{
    hwloc_nodeset_t nodes = hwloc_bitmap_alloc();
    hwloc_membind_policy_t policy;
    const bool known =
        nodes != NULL && hwloc_get_membind(topology, nodes, &policy,
                                           HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET) == 0;
    hwloc_bitmap_free(nodes);
    return known && (policy == HWLOC_MEMBIND_DEFAULT || policy == HWLOC_MEMBIND_FIRSTTOUCH);
}

static void choose_node(faro_placement_t *placement)
{
    if (faro_topology_may_have_near_node(placement->cpus) && need_topology(placement) &&
        memory_policy_is_default(placement->topology)) {
        placement->node = faro_locality_node(placement->topology, placement->cpus);
    }
}

/* Reads one number of a list, and returns what follows, or NULL. */
static const char *scan_cpu(const char *text, unsigned long *cpu)
{
    char *end;
    *cpu = strtoul(text, &end, 10);
    return isdigit((unsigned char)*text) ? end : NULL;
}

/* Adds a list such as "2,8-11" to `cpus`. FARO_ERR_INVALID sets no message. hwloc's own parser
 * forgives too much, and would make the set as large as the largest number. */
static faro_status_t add_listed_cpus(const char *text, hwloc_cpuset_t cpus)
{
    for (;; text++) {
        unsigned long first;
        text = scan_cpu(text, &first);
        unsigned long last = first;
        if (text != NULL && *text == '-') {
            text = scan_cpu(text + 1, &last);
        }
        if (text == NULL || last < first || (*text != ',' && *text != '\0')) {
            return FARO_ERR_INVALID;
        }
        last = last < FARO_MAX_CPUS ? last : FARO_MAX_CPUS - 1;
        if (first <= last && hwloc_bitmap_set_range(cpus, (unsigned)first, (int)last) != 0) {
            return faro_fail_no_memory("a CPU set");
        }
        if (*text == '\0') {
            return FARO_OK;
        }
    }
}

static faro_status_t keep_listed_cpus(faro_placement_t *placement, const char *list)
{
    hwloc_cpuset_t kept = placement->progress_cpus;
    hwloc_bitmap_zero(kept);
    const faro_status_t status = add_listed_cpus(list, kept);
    if (status == FARO_ERR_INVALID) {
        return faro_fail(status,
                         "progress_thread_cpus is \"%s\"; it must be auto, rank, or a list of CPUs "
                         "such as 2,8-11",
                         list);
    }
    if (status != FARO_OK || hwloc_bitmap_and(kept, kept, placement->cpus) != 0) {
        return faro_fail_no_memory("a CPU set");
    }
    if (hwloc_bitmap_iszero(kept)) {
        return faro_fail(FARO_ERR_INVALID,
                         "progress_thread_cpus is \"%s\", but this rank may run only on CPUs %s",
                         list, placement->cpus_text);
    }
    return FARO_OK;
}

static faro_status_t read_cpus(faro_placement_t *placement)
{
    placement->cpus = hwloc_bitmap_alloc();
    if (placement->cpus == NULL) {
        return faro_fail_no_memory("a CPU set");
    }
    const faro_status_t status = faro_topology_get_binding(placement->cpus);
    if (status != FARO_OK) {
        return status;
    }
    placement->progress_cpus = hwloc_bitmap_dup(placement->cpus);
    if (placement->progress_cpus == NULL ||
        hwloc_bitmap_list_asprintf(&placement->cpus_text, placement->cpus) < 0) {
        return faro_fail_no_memory("a CPU set");
    }
    placement->ranks = (faro_host_ranks_t){.count = 1, .own = placement->cpus};
    return FARO_OK;
}

faro_status_t faro_placement_create(const char *progress_cpus, faro_placement_t **placement)
{
    faro_placement_t *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("the rank's placement");
    }
    self->wants_spare = strcmp(progress_cpus, "auto") == 0;
    faro_status_t status = read_cpus(self);
    if (status == FARO_OK && !self->wants_spare && strcmp(progress_cpus, "rank") != 0) {
        status = keep_listed_cpus(self, progress_cpus);
    }
    if (status != FARO_OK) {
        faro_placement_destroy(self);
        return status;
    }
    choose_node(self);
    *placement = self;
    return FARO_OK;
}

void faro_placement_destroy(faro_placement_t *placement)
{
    if (placement == NULL) {
        return;
    }
    for (size_t i = 0; placement->neighbour_cpus != NULL && i < placement->ranks.count; i++) {
        hwloc_bitmap_free(placement->neighbour_cpus[i]);
    }
    free(placement->neighbour_cpus);
    if (placement->topology != NULL) {
        faro_topology_release(FARO_TOPOLOGY_CPUS);
    }
    hwloc_bitmap_free(placement->progress_cpus);
    hwloc_bitmap_free(placement->cpus);
    free(placement->cpus_text);
    free(placement);
}

const char *faro_placement_cpus(const faro_placement_t *placement)
{
    return placement->cpus_text;
}

static faro_status_t read_neighbours(faro_placement_t *placement, const char *const *lists)
{
    hwloc_cpuset_t *sets = calloc(placement->ranks.count, sizeof *sets);
    if (sets == NULL) {
        return faro_fail_no_memory("the CPU sets of the host's ranks");
    }
    placement->ranks.cpus = placement->neighbour_cpus = sets;
    for (size_t i = 0; i < placement->ranks.count; i++) {
        sets[i] = hwloc_bitmap_alloc();
        if (sets[i] == NULL) {
            return faro_fail_no_memory("the CPU sets of the host's ranks");
        }
        const faro_status_t status = add_listed_cpus(lists[i], sets[i]);
        if (status != FARO_OK) {
            return status == FARO_ERR_INVALID
                       ? faro_fail(FARO_ERR_CORRUPT, "a rank's CPU set arrived damaged")
                       : status;
        }
    }
    return FARO_OK;
}

faro_status_t faro_placement_set_neighbours(faro_placement_t *placement, size_t count, size_t self,
                                            const char *const *cpus)
{
    placement->ranks.count = count;
    placement->ranks.self = self;
    const faro_status_t status = cpus != NULL ? read_neighbours(placement, cpus) : FARO_OK;
    if (status != FARO_OK || !placement->wants_spare ||
        !faro_locality_may_have_spare(&placement->ranks) || !need_topology(placement)) {
        return status;
    }
    const int spare =
        faro_locality_spare_cpu(placement->topology, &placement->ranks, sched_getcpu());
    if (spare >= 0 && hwloc_bitmap_only(placement->progress_cpus, (unsigned)spare) != 0) {
        return faro_fail_no_memory("a CPU set");
    }
    return FARO_OK;
}

void faro_placement_bind_memory(const faro_placement_t *placement, void *pages, size_t size)
{
    if (placement != NULL && placement->node != NULL) {
        /* Not strict: when the node is full, another is better than a failure. */
        (void)hwloc_set_area_membind(placement->topology, pages, size, placement->node->nodeset,
                                     HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET);
    }
}

void faro_placement_bind_progress_thread(const faro_placement_t *placement, pthread_t thread)
{
    if (placement != NULL) {
        (void)faro_topology_set_binding(thread, placement->progress_cpus);
    }
}

faro_status_t faro_placement_pick_device(const faro_placement_t *placement,
                                         const char *const *bus_ids, size_t count, size_t *picked)
{
    if (count == 0) {
        return faro_fail(FARO_ERR_NOT_FOUND, "there is no device to pick");
    }
    hwloc_topology_t topology;
    if (count == 1 || faro_topology_acquire(FARO_TOPOLOGY_DEVICES, &topology) != FARO_OK) {
        *picked = placement->ranks.self % count;
        return FARO_OK;
    }
    const faro_status_t status =
        faro_locality_pick_device(topology, &placement->ranks, bus_ids, count, picked);
    faro_topology_release(FARO_TOPOLOGY_DEVICES);
    return status;
}

const char *faro_placement_describe(const faro_placement_t *placement, size_t size, char *text)
{
    char node[32] = "any NUMA node";
    if (placement->node != NULL) {
        (void)snprintf(node, sizeof node, "NUMA node %u", placement->node->os_index);
    }
    char progress[256];
    (void)hwloc_bitmap_list_snprintf(progress, sizeof progress, placement->progress_cpus);
    (void)snprintf(text, size, "CPU%s %s, memory on %s, progress thread on CPU%s %s",
                   hwloc_bitmap_weight(placement->cpus) > 1 ? "s" : "", placement->cpus_text, node,
                   hwloc_bitmap_weight(placement->progress_cpus) > 1 ? "s" : "", progress);
    return text;
}

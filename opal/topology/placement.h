/*
 * Where one rank's pools, progress thread and device lie. The rank's CPU set is that of the thread
 * that makes the placement. Placing is for speed only, so where hwloc or the kernel will not do it,
 * things stay where the system puts them.
 */
#ifndef FARO_OPAL_PLACEMENT_H
#define FARO_OPAL_PLACEMENT_H

#include "opal/util/services.h"

#include <pthread.h>

/* `progress_cpus` is the parameter progress_thread_cpus: "auto", "rank", or a list such as "2,8-11"
 * that has a CPU of the rank's set. */
faro_status_t faro_placement_create(const char *progress_cpus, faro_placement_t **placement);
/* NULL is ignored. */
void faro_placement_destroy(faro_placement_t *placement);

/* The rank's CPU set, as a list. */
const char *faro_placement_cpus(const faro_placement_t *placement);

/* Tells of the host's `count` ranks, of which this is number `self`, and chooses the progress
 * thread's CPUs. `cpus` has each rank's faro_placement_cpus, or is NULL if all are the same. Call
 * it once, before any other thread has the placement. */
faro_status_t faro_placement_set_neighbours(faro_placement_t *placement, size_t count, size_t self,
                                            const char *const *cpus);

/* Has untouched pages prefer the rank's NUMA node. Both ignore a NULL placement. */
void faro_placement_bind_memory(const faro_placement_t *placement, void *pages, size_t size);
void faro_placement_bind_progress_thread(const faro_placement_t *placement, pthread_t thread);

/* The index of the rank's device among `count` PCI bus ids: see faro_locality_pick_device. Only
 * this call looks at the machine's devices, and only if there is a choice. */
faro_status_t faro_placement_pick_device(const faro_placement_t *placement,
                                         const char *const *bus_ids, size_t count, size_t *picked);

/* Writes a line such as "CPUs 0-3, memory on NUMA node 0, progress thread on CPU 1", cut to fit
 * `size`, and returns `text`. */
const char *faro_placement_describe(const faro_placement_t *placement, size_t size, char *text);

#endif

/* The machine, and what this process may use of it. */
#include "opal/topology/topology.h"

#include "opal/topology/cgroup.h"
#include "opal/util/util.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* A plain cpu_set_t has room for only 1,024. */
typedef struct cpu_mask {
    cpu_set_t sets[FARO_MAX_CPUS / CPU_SETSIZE];
} cpu_mask_t;

static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    hwloc_topology_t topology;
    unsigned holders;
} shared[FARO_TOPOLOGY_NUM_KINDS];

int faro_topology_usable_cores(void)
{
    cpu_mask_t mask;
    if (sched_getaffinity(0, sizeof mask, mask.sets) != 0) {
        return 1;
    }
    const int count = CPU_COUNT_S(sizeof mask, mask.sets);
    const uint64_t quota = faro_cgroup_read_limits("").cpus;
    return quota < (uint64_t)count ? (int)quota : count;
}

size_t faro_topology_default_memory(void)
{
    const long pages = sysconf(_SC_PHYS_PAGES);
    const size_t physical = pages > 0 ? (size_t)pages * (size_t)getpagesize() : FARO_GIB;
    const uint64_t allowed = faro_cgroup_read_limits("").memory;
    const size_t total = allowed < physical ? (size_t)allowed : physical;
    return total / 2;
}

/* The pages that the process has mapped, or 0 if that cannot be told. */
static size_t mapped_pages(void)
{
    char text[32] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (file == NULL) {
        return 0;
    }
    const bool is_read = fgets(text, sizeof text, file) != NULL;
    (void)fclose(file); /* nothing was written */
    return is_read ? strtoull(text, NULL, 10) : 0;
}

size_t faro_topology_mappable_memory(void)
{
    struct rlimit all = {RLIM_INFINITY, RLIM_INFINITY};
    struct rlimit data = all;
    (void)getrlimit(RLIMIT_AS, &all); /* these fail only for an unknown resource */
    (void)getrlimit(RLIMIT_DATA, &data);
    size_t room = data.rlim_cur;
    if (all.rlim_cur != RLIM_INFINITY) {
        const size_t mapped = mapped_pages() * (size_t)getpagesize();
        room = faro_min(room, all.rlim_cur - faro_min(all.rlim_cur, mapped));
    }
    /* Threads, the transports and the program need the rest. */
    return faro_max(room / 3, 16 * FARO_MIB);
}

faro_status_t faro_topology_get_binding(hwloc_cpuset_t cpus)
{
    cpu_mask_t mask;
    if (sched_getaffinity(0, sizeof mask, mask.sets) != 0) {
        return faro_fail_errno(errno, "cannot read this thread's CPU set");
    }
    hwloc_bitmap_zero(cpus);
    int left = CPU_COUNT_S(sizeof mask, mask.sets);
    for (unsigned cpu = 0; left > 0; cpu++) {
        if (CPU_ISSET_S(cpu, sizeof mask, mask.sets)) {
            left--;
            if (hwloc_bitmap_set(cpus, cpu) != 0) {
                return faro_fail_no_memory("a CPU set");
            }
        }
    }
    return FARO_OK;
}

faro_status_t faro_topology_set_binding(pthread_t thread, hwloc_const_cpuset_t cpus)
{
    cpu_mask_t mask = {0};
    for (int cpu = hwloc_bitmap_first(cpus); cpu >= 0 && cpu < FARO_MAX_CPUS;
         cpu = hwloc_bitmap_next(cpus, cpu)) {
        CPU_SET_S((size_t)cpu, sizeof mask, mask.sets);
    }
    const int error = pthread_setaffinity_np(thread, sizeof mask, mask.sets);
    return error == 0 ? FARO_OK : faro_fail_errno(error, "cannot set a thread's CPU set");
}

bool faro_topology_may_have_near_node(hwloc_const_cpuset_t cpus)
{
    FILE *file = fopen("/sys/devices/system/node/online", "re");
    if (file == NULL) {
        return false;
    }
    char nodes[16];
    const bool several = fgets(nodes, sizeof nodes, file) != NULL && strpbrk(nodes, ",-") != NULL;
    (void)fclose(file);
    return several && hwloc_bitmap_weight(cpus) < sysconf(_SC_NPROCESSORS_ONLN);
}

static faro_status_t load(faro_topology_kind_t kind, hwloc_topology_t *loaded)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0) {
        return faro_fail_errno(errno, "cannot start hwloc");
    }
#if HWLOC_API_VERSION >= 0x00020100
    /* The first would run this thread on every CPU in turn, and the others read PCI names or talk
     * to drivers and displays. The kernel's tables say all that we need. Any of them may be absent.
     */
    static const char *const unwanted[] = {"x86",  "pci",  "gl",   "opencl",
                                           "cuda", "nvml", "rsmi", "levelzero"};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(unwanted); i++) {
        (void)hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                            unwanted[i]);
    }
#endif
    if ((kind == FARO_TOPOLOGY_DEVICES &&
         hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE,
                                        HWLOC_TYPE_FILTER_KEEP_ALL) != 0) ||
        hwloc_topology_load(topology) != 0) {
        const int error = errno;
        hwloc_topology_destroy(topology);
        return faro_fail_errno(error, "hwloc cannot read this machine's topology");
    }
    *loaded = topology;
    return FARO_OK;
}

faro_status_t faro_topology_acquire(faro_topology_kind_t kind, hwloc_topology_t *topology)
{
    pthread_mutex_lock(&shared_lock);
    const faro_status_t status =
        shared[kind].holders > 0 ? FARO_OK : load(kind, &shared[kind].topology);
    if (status == FARO_OK) {
        shared[kind].holders++;
        *topology = shared[kind].topology;
    }
    pthread_mutex_unlock(&shared_lock);
    return status;
}

void faro_topology_release(faro_topology_kind_t kind)
{
    pthread_mutex_lock(&shared_lock);
    if (--shared[kind].holders == 0) {
        hwloc_topology_destroy(shared[kind].topology);
    }
    pthread_mutex_unlock(&shared_lock);
}

/* Placement on the machine that runs the tests. */
#include "opal/topology/placement.h"
#include "opal/topology/topology.h"
#include "tests/support/harness.h"

#include <dirent.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct confinement {
    cpu_set_t before;
    cpu_set_t now;
    size_t last; /* the highest CPU in `now` */
} confinement_t;

/* Keeps this thread to its first `count` CPUs, if it has as many. */
static bool confine(int count, confinement_t *confinement)
{
    *confinement = (confinement_t){0};
    ASSERT(sched_getaffinity(0, sizeof(cpu_set_t), &confinement->before) == 0);
    for (size_t cpu = 0; cpu < CPU_SETSIZE && count > 0; cpu++) {
        if (CPU_ISSET(cpu, &confinement->before)) {
            CPU_SET(cpu, &confinement->now);
            confinement->last = cpu;
            count--;
        }
    }
    ASSERT(count > 0 || sched_setaffinity(0, sizeof(cpu_set_t), &confinement->now) == 0);
    return count == 0;
}

static void set_free(const confinement_t *confinement)
{
    ASSERT(sched_setaffinity(0, sizeof(cpu_set_t), &confinement->before) == 0);
}

static bool is_progress_thread(const char *id)
{
    char path[PATH_MAX], name[32] = "";
    (void)snprintf(path, sizeof path, "/proc/self/task/%s/comm", id);
    FILE *file = fopen(path, "r");
    const bool named = file != NULL && fgets(name, sizeof name, file) != NULL;
    ASSERT(file == NULL || fclose(file) == 0);
    return named && strcmp(name, "faro-progress\n") == 0;
}

/* Makes a context here, and starts its progress thread from a thread that is free again. */
static cpu_set_t progress_cpus(const confinement_t *confinement, const char *parameter)
{
    const faro_options_t options =
        test_options(SETTING_LIST({"comm", "self"}, {"progress_thread_cpus", parameter}));
    faro_context_t *ctx;
    faro_shuffler_t *shuffler;
    ASSERT_OK(faro_init(&options, &ctx));
    set_free(confinement);
    ASSERT_OK(faro_shuffler_create(ctx, 0, 1, NULL, &shuffler));

    cpu_set_t cpus = {0};
    DIR *threads = opendir("/proc/self/task");
    ASSERT(threads != NULL);
    for (const struct dirent *each; (each = readdir(threads)) != NULL;) {
        if (is_progress_thread(each->d_name)) {
            const pid_t id = (pid_t)strtol(each->d_name, NULL, 10);
            ASSERT(sched_getaffinity(id, sizeof cpus, &cpus) == 0);
        }
    }
    ASSERT(closedir(threads) == 0);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ASSERT_OK(faro_finalize(ctx));
    return cpus;
}

SERIAL_TEST(the_progress_thread_stays_in_a_set_of_one_cpu)
{
    confinement_t one;
    ASSERT(confine(1, &one));
    ck_assert_int_eq(faro_topology_usable_cores(), 1);
    const cpu_set_t cpus = progress_cpus(&one, "auto");
    ASSERT(CPU_EQUAL(&cpus, &one.now));
}

SERIAL_TEST(the_progress_thread_takes_one_of_two_cpus_unless_told_otherwise)
{
    confinement_t two;
    if (!confine(2, &two)) {
        SKIP("this process has one CPU");
    }
    cpu_set_t cpus = progress_cpus(&two, "auto");
    ck_assert_int_eq(CPU_COUNT(&cpus), 1);
    CPU_AND(&cpus, &cpus, &two.now);
    ck_assert_int_eq(CPU_COUNT(&cpus), 1);

    ASSERT(confine(2, &two));
    cpus = progress_cpus(&two, "rank");
    ASSERT(CPU_EQUAL(&cpus, &two.now));

    char list[64];
    (void)snprintf(list, sizeof list, "99999,%zu-9000", two.last);
    ASSERT(confine(2, &two));
    cpus = progress_cpus(&two, list);
    ASSERT(CPU_COUNT(&cpus) == 1 && CPU_ISSET(two.last, &cpus));
}

SERIAL_TEST(a_bad_list_of_cpus_is_refused_by_name)
{
    static const char *const bad[] = {"", "near", "0,", "0-", "-1", "3-1", "0 1", "0x1", "0,,1"};
    faro_placement_t *placement;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        ASSERT_FAILS(FARO_ERR_INVALID, faro_placement_create(bad[i], &placement),
                     "progress_thread_cpus", "auto, rank, or a list");
    }
    ASSERT_FAILS(FARO_ERR_INVALID, faro_placement_create("99999", &placement),
                 "progress_thread_cpus", "may run only on CPUs");
}

SERIAL_TEST(the_description_names_the_cpus_of_the_rank_and_its_progress_thread)
{
    confinement_t one;
    faro_placement_t *placement;
    ASSERT(confine(1, &one));
    ASSERT_OK(faro_placement_create("auto", &placement));
    set_free(&one);
    char rank[32], thread[64], text[128];
    (void)snprintf(rank, sizeof rank, "CPU %zu, memory on", one.last);
    (void)snprintf(thread, sizeof thread, "progress thread on CPU %zu", one.last);
    ASSERT_CONTAINS(faro_placement_describe(placement, sizeof text, text), rank, thread);
    faro_placement_destroy(placement);
}

SERIAL_TEST(the_ranks_of_a_host_take_turns_at_devices_that_it_cannot_place)
{
    static const char *const bus_ids[] = {"ffff:f0:00.0", "ffff:f1:00.0"};
    for (size_t rank = 0; rank < 3; rank++) {
        faro_placement_t *placement;
        size_t picked = SIZE_MAX;
        ASSERT_OK(faro_placement_create("rank", &placement));
        ASSERT_OK(faro_placement_set_neighbours(placement, 3, rank, NULL));
        ASSERT_OK(faro_placement_pick_device(placement, bus_ids, 2, &picked));
        ck_assert_uint_eq(picked, rank % 2);
        ASSERT_STATUS(FARO_ERR_NOT_FOUND, faro_placement_pick_device(placement, NULL, 0, &picked));
        faro_placement_destroy(placement);
    }
}

SERIAL_TEST(holders_of_a_topology_share_it)
{
    hwloc_topology_t first, second;
    ASSERT_OK(faro_topology_acquire(FARO_TOPOLOGY_CPUS, &first));
    ASSERT_OK(faro_topology_acquire(FARO_TOPOLOGY_CPUS, &second));
    ASSERT(first == second);
    faro_topology_release(FARO_TOPOLOGY_CPUS);
    ASSERT(hwloc_get_nbobjs_by_type(second, HWLOC_OBJ_PU) >= faro_topology_usable_cores());
    ASSERT(hwloc_get_next_pcidev(second, NULL) == NULL);
    faro_topology_release(FARO_TOPOLOGY_CPUS);
}

RANK_TEST(the_default_memory_limit_is_shared_among_the_hosts_ranks)
{
    const size_t alone = faro_topology_default_memory();
    ck_assert_uint_eq(faro_memory_limit(faro_buffer_manager(ctx), FARO_MEMORY_HOST),
                      alone / (size_t)faro_size(ctx));
}

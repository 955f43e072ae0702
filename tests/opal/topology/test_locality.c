/* The choices of NUMA node, spare hardware thread and device, on synthetic machines. */
#include "opal/topology/locality.h"
#include "opal/util/util.h"
#include "tests/support/harness.h"

#include <stdio.h>
#include <stdlib.h>

/* CPUs 0-7 and 8-15, in which neighbours share a core. */
#define TWO_SOCKETS "pack:2 [numa] core:4 pu:2"
/* The same as Linux numbers it: the cores' first threads are 0-7, and their second 8-15. */
#define TWO_SOCKETS_INTERLEAVED                                                                    \
    "pack:2 [numa] core:4 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { MAX_RANKS = 8 };

typedef struct host {
    hwloc_topology_t topology;
    hwloc_cpuset_t cpus[MAX_RANKS];
    size_t count;
} host_t;

static hwloc_topology_t synthetic(const char *description)
{
    hwloc_topology_t topology;
    ASSERT(hwloc_topology_init(&topology) == 0);
    ASSERT(hwloc_topology_set_synthetic(topology, description) == 0);
    ASSERT(hwloc_topology_load(topology) == 0);
    return topology;
}

/* A synthetic description has no devices, so they are written into its XML. Each socket gets
 * `each` of them: socket s has the bus ids 0000:<s + 1><i>:00.0. */
static hwloc_topology_t with_devices(const char *description, int each)
{
    hwloc_topology_t topology = synthetic(description);
    char *plain, *xml;
    int plain_size;
    size_t size;
    ASSERT(hwloc_topology_export_xmlbuffer(topology, &plain, &plain_size, 0) == 0);
    FILE *stream = open_memstream(&xml, &size);
    ASSERT(stream != NULL);
    int socket = 0;
    char *rest = plain;
    for (const char *line; (line = strsep(&rest, "\n")) != NULL;) {
        fprintf(stream, "%s\n", line);
        if (strstr(line, "<object type=\"Package\"") != NULL) {
            socket++;
            for (int i = 0; i < each; i++) {
                fprintf(stream,
                        "<object type=\"PCIDev\" gp_index=\"9%d%d\" pci_busid=\"0000:%d%d:00.0\" "
                        "pci_type=\"0302 [10de:20b0] [0000:0000] a1\" pci_link_speed=\"0\"/>\n",
                        socket, i, socket, i);
            }
        }
    }
    ASSERT(fclose(stream) == 0);
    hwloc_free_xmlbuffer(topology, plain);
    hwloc_topology_destroy(topology);

    ASSERT(hwloc_topology_init(&topology) == 0);
    ASSERT(hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL) == 0);
    ASSERT(hwloc_topology_set_xmlbuffer(topology, xml, (int)size + 1) == 0);
    ASSERT(hwloc_topology_load(topology) == 0);
    free(xml);
    return topology;
}

static host_t host_open(hwloc_topology_t topology, const char *const *lists)
{
    host_t host = {.topology = topology};
    for (; lists[host.count] != NULL; host.count++) {
        hwloc_cpuset_t cpus = host.cpus[host.count] = hwloc_bitmap_alloc();
        ASSERT(cpus != NULL && hwloc_bitmap_list_sscanf(cpus, lists[host.count]) == 0);
    }
    return host;
}

static faro_host_ranks_t seen_by(const host_t *host, size_t rank)
{
    return (faro_host_ranks_t){
        .count = host->count, .self = rank, .own = host->cpus[rank], .cpus = host->cpus};
}

static void host_close(host_t *host)
{
    for (size_t i = 0; i < host->count; i++) {
        hwloc_bitmap_free(host->cpus[i]);
    }
    hwloc_topology_destroy(host->topology);
}

static int node_of(const char *machine, const char *cpus)
{
    host_t host = host_open(synthetic(machine), LIST(cpus));
    hwloc_obj_t node = faro_locality_node(host.topology, host.cpus[0]);
    const int index = node != NULL ? (int)node->os_index : -1;
    host_close(&host);
    return index;
}

/* The ranks' choices with spaces between, valid until the next call. */
static const char *choices(hwloc_topology_t topology, const char *const *lists,
                           int (*choose)(hwloc_topology_t, const faro_host_ranks_t *, const void *),
                           const void *arg)
{
    static char text[MAX_RANKS * 16];
    host_t host = host_open(topology, lists);
    int length = 0;
    for (size_t rank = 0; rank < host.count; rank++) {
        const faro_host_ranks_t ranks = seen_by(&host, rank);
        length += sprintf(text + length, " %d", choose(topology, &ranks, arg));
    }
    host_close(&host);
    return text + 1;
}

static int choose_spare(hwloc_topology_t topology, const faro_host_ranks_t *ranks, const void *home)
{
    const int spare = faro_locality_spare_cpu(topology, ranks, *(const int *)home);
    ASSERT(spare < 0 || faro_locality_may_have_spare(ranks));
    return spare;
}

static int choose_device(hwloc_topology_t topology, const faro_host_ranks_t *ranks, const void *arg)
{
    const char *const *bus_ids = arg;
    size_t count = 0, picked = 0;
    while (bus_ids[count] != NULL) {
        count++;
    }
    ASSERT_OK(faro_locality_pick_device(topology, ranks, bus_ids, count, &picked));
    return (int)picked;
}

static void assert_spares(const char *machine, const char *const *lists, int home,
                          const char *expected)
{
    const char *chosen = choices(synthetic(machine), lists, choose_spare, &home);
    ck_assert_str_eq(chosen, expected);
}

static void assert_devices(const char *machine, const char *const *bus_ids,
                           const char *const *lists, const char *expected)
{
    const char *chosen = choices(with_devices(machine, 2), lists, choose_device, bus_ids);
    ck_assert_str_eq(chosen, expected);
}

SERIAL_TEST(a_rank_within_one_node_gets_that_node)
{
    ck_assert_int_eq(node_of(TWO_SOCKETS, "3"), 0);
    ck_assert_int_eq(node_of(TWO_SOCKETS, "8-15"), 1);
    ck_assert_int_eq(node_of(TWO_SOCKETS_INTERLEAVED, "3,11"), 0);
    ck_assert_int_eq(node_of("pack:2 l3:2 [numa] core:2 pu:1", "6-7"), 3);
}

SERIAL_TEST(a_rank_across_nodes_gets_none)
{
    ck_assert_int_eq(node_of(TWO_SOCKETS, "7-8"), -1);
    ck_assert_int_eq(node_of("pack:2 l3:2 [numa] core:2 pu:1", "0-3"), -1);
    ck_assert_int_eq(node_of("[numa] pack:2 [numa] core:2 pu:1", "0-3"), -1);
    ck_assert_int_eq(node_of(TWO_SOCKETS, "99"), -1);
}

SERIAL_TEST(of_two_kinds_of_memory_in_a_socket_the_first_is_taken)
{
    ck_assert_int_eq(node_of("pack:2 [numa] [numa] core:2 pu:1", "2"), 2);
}

SERIAL_TEST(the_progress_thread_takes_the_other_thread_of_the_ranks_core)
{
    assert_spares(TWO_SOCKETS, LIST("4-5"), 4, "5");
    assert_spares(TWO_SOCKETS, LIST("0-15"), 11, "10");
    assert_spares(TWO_SOCKETS_INTERLEAVED, LIST("0-15"), 5, "13");
}

SERIAL_TEST(with_no_such_thread_it_takes_the_nearest_core_of_the_set)
{
    assert_spares("pack:2 [numa] l3:2 core:2 pu:1", LIST("0-7"), 6, "7");
    assert_spares("pack:2 [numa] l3:2 core:2 pu:1", LIST("0,5-6"), 6, "5");
    assert_spares(TWO_SOCKETS, LIST("2,12"), 12, "2");
}

SERIAL_TEST(the_spare_thread_never_lies_outside_the_set)
{
    assert_spares(TWO_SOCKETS, LIST("4", "6"), 4, "-1 -1");
    assert_spares(TWO_SOCKETS, LIST("0-1", "8-9"), 14, "1 9");
    assert_spares(TWO_SOCKETS, LIST("2-3"), -1, "3");
    assert_spares(TWO_SOCKETS, LIST("15-16"), 15, "-1");
}

SERIAL_TEST(ranks_that_share_a_socket_get_different_spare_threads)
{
    assert_spares(TWO_SOCKETS, LIST("0-7", "8-15", "0-7", "8-15"), 0, "3 11 7 15");
    assert_spares(TWO_SOCKETS, LIST("0-7", "0-7", "0-7", "0-7"), 0, "1 3 5 7");
}

SERIAL_TEST(nothing_is_spare_in_a_set_that_is_crowded_or_partly_shared)
{
    assert_spares(TWO_SOCKETS, LIST("0-2", "0-2"), 0, "-1 -1");
    assert_spares(TWO_SOCKETS, LIST("0-5", "4-7", "8-9"), 8, "-1 -1 9");
}

SERIAL_TEST(ranks_that_roam_several_nodes_leave_their_progress_threads_free_to_follow)
{
    assert_spares(TWO_SOCKETS, LIST("0-15", "0-15"), 0, "-1 -1");
}

#define FOUR_DEVICES LIST("0000:10:00.0", "0000:11:00.0", "0000:20:00.0", "0000:21:00.0")

SERIAL_TEST(ranks_share_out_the_devices_of_their_own_socket)
{
    assert_devices(TWO_SOCKETS, FOUR_DEVICES, LIST("0", "2", "8", "10"), "0 1 2 3");
    assert_devices(TWO_SOCKETS, FOUR_DEVICES, LIST("0-7", "8-15", "0-7", "8-15"), "0 2 1 3");
}

SERIAL_TEST(no_two_ranks_share_a_device_while_another_lies_idle)
{
    assert_devices(TWO_SOCKETS, LIST("0000:10:00.0", "0000:20:00.0"), LIST("0-1", "2-3"), "0 1");
    assert_devices(TWO_SOCKETS, FOUR_DEVICES, LIST("8", "9", "10", "11", "12"), "2 3 0 1 2");
}

SERIAL_TEST(unbound_ranks_share_out_all_devices)
{
    assert_devices(TWO_SOCKETS, FOUR_DEVICES, LIST("0-15", "0-15", "0-15", "0-15", "0-15"),
                   "0 1 2 3 0");
}

SERIAL_TEST(devices_are_known_by_bus_id_and_not_by_order)
{
    assert_devices(TWO_SOCKETS, LIST("0000:21:00.0", "10:00.0"), LIST("0", "8"), "1 0");
}

SERIAL_TEST(a_socket_without_devices_takes_those_of_the_nearest)
{
    assert_devices("group:2 pack:2 [numa] core:2 pu:1", LIST("0000:10:00.0", "0000:40:00.0"),
                   LIST("4", "2"), "1 0");
}

SERIAL_TEST(devices_of_unknown_place_are_still_shared_out)
{
    assert_devices(TWO_SOCKETS, LIST("0000:77:00.0", "nonsense"), LIST("0", "1", "8"), "0 1 0");
    assert_devices(TWO_SOCKETS, LIST("0000:77:00.0", "0000:10:00.0"), LIST("0", "8"), "1 0");
}

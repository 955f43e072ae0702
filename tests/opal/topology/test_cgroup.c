/* Reading cgroup limits, from made-up /proc and /sys trees. */
#include "opal/topology/cgroup.h"
#include "opal/util/util.h"
#include "tests/support/harness.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#define UNIFIED_MOUNT "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"

static void put(const char *name, const char *text)
{
    char path[PATH_MAX];
    ASSERT(snprintf(path, sizeof path, "%s/%s", test_directory(), name) < (int)sizeof path);
    for (char *slash = path + strlen(test_directory()); (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        ASSERT(mkdir(path, 0700) == 0 || errno == EEXIST);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    ASSERT(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void assert_limits(uint64_t memory, uint64_t cpus)
{
    const faro_cgroup_limits_t limits = faro_cgroup_read_limits(test_directory());
    ck_assert_uint_eq(limits.memory, memory);
    ck_assert_uint_eq(limits.cpus, cpus);
}

SERIAL_TEST(a_system_without_cgroups_has_no_limits)
{
    assert_limits(FARO_CGROUP_NO_LIMIT, FARO_CGROUP_NO_LIMIT);
}

SERIAL_TEST(the_tightest_of_nested_version_2_groups_counts)
{
    put("proc/self/cgroup", "0::/jobs/job:7/step\n");
    put("proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" UNIFIED_MOUNT);
    put("sys/fs/cgroup/jobs/job:7/step/memory.max", "max\n");
    put("sys/fs/cgroup/jobs/job:7/step/cpu.max", "max 100000\n");
    assert_limits(FARO_CGROUP_NO_LIMIT, FARO_CGROUP_NO_LIMIT);

    put("sys/fs/cgroup/jobs/job:7/memory.max", "8589934592\n");
    put("sys/fs/cgroup/jobs/job:7/cpu.max", "250000 100000\n");
    put("sys/fs/cgroup/jobs/memory.max", "4294967296\n");
    put("sys/fs/cgroup/jobs/cpu.max", "400000 50000\n");
    put("sys/fs/cgroup/other/memory.max", "4096\n");
    put("sys/fs/memory.max", "4096\n");
    assert_limits(4 * FARO_GIB, 3);

    put("sys/fs/cgroup/jobs/job:7/step/memory.high", "1073741824\n");
    assert_limits(FARO_GIB, 3);
}

SERIAL_TEST(a_container_finds_its_limits_at_the_mount_point)
{
    put("proc/self/cgroup", "0::/\n");
    put("proc/self/mountinfo", UNIFIED_MOUNT);
    put("sys/fs/cgroup/memory.max", "536870912\n");
    put("sys/fs/cgroup/cpu.max", "10000 100000\n");
    assert_limits(512 * FARO_MIB, 1);

    put("proc/self/cgroup", "0::/../elsewhere\n");
    assert_limits(FARO_CGROUP_NO_LIMIT, FARO_CGROUP_NO_LIMIT);
}

SERIAL_TEST(version_1_controllers_are_found_by_their_whole_names)
{
    put("proc/self/cgroup", "5:cpuset:/x\n4:memory:/a/b\n2:cpu,cpuacct:/c\n0::/\n");
    put("proc/self/mountinfo", "31 25 0:27 / /cg/set rw - cgroup cgroup rw,cpuset\n"
                               "32 25 0:28 / /cg/my\\040memory rw - cgroup cgroup rw,memory\n"
                               "33 25 0:29 / /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
    put("cg/my memory/a/b/memory.limit_in_bytes", "9223372036854771712\n");
    put("cg/my memory/a/memory.limit_in_bytes", "2147483648\n");
    put("cg/cpu/c/cpu.cfs_quota_us", "200000\n");
    put("cg/cpu/c/cpu.cfs_period_us", "100000\n");
    put("cg/cpu/cpu.cfs_quota_us", "-1\n");
    put("cg/cpu/cpu.cfs_period_us", "100000\n");
    put("cg/set/c/cpu.cfs_quota_us", "100000\n");
    put("cg/set/c/cpu.cfs_period_us", "100000\n");
    assert_limits(2 * FARO_GIB, 2);
}

SERIAL_TEST(a_mounted_branch_tells_of_limits_above_it)
{
    put("proc/self/cgroup", "4:memory:/docker/abc/inner\n");
    put("proc/self/mountinfo", "32 25 0:28 /docker/ab /wrong rw - cgroup cgroup rw,memory\n"
                               "33 25 0:28 /docker/abc /cg rw - cgroup cgroup rw,memory\n");
    put("wrong/memory.limit_in_bytes", "4096\n");
    put("cg/inner/memory.limit_in_bytes", "3221225472\n");
    assert_limits(3 * FARO_GIB, FARO_CGROUP_NO_LIMIT);

    put("cg/memory.stat", "cache 4096\nhierarchical_memory_limit 1073741824\nrss 0\n");
    assert_limits(FARO_GIB, FARO_CGROUP_NO_LIMIT);
}

SERIAL_TEST(files_that_make_no_sense_set_no_limit)
{
    put("proc/self/cgroup", "\nnonsense\n4:memory\n1:cpu:/\n0::/\n");
    put("proc/self/mountinfo", "\n - \n1 - cgroup2\n1 2 3 / /x - cgroup\n" UNIFIED_MOUNT);
    put("sys/fs/cgroup/memory.max", "");
    put("sys/fs/cgroup/cpu.max", "100000 0\n");
    assert_limits(FARO_CGROUP_NO_LIMIT, FARO_CGROUP_NO_LIMIT);
}

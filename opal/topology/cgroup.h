/* The limits that Linux control groups, of either version, put on this process. */
#ifndef FARO_OPAL_CGROUP_H
#define FARO_OPAL_CGROUP_H

#include <stdint.h>

#define FARO_CGROUP_NO_LIMIT UINT64_MAX

/* The tightest limits of the process's own groups and of all those above them. */
typedef struct faro_cgroup_limits {
    uint64_t memory; /* bytes */
    uint64_t cpus;   /* the quota of processor time, in whole processors, rounded up */
} faro_cgroup_limits_t;

/* `root` goes before every path, and is "" but in tests. What cannot be read is no limit. */
faro_cgroup_limits_t faro_cgroup_read_limits(const char *root);

#endif

/*
 * Finding this process's control groups, and reading their limits.
 *
 * /proc/self/cgroup names the group in each hierarchy, and /proc/self/mountinfo says where that
 * hierarchy, or in a container just a branch of it, is mounted. A limit binds everything below it,
 * so each folder from the group up to the mount point is read.
 */
#include "opal/topology/cgroup.h"

#include <ctype.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct hierarchy {
    const char *type;       /* of the file system */
    const char *controller; /* "" in version 2, which has one hierarchy for all */
    void (*read_group)(const char *folder, faro_cgroup_limits_t *limits);
} hierarchy_t;

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    const int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length > 0 && (size_t)length < sizeof path ? fopen(path, "re") : NULL;
}

/* The number after `skip` words, on the line that begins with `key`. "max" and -1 are no limit. */
static uint64_t read_number(const char *folder, const char *name, const char *key, int skip)
{
    uint64_t number = FARO_CGROUP_NO_LIMIT;
    FILE *file = open_in(folder, name);
    if (file == NULL) {
        return number;
    }
    char line[128];
    while (fgets(line, sizeof line, file) != NULL) {
        if (strncmp(line, key, strlen(key)) == 0) {
            const char *word = line;
            for (; skip > 0; skip--) {
                word += strcspn(word, " ");
                word += strspn(word, " ");
            }
            number = isdigit((unsigned char)*word) ? strtoull(word, NULL, 10) : number;
            break;
        }
    }
    (void)fclose(file);
    return number;
}

static void tighten(uint64_t *limit, uint64_t value)
{
    *limit = value < *limit ? value : *limit;
}

static void tighten_cpus(faro_cgroup_limits_t *limits, uint64_t quota, uint64_t period)
{
    if (quota != FARO_CGROUP_NO_LIMIT && period != FARO_CGROUP_NO_LIMIT && quota > 0 &&
        period > 0) {
        tighten(&limits->cpus, (quota - 1) / period + 1);
    }
}

static void read_unified(const char *folder, faro_cgroup_limits_t *limits)
{
    tighten(&limits->memory, read_number(folder, "memory.max", "", 0));
    /* Nothing is killed past this one, but all is slowed to a crawl. */
    tighten(&limits->memory, read_number(folder, "memory.high", "", 0));
    tighten_cpus(limits, read_number(folder, "cpu.max", "", 0),
                 read_number(folder, "cpu.max", "", 1));
}

static void read_v1_memory(const char *folder, faro_cgroup_limits_t *limits)
{
    tighten(&limits->memory, read_number(folder, "memory.limit_in_bytes", "", 0));
    /* This one also tells of the groups above the mount point. */
    tighten(&limits->memory, read_number(folder, "memory.stat", "hierarchical_memory_limit ", 1));
}

static void read_v1_cpu(const char *folder, faro_cgroup_limits_t *limits)
{
    tighten_cpus(limits, read_number(folder, "cpu.cfs_quota_us", "", 0),
                 read_number(folder, "cpu.cfs_period_us", "", 0));
}

static const hierarchy_t hierarchies[] = {
    {"cgroup2", "", read_unified},
    {"cgroup", "memory", read_v1_memory},
    {"cgroup", "cpu", read_v1_cpu},
};

static bool list_has(char *list, const char *item)
{
    for (const char *each; (each = strsep(&list, ",")) != NULL;) {
        if (strcmp(each, item) == 0) {
            return true;
        }
    }
    return false;
}

/* Lines are "id:controllers:group". */
static bool find_group(const char *root, const hierarchy_t *hierarchy, char group[PATH_MAX])
{
    FILE *file = open_in(root, "proc/self/cgroup");
    if (file == NULL) {
        return false;
    }
    bool found = false;
    while (!found && fgets(group, PATH_MAX, file) != NULL) {
        group[strcspn(group, "\n")] = '\0';
        char *rest = group;
        (void)strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        found = rest != NULL && list_has(controllers, hierarchy->controller);
        if (found) {
            memmove(group, rest, strlen(rest) + 1);
        }
    }
    (void)fclose(file);
    return found;
}

/* mountinfo writes a space, and a few other bytes, as a backslash and three octal digits. */
static char *unescape(char *path)
{
    char *to = path;
    for (const char *from = path; *from != '\0'; from++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return path;
}

/* Lines are "id parent device branch point options... - type source options". */
static bool parse_mount(char *line, const hierarchy_t *hierarchy, const char **branch,
                        const char **point)
{
    char *tail = strstr(line, " - ");
    if (tail == NULL) {
        return false;
    }
    *tail = '\0';
    tail += strlen(" - ");
    const char *type = strsep(&tail, " ");
    (void)strsep(&tail, " ");
    if (strcmp(type, hierarchy->type) != 0 ||
        (*hierarchy->controller != '\0' && !list_has(strsep(&tail, "\n"), hierarchy->controller))) {
        return false;
    }
    char *fields[5];
    for (size_t i = 0; i < 5; i++) {
        fields[i] = strsep(&line, " ");
        if (fields[i] == NULL) {
            return false;
        }
    }
    *branch = unescape(fields[3]);
    *point = unescape(fields[4]);
    return true;
}

/* What is left of `group` below `branch`, or NULL if it lies elsewhere. */
static const char *path_below(const char *group, const char *branch)
{
    const size_t length = strcmp(branch, "/") == 0 ? 0 : strlen(branch);
    if (strncmp(group, branch, length) != 0 || (group[length] != '/' && group[length] != '\0')) {
        return NULL;
    }
    const char *below = group + length;
    /* A group outside the process's namespace is shown as a path that climbs out of it. */
    const bool outside = strcmp(below, "/..") == 0 || strncmp(below, "/../", 4) == 0;
    return outside ? NULL : strcmp(below, "/") == 0 ? "" : below;
}

static void read_upwards(const char *root, const char *point, const char *below,
                         const hierarchy_t *hierarchy, faro_cgroup_limits_t *limits)
{
    char folder[PATH_MAX];
    const int length = snprintf(folder, sizeof folder, "%s%s%s", root, point, below);
    if (length <= 0 || (size_t)length >= sizeof folder) {
        return;
    }
    char *const top = folder + (size_t)length - strlen(below);
    for (char *end = folder + length; end != NULL; end = strrchr(top, '/')) {
        *end = '\0';
        hierarchy->read_group(folder, limits);
    }
}

static void read_hierarchy(const char *root, const hierarchy_t *hierarchy,
                           faro_cgroup_limits_t *limits)
{
    char group[PATH_MAX];
    FILE *mounts = find_group(root, hierarchy, group) ? open_in(root, "proc/self/mountinfo") : NULL;
    if (mounts == NULL) {
        return;
    }
    /* The tail of a longer line, such as an overlay's, passes for a line that does not parse. */
    char line[PATH_MAX];
    while (fgets(line, sizeof line, mounts) != NULL) {
        const char *branch, *point;
        const char *below =
            parse_mount(line, hierarchy, &branch, &point) ? path_below(group, branch) : NULL;
        if (below != NULL) {
            read_upwards(root, point, below, hierarchy, limits);
        }
    }
    (void)fclose(mounts);
}

faro_cgroup_limits_t faro_cgroup_read_limits(const char *root)
{
    faro_cgroup_limits_t limits = {.memory = FARO_CGROUP_NO_LIMIT, .cpus = FARO_CGROUP_NO_LIMIT};
    for (size_t i = 0; i < sizeof hierarchies / sizeof *hierarchies; i++) {
        read_hierarchy(root, &hierarchies[i], &limits);
    }
    return limits;
}

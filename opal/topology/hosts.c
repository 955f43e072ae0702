/* Telling hosts apart, and grouping a job's ranks by host. */
#include "opal/topology/hosts.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

typedef struct storage {
    faro_host_map_t map;
    int numbers[]; /* host_of, and then local_ranks */
} storage_t;

/* The name alone will not do: machines that were cloned from one image often have the same. */
faro_status_t faro_host_read_id(char id[FARO_HOST_ID_SIZE])
{
    struct utsname system;
    if (uname(&system) != 0) {
        return faro_fail_errno(errno, "cannot read this host's name");
    }
    char boot_id[40] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file != NULL) {
        (void)!fgets(boot_id, sizeof boot_id, file); /* without /proc, the name has to do */
        (void)fclose(file);
    }
    (void)snprintf(id, FARO_HOST_ID_SIZE, "%s %s", system.nodename, boot_id);
    return FARO_OK;
}

static int by_host_then_rank(const void *left, const void *right, void *arg)
{
    const char *const *ids = *(const char *const **)arg;
    const int a = *(const int *)left;
    const int b = *(const int *)right;
    const int order = strcmp(ids[a], ids[b]);
    return order != 0 ? order : a - b;
}

/* Returns the number of hosts. `sorted` is room for `size` ranks. */
static int number_hosts(const char *const *ids, int size, int *sorted, int *host_of)
{
    for (int rank = 0; rank < size; rank++) {
        sorted[rank] = rank;
    }
    qsort_r(sorted, (size_t)size, sizeof sorted[0], by_host_then_rank, (void *)&ids);
    /* First each rank gets the lowest rank of its host, and then that rank's host number. */
    for (int i = 0; i < size; i++) {
        const bool is_lowest = i == 0 || strcmp(ids[sorted[i]], ids[sorted[i - 1]]) != 0;
        host_of[sorted[i]] = is_lowest ? sorted[i] : host_of[sorted[i - 1]];
    }
    int num_hosts = 0;
    for (int rank = 0; rank < size; rank++) {
        host_of[rank] = host_of[rank] == rank ? num_hosts++ : host_of[host_of[rank]];
    }
    return num_hosts;
}

faro_status_t faro_host_map_create(const char *const *ids, int size, int rank,
                                   faro_host_map_t **map)
{
    storage_t *storage = calloc(1, sizeof *storage + 2 * (size_t)size * sizeof(int));
    if (storage == NULL) {
        return faro_fail_no_memory("the map of ranks to hosts");
    }
    int *host_of = storage->numbers;
    int *local_ranks = host_of + size;
    faro_host_map_t *self = &storage->map;
    self->num_hosts = ids != NULL ? number_hosts(ids, size, local_ranks, host_of) : 1;
    self->host_of = host_of;
    self->local_ranks = local_ranks;
    for (int peer = 0; peer < size; peer++) {
        if (host_of[peer] == host_of[rank]) {
            self->local_rank += peer < rank;
            local_ranks[self->local_size++] = peer;
        }
    }
    *map = self;
    return FARO_OK;
}

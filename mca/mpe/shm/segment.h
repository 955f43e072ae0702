/*
 * A file of shared memory that one process writes and another reads. It has no name: it is reached
 * through the writer's /proc entry, which only its user can open, and goes with its last mapping.
 */
#ifndef FARO_MPE_SHM_SEGMENT_H
#define FARO_MPE_SHM_SEGMENT_H

#include <faro/status.h>

typedef struct shm_segment {
    char *start; /* NULL if there is none */
    size_t size;
    int fd; /* the writer's; -1 in a reader */
} shm_segment_t;

/* Processes with the same identity see each other's /proc, and count as one host. */
typedef struct shm_host {
    char boot_id[40];
    char name[72];
    uint64_t pid_namespace;
    uint64_t ipc_namespace;
} shm_host_t;

/* What a reader needs to attach. */
typedef struct shm_address {
    shm_host_t host;
    int32_t pid;
    int32_t fd;
    uint64_t device;
    uint64_t inode;
    uint64_t size;
} shm_address_t;

/* It takes no memory until it is populated. */
faro_status_t faro_shm_segment_create(size_t size, shm_segment_t *segment, shm_address_t *address);
/* Maps the first `size` bytes, for reading. */
faro_status_t faro_shm_segment_attach(const shm_address_t *address, size_t size,
                                      shm_segment_t *segment);
void faro_shm_segment_close(shm_segment_t *segment);

/* For the writer. Once it has succeeded, touching the range cannot raise a bus error. */
faro_status_t faro_shm_segment_populate(const shm_segment_t *segment, size_t offset, size_t size);
/* The range stops being resident in this process. In the writer its contents are gone, too. */
void faro_shm_segment_evict(const shm_segment_t *segment, size_t offset, size_t size);

#endif

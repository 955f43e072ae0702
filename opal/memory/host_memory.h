/* Where host pools get their memory: huge pages for blocks, the heap for small things. */
#ifndef FARO_OPAL_HOST_MEMORY_H
#define FARO_OPAL_HOST_MEMORY_H

#include "opal/util/services.h"

#include <faro/buffer.h>

#include <pthread.h>
#include <stdatomic.h>

typedef struct faro_host_memory {
    const faro_placement_t *placement; /* or NULL */
    pthread_mutex_t lock;
    /* The part of the newest mapping that has not been given out. */
    char *next;
    char *end;
    atomic_size_t freed_to_heap;
} faro_host_memory_t;

/* Gives the allocator that draws on `memory`. */
faro_allocator_t faro_host_memory_init(faro_host_memory_t *memory);
void faro_host_memory_cleanup(faro_host_memory_t *memory);

#endif

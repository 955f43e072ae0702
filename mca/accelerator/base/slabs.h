/*
 * Carving device blocks from large slabs, since an allocation by the driver takes longer than
 * copying a block does. The host cannot touch a slab, so its holes are listed beside it.
 */
#ifndef FARO_MCA_ACCELERATOR_SLABS_H
#define FARO_MCA_ACCELERATOR_SLABS_H

#include "opal/util/list.h"

#include <faro/buffer.h>

#include <pthread.h>

typedef struct faro_slabs {
    faro_allocator_t driver;

    /* A leaf: the driver is not called under it. */
    pthread_mutex_t lock;
    faro_link_t slabs; /* the oldest first, so that the youngest empty soonest */
    size_t total_size;
    size_t unused_size;
    bool has_refused; /* and nothing was freed since */
} faro_slabs_t;

void faro_slabs_init(faro_slabs_t *slabs, faro_allocator_t driver);

/* The slabs pass `limit` by no more than a sixteenth of it. Where holes stand in the way of that,
 * it gives FARO_END: free something, and ask again. If nothing was freed, it then passes the limit.
 */
faro_status_t faro_slabs_allocate(faro_slabs_t *slabs, size_t limit, size_t size, void **data);
bool faro_slabs_hold(faro_slabs_t *slabs, const void *data);
/* A slab goes back to the driver with its last block. */
void faro_slabs_free(faro_slabs_t *slabs, void *data, size_t size);

#endif

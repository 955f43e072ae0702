/* The buffer manager's state, shared by the files that implement it. */
#ifndef FARO_OPAL_MEMORY_STATE_H
#define FARO_OPAL_MEMORY_STATE_H

#include "opal/memory/host_memory.h"
#include "opal/memory/memory.h"
#include "opal/util/error.h"

#include <pthread.h>

enum {
    FARO_NUM_KINDS = 3,
    /* Eight sizes for each power of two, from 256 bytes to 64 MiB. */
    FARO_NUM_CLASSES = 8 * 18 + 1,
    /* For each class: the buffers that were outgoing, and the others. */
    FARO_NUM_LISTS = 2 * FARO_NUM_CLASSES
};

/* An allocator that a pool draws on, or once did. */
typedef struct faro_pool_source {
    faro_allocator_t allocator;
    struct faro_pool_source *older;
} faro_pool_source_t;

typedef struct faro_pool {
    faro_pool_source_t *source;
    /* Idle buffers, the last released first: it is the likeliest to be in cache. */
    faro_link_t idle[FARO_NUM_LISTS];
} faro_pool_t;

/* used + idle is what is resident. Idle memory gives way; used memory has to be spilled. */
typedef struct faro_budget {
    const char *parameter;
    atomic_size_t limit; /* the device's falls once its size is known */
    atomic_size_t used;
    atomic_size_t peak;
    size_t idle;
    size_t reserved; /* the part of `used` that the program reserved */
    bool spilling;   /* under spill_lock */
} faro_budget_t;

typedef struct faro_trimmer {
    faro_trim_fn trim;
    void *arg;
    struct faro_trimmer *next;
} faro_trimmer_t;

/* One kind's part of its budget. */
typedef struct faro_usage {
    atomic_size_t used;
    atomic_size_t peak;
} faro_usage_t;

struct faro_buffer_manager {
    faro_memory_waiter_t waiter;

    /* One for the context, one for each buffer, idle or not, and one for each hold. */
    atomic_size_t references;
    void (*on_gone)(void *arg);
    void *gone_arg;

    /* A leaf: no callback runs under it. */
    pthread_mutex_t lock;
    faro_budget_t host;
    faro_budget_t device;
    faro_usage_t usage[FARO_NUM_KINDS];
    faro_pool_t pools[FARO_NUM_KINDS];
    bool is_closed;
    faro_host_memory_t host_memory;
    faro_trimmer_t *trimmers; /* fixed once the context is made */
    struct faro_accelerator *supplier;
    faro_status_t (*start_supplier)(struct faro_accelerator *supplier);

    /* Guards the end of a buffer's registration. The engine's lock is only tried under it. */
    pthread_mutex_t registration_lock;

    atomic_size_t transit;
    atomic_uint transit_ends;

    /* Recursive, since spilling device memory takes host memory. */
    pthread_mutex_t spill_lock;
    faro_link_t spill_functions;
    faro_failure_t spill_failure;
};

static inline faro_budget_t *faro_budget_of(faro_buffer_manager_t *manager, faro_memory_kind_t kind)
{
    return kind == FARO_MEMORY_DEVICE ? &manager->device : &manager->host;
}

/* FARO_ERR_INVALID unless there is a manager, and `kind` is one. */
faro_status_t faro_memory_check(const faro_buffer_manager_t *manager, faro_memory_kind_t kind);

/* Makes sure that the pool of `kind` has an allocator. */
faro_status_t faro_memory_need_allocator(faro_buffer_manager_t *manager, faro_memory_kind_t kind);

/* Adds `size` to what is used, unless that would pass `ceiling`. */
bool faro_budget_try_charge(faro_buffer_manager_t *manager, faro_memory_kind_t kind, size_t size,
                            size_t ceiling);
/* Takes back a charge. */
void faro_budget_refund(faro_buffer_manager_t *manager, faro_memory_kind_t kind, size_t size);

/* Adds `size` to what is used, spilling as `need` allows. The caller then trims the pools. */
faro_status_t faro_budget_charge(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                 size_t size, faro_need_t need);

/* These free buffers that are in no list of the manager's, with no lock held. */
void faro_buffer_destroy(faro_buffer_t *buffer);
void faro_buffers_destroy(faro_link_t *buffers);
void faro_pool_evict(faro_buffer_manager_t *manager, faro_memory_kind_t kind, size_t resident,
                     faro_link_t *evicted);

/* Frees idle memory until what is resident is within the limit. */
void faro_pool_trim(faro_buffer_manager_t *manager, faro_memory_kind_t kind);

/* Asks the spill functions for `amount` bytes. It fails only if one of them did, and too little was
 * freed. */
faro_status_t faro_spill_functions_run(faro_buffer_manager_t *manager, faro_memory_kind_t kind,
                                       size_t amount, size_t *freed);
/* Leaves only the library's own, which a reader may need after faro_finalize. */
void faro_spill_functions_drop_the_programs(faro_buffer_manager_t *manager);
void faro_spill_functions_clear(faro_buffer_manager_t *manager);

#endif

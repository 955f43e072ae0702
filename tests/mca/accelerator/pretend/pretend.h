/* accelerator/cuda's own sources, linked with a runtime that pretends to have two GPUs. It copies
 * at once, in host memory, and keeps only CUDA's documented rules on contexts, pools and graph
 * capture. It shows nothing of a real GPU. */
#ifndef FARO_TESTS_PRETEND_H
#define FARO_TESTS_PRETEND_H

#include <faro/status.h>

#include <stdatomic.h>

#define PRETEND_MEMORY ((size_t)1 << 30)

struct CUctx_st {
    int device;
};

typedef struct pretend {
    /* Where the calling thread's current context is kept. */
    struct CUctx_st **(*current)(void);
    /* Whether the calling thread is in the capture mode that it started with. */
    bool (*is_in_global_mode)(void);

    /* Set by the test. */
    _Atomic(void *) capturing; /* the stream that captures a graph, in the global mode */
    atomic_bool pinned_pools_refuse;
    atomic_bool has_no_peer_access;
    atomic_size_t used_by_others;
    void (*on_first_context)(void);

    /* Seen. */
    atomic_bool is_capture_broken;
    atomic_int device_pools;
    atomic_int pinned_pools;
    atomic_size_t pool_growth;   /* what the pools have ever taken from the system */
    atomic_size_t pool_holdings; /* what they have now */
    atomic_int peer_grants;      /* of a device's pool to the other device */
    atomic_int peer_copies;
} pretend_t;

FARO_API extern pretend_t faro_pretend;

#endif

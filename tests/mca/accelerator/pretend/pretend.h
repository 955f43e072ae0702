/* accelerator/cuda's own sources, linked with a runtime that pretends to have two GPUs. It copies
 * at once, in host memory, and keeps only CUDA's rules on contexts. It shows nothing of a real GPU.
 */
#ifndef FARO_TESTS_PRETEND_H
#define FARO_TESTS_PRETEND_H

#include <faro/status.h>

#include <stdatomic.h>

struct CUctx_st {
    int device;
};

typedef struct pretend {
    /* Where the calling thread's current context is kept. */
    struct CUctx_st **(*current)(void);
    atomic_int device_pools;
    atomic_int pinned_pools;
} pretend_t;

FARO_API extern pretend_t faro_pretend;

#endif

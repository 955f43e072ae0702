/* Watches and bends the plugin's calls, through MPI's profiling interface. */
#ifndef FARO_TESTS_MPI_SPY_H
#define FARO_TESTS_MPI_SPY_H

#include <faro/adopt_mpi.h>

#include <stdatomic.h>

typedef struct spy {
    /* Seen. */
    atomic_int highest_data_tag;
    atomic_int largest_data;

    /* Bent, unless zero. */
    atomic_int tag_bound;
    atomic_bool is_cuda_aware;
    atomic_bool fails_data_sends;
} spy_t;

extern spy_t spy;
/* This thread's calls of sched_yield. */
extern _Thread_local int spy_yields;
/* Open MPI keeps its parameter of this name here. */
FARO_API extern bool opal_cuda_support;

void spy_reset(void);

#endif

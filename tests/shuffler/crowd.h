/*
 * Shuffles with many writers, many at once, and too many messages for a model in memory. Each
 * message names its writer and its index, so a reader can check its bytes, its partition and its
 * order, and count them.
 */
#ifndef FARO_TESTS_CROWD_H
#define FARO_TESTS_CROWD_H

#include "tests/shuffler/workload.h"

typedef struct crowd {
    /* Of each shuffler, whose ids count up from its own. Its writers take turns, and its metadata
     * is the crowd's. */
    workload_t workload;
    uint32_t shufflers; /* 0 is 1 */
    /* They share the numbered writers. With none, the calling thread writes. */
    uint32_t threads;
    /* Each writer is instead the own one of a thread that ends before the next begins. */
    bool is_short_lived;
    uint32_t turn;        /* how many messages a writer inserts before the next does; 0 is all */
    uint32_t flush_every; /* 0 is never */
    uint32_t keep_every;  /* likewise; a few are kept at a time */
    /* Slots are reserved too large, and stay open while the next message is written. */
    bool is_untidy;
    /* Its messages are taken between the turns, if the calling thread writes, and then to the end.
     */
    bool is_streaming;
    /* It is read from its last partition to its first. */
    bool is_backwards;
} crowd_t;

/* Creates, writes, reads and destroys. It gives the library's first failure; wrong data fails the
 * test. */
faro_status_t crowd_run(faro_context_t *ctx, const crowd_t *crowd);

/* An owner function that broadcasts every third partition. */
int crowd_owner_mixed(uint32_t partition, uint32_t num_partitions, int num_ranks, void *arg);

#endif

/*
 * A shuffle whose every message follows from where it was inserted, so that each rank can work out
 * serially what its partitions must hold, byte for byte and in order.
 */
#ifndef FARO_TESTS_WORKLOAD_H
#define FARO_TESTS_WORKLOAD_H

#include "opal/util/util.h"
#include "tests/support/harness.h"

typedef struct workload workload_t;

/* One message: the `index`th of a writer of rank `source`. */
typedef struct plan {
    int source;
    uint32_t writer;
    uint32_t index;
    uint32_t partition;
    size_t metadata_size;
    size_t payload_size;
    /* What its bytes, and any random choice about it, are made from. */
    uint64_t key;
} plan_t;

/* Changes a message's partition or sizes. Returns false to leave it out. */
typedef bool (*shape_fn)(const workload_t *workload, plan_t *plan);

struct workload {
    uint32_t id;
    uint32_t partitions;
    /* Numbered writers, each on a thread of its own. With none, the calling thread inserts. */
    uint32_t writers;
    /* For each writer of each rank. Partitions and sizes are random, up to these. */
    uint32_t messages;
    size_t max_metadata;
    size_t max_payload;
    shape_fn shape;
    faro_owner_fn owner;
    /* Tells apart workloads that are otherwise the same. */
    uint64_t salt;
};

/* A few hundred small messages for each rank. */
workload_t workload_small(uint32_t id);

/* Shapes: sizes are the largest allowed; the same, all for partition 0. */
bool workload_full_size(const workload_t *workload, plan_t *plan);
bool workload_all_to_first(const workload_t *workload, plan_t *plan);

bool workload_plan(const workload_t *workload, int source, uint32_t writer, uint32_t index,
                   plan_t *plan);
void workload_fill(const plan_t *plan, void *metadata, void *payload);
void workload_expect(const plan_t *plan, const faro_message_t *message);

/* The steps of a shuffle. They give the library's first failure; wrong data fails the test. */

faro_status_t workload_try_create(faro_context_t *ctx, const workload_t *workload,
                                  faro_shuffler_t **shuffler);
/* One writer's messages, by copy and in place by turns. */
faro_status_t workload_write(faro_context_t *ctx, const workload_t *workload, uint32_t number,
                             faro_shuffler_t *shuffler, faro_writer_t *writer);
faro_status_t workload_insert(faro_context_t *ctx, const workload_t *workload,
                              faro_shuffler_t *shuffler);
/* insert_finished, then wait. */
faro_status_t workload_finish(faro_shuffler_t *shuffler);
/* Reads every local partition. */
faro_status_t workload_verify(faro_context_t *ctx, const workload_t *workload,
                              faro_shuffler_t *shuffler);
/* Reads one partition to its end. */
faro_status_t workload_read(faro_context_t *ctx, const workload_t *workload, uint32_t partition,
                            faro_reader_t *reader);
/* Destroys the shuffler, and passes `status` on with its message. */
faro_status_t workload_destroy(faro_shuffler_t *shuffler, faro_status_t status);
/* Inserts, finishes, verifies, and destroys the shuffler whatever happens. */
faro_status_t workload_complete(faro_context_t *ctx, const workload_t *workload,
                                faro_shuffler_t *shuffler);
/* Creates and completes. */
faro_status_t workload_run(faro_context_t *ctx, const workload_t *workload);

/* These must succeed. */

faro_shuffler_t *workload_create(faro_context_t *ctx, const workload_t *workload);
/* A shuffler that has finished, with nothing extracted. */
faro_shuffler_t *workload_shuffled(faro_context_t *ctx, const workload_t *workload);

/* "rank 3", valid until the thread's next call. */
const char *rank_name(int rank);

#endif

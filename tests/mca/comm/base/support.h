/* What the engine's tests share. Callbacks run on the test's own thread, as no shuffler exists. */
#ifndef FARO_TESTS_COMM_SUPPORT_H
#define FARO_TESTS_COMM_SUPPORT_H

#include "opal/util/util.h"
#include "tests/mca/comm/chaos/run.h"

#include <faro/collective.h>

#include <stdlib.h>

/* Counts completions, and keeps the last one's outcome. */
typedef struct outcome {
    int count;
    faro_status_t status;
    char message[512];
} outcome_t;

/* A faro_done_fn for an outcome_t. */
void note_outcome(comm_engine_t *engine, faro_status_t status, void *arg);
/* A faro_done_fn that demands success, and a faro_am_fn; each counts in an int. */
void count_success(comm_engine_t *engine, faro_status_t status, void *arg);
void count_message(comm_engine_t *engine, const faro_am_t *message, void *arg);

/* Runs progress, and sleeps between, until the count is reached. It must not be passed. */
void await(comm_engine_t *engine, const int *count, int wanted);

int right_of(const comm_engine_t *engine);
int left_of(const comm_engine_t *engine);

/* Bytes that depend on `stream`, in memory from malloc. */
unsigned char *pattern(uint64_t stream, size_t size);
void assert_pattern(const void *bytes, uint64_t stream, size_t size);

/* Collective: every rank offers a region, and gets that of `peer`. */
faro_remote_t *share(comm_engine_t *engine, const faro_region_t *region, int peer);
faro_region_t *register_bytes(comm_engine_t *engine, void *address, size_t size);

/* Checks that several files run on the plain engine and through comm/chaos. */
void check_messages_up_to(comm_engine_t *engine, size_t largest);
void check_transfers_up_to(comm_engine_t *engine, size_t largest);
void check_typed_transfers(comm_engine_t *engine, size_t count);
void check_allgather(comm_engine_t *engine, size_t unit);

#endif

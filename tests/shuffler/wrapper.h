/* An exchange that passes every call on to the context's, and counts how chunks travel. A test
 * replaces the slots that it wants to meddle with. */
#ifndef FARO_TESTS_WRAPPER_H
#define FARO_TESTS_WRAPPER_H

#include "tests/shuffler/workload.h"

#include <faro/mpe.h>

#include <stdatomic.h>

typedef struct wrapper {
    faro_exchange_t table;
    faro_exchange_t *inner;
    /* Chunks, by faro_path_t. */
    atomic_int sent[FARO_PATH_RENDEZVOUS + 1];
    atomic_int received[FARO_PATH_RENDEZVOUS + 1];
} wrapper_t;

void wrapper_init(faro_context_t *ctx, wrapper_t *wrapper);

/* A shuffler whose exchange is the wrapper. */
faro_shuffler_t *wrapper_shuffler(faro_context_t *ctx, const workload_t *workload,
                                  wrapper_t *wrapper);

#endif

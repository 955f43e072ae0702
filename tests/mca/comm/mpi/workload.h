/* A small checked shuffle, with messages on both sides of the eager size. */
#ifndef FARO_TESTS_MPI_WORKLOAD_H
#define FARO_TESTS_MPI_WORKLOAD_H

#include "tests/support/harness.h"

/* Inserts this rank's messages, and says that it has finished. */
faro_shuffler_t *workload_start(faro_context_t *ctx);
/* Waits, checks every byte, and destroys the shuffler. */
void workload_finish(faro_context_t *ctx, faro_shuffler_t *shuffler);
void workload_run(faro_context_t *ctx);

#endif

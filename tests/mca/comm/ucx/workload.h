/* A checked shuffle whose messages take both the eager and the rendezvous path. */
#ifndef FARO_TESTS_UCX_WORKLOAD_H
#define FARO_TESTS_UCX_WORKLOAD_H

#include <faro/faro.h>

/* Creates a shuffler with one partition for each rank, and inserts this rank's messages. */
faro_status_t workload_start(faro_context_t *ctx, faro_shuffler_t **shuffler);
/* Finishes, waits and checks every byte. On success it destroys the shuffler. */
faro_status_t workload_finish(faro_context_t *ctx, faro_shuffler_t *shuffler);
/* Both. */
faro_status_t workload_run(faro_context_t *ctx);

#endif

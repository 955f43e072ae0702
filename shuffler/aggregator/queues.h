/* A queue of records for each rank, first in and first out, which can spill. */
#ifndef FARO_SHUFFLER_QUEUES_H
#define FARO_SHUFFLER_QUEUES_H

#include "mca/mpe/base/pipe/pipes.h"
#include "shuffler/store/outbox.h"

/* Adds the record to the queue of its peer, with a reference to its buffer. */
faro_status_t faro_queue_push(faro_outbox_t *queues, const faro_pipe_record_t *record);

/* The size of the queue's first record, or 0 if it is empty. */
size_t faro_queue_peek(faro_outbox_t *queues, int rank);

/* For a queue that is not empty: hands that record to `take`, and drops it unless that fails. */
faro_status_t faro_queue_take(faro_outbox_t *queues, int rank, faro_pipe_fn take, void *arg);

#endif

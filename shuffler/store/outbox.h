/*
 * Chunks that wait to be sent: any number of queues, each first in and first out, and named by a
 * key such as a rank. A queue costs nothing until it is used, and what it has spilled costs no
 * memory.
 *
 * Any thread may add. One thread at a time takes from a queue.
 */
#ifndef FARO_SHUFFLER_OUTBOX_H
#define FARO_SHUFFLER_OUTBOX_H

#include "shuffler/format/log.h"
#include "shuffler/store/store.h"

typedef struct faro_outbox faro_outbox_t;

faro_status_t faro_outbox_create(faro_store_t *store, faro_outbox_t **outbox);
/* Drops all that it holds, and refuses more with FARO_ERR_CANCELLED. */
void faro_outbox_close(faro_outbox_t *outbox);
/* NULL is ignored. */
void faro_outbox_destroy(faro_outbox_t *outbox);
faro_box_t *faro_outbox_box(faro_outbox_t *outbox);

/* Neither of these spills, so call faro_memory_make_room afterwards. */

/* Takes the chunk's buffers, whatever it returns. The outbox looks only at the header's sizes. */
faro_status_t faro_outbox_push(faro_outbox_t *outbox, int key, faro_sealed_t *chunk);
/* Copies records into the queue's log. `has_chunk` says whether that gave it another chunk to give.
 */
faro_status_t faro_outbox_log(faro_outbox_t *outbox, int key, faro_records_t records,
                              bool *has_chunk);
/* From now on a log can be taken before it is full. */
void faro_outbox_flush(faro_outbox_t *outbox);

/* How many queues have a chunk to give, and the key of each by turns. */
size_t faro_outbox_num_ready(faro_outbox_t *outbox);
bool faro_outbox_next_ready(faro_outbox_t *outbox, int *key);

/* The header of the queue's first chunk. False if it has none to give. */
bool faro_outbox_peek(faro_outbox_t *outbox, int key, faro_chunk_header_t *header);
/* After a peek: references to that chunk, which stays in the queue. It may be read back from disk,
 * which may spill. */
faro_status_t faro_outbox_first(faro_outbox_t *outbox, int key, faro_sealed_t *chunk);
/* After faro_outbox_first: drops that chunk. */
faro_status_t faro_outbox_pop(faro_outbox_t *outbox, int key);

/* A reference to the external payloads of the chunk at `place` in the queue, if they are on the
 * device; or NULL. */
faro_buffer_t *faro_outbox_on_device(faro_outbox_t *outbox, int key, size_t place, size_t *size);

#endif

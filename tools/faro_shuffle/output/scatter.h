/*
 * Appends records to partitions. A partition is a stream of bytes, which travels in messages of
 * many records and with no regard for where they end.
 */
#ifndef FARO_SHUFFLE_SCATTER_H
#define FARO_SHUFFLE_SCATTER_H

#include "tools/faro_shuffle/csv/records.h"

#include <faro/faro.h>

/* What is left of a partition's open message. */
typedef struct room {
    char *at;
    size_t size;
} room_t;

typedef struct scatter {
    faro_shuffler_t *shuffler;
    faro_writer_t *writer;
    uint32_t partitions;
    /* 0 where there are too many partitions to keep a message open for each. */
    size_t message_size;
    room_t *rooms;
    /* Where the open messages lie: one or the other. */
    faro_slot_t *slots;
    char *bins;
} scatter_t;

/* Close it after a failure too. */
faro_status_t scatter_open(faro_context_t *ctx, faro_shuffler_t *shuffler, uint32_t partitions,
                           scatter_t *scatter);
void scatter_close(scatter_t *scatter);

/* `text` is what the batch was split from. `line_end` is for a record that lacks one. */
faro_status_t scatter_batch(scatter_t *scatter, faro_text_t text, const batch_t *batch,
                            const char *line_end);

/* Inserts what is still gathered, and finishes. */
faro_status_t scatter_finish(scatter_t *scatter);

#endif

/* Writes the partitions that a rank owns, one file at a time. */
#ifndef FARO_SHUFFLE_PARTS_H
#define FARO_SHUFFLE_PARTS_H

#include "destination.h"
#include "tools/faro_shuffle/runtime/report.h"

typedef struct parts {
    const options_t *options;
    const team_t *team;
    progress_t *progress;
    staging_t staging;
    /* What each part starts with. */
    faro_text_t header;
    /* The bytes of records so far in each of this rank's partitions. NULL before the first round.
     */
    uint64_t *sizes;
    size_t count;
} parts_t;

/* What a finished shuffle has brought this rank. */
uint64_t parts_bytes(faro_shuffler_t *shuffler);

/* Appends what a round's shuffle has brought. The first round makes the files, and the `last`
 * completes them. */
faro_status_t parts_append(parts_t *parts, faro_shuffler_t *shuffler, bool last);

#endif

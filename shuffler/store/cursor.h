/* A walk over the runs of a sealed inbox, in the order of reading. It frees what lies behind it.
 * One thread uses a cursor at a time. */
#ifndef FARO_SHUFFLER_CURSOR_H
#define FARO_SHUFFLER_CURSOR_H

#include "shuffler/store/inbox.h"

typedef struct faro_cursor faro_cursor_t;

/* A run, with references to the memory that it lies in. It may share that memory with others if the
 * header is a log's or a scattered chunk's. */
typedef struct faro_held_run {
    faro_sealed_t chunk;
    faro_run_t run;
} faro_held_run_t;

/* For the partitions from `first` to `last`, which no cursor has had before. That is one partition,
 * or all. An inbox that stays empty need not be sealed. */
faro_status_t faro_cursor_open(faro_inbox_t *inbox, uint32_t first, uint32_t last,
                               faro_cursor_t **cursor);
/* Gives the next run, or FARO_END. It may spill. After a failure it may be tried again. */
faro_status_t faro_cursor_next(faro_cursor_t *cursor, faro_held_run_t *held);
/* Drops the runs that are left. */
void faro_cursor_close(faro_cursor_t *cursor);

#endif

/* A walk over one partition's runs in a sorted store, which frees each chunk behind it. */
#ifndef FARO_SHUFFLER_CURSOR_H
#define FARO_SHUFFLER_CURSOR_H

#include "shuffler/store.h"

typedef struct faro_cursor {
    faro_store_t *store;
    faro_shelf_t *shelf;
    uint32_t partition;
    bool has_messages;
    size_t next;       /* the chunk to look at */
    size_t prefetched; /* the first that has not been asked of the disk */

    /* The current run and its part, which stays in memory until the cursor moves; or NULL. */
    faro_part_t *part;
    faro_run_t run;

    /* The first records of the next run, if that is scattered. */
    const char *warm_body;
    faro_place_t to_warm[64];
    size_t num_to_warm;
    size_t num_warmed;
} faro_cursor_t;

/* Prefetches one more record of the next run. */
static inline void faro_cursor_warm(faro_cursor_t *cursor)
{
    if (cursor->num_warmed < cursor->num_to_warm) {
        const faro_place_t place = cursor->to_warm[cursor->num_warmed++];
        const size_t size = faro_min(place.bytes + FARO_CACHE_LINE, 8 * FARO_CACHE_LINE);
        for (size_t at = 0; at < size; at += FARO_CACHE_LINE) {
            __builtin_prefetch(cursor->warm_body + place.offset + at);
        }
    }
}

/* Once for each local partition. `messages` is how many it has. */
faro_status_t faro_cursor_open(faro_store_t *store, const faro_routes_t *routes, uint32_t partition,
                               faro_cursor_t *cursor, uint64_t *messages);
/* Leaves the current run, if any. */
void faro_cursor_leave(faro_cursor_t *cursor);
/* Moves to the next run, or gives FARO_END. After a failure it has no run, and may be tried
 * again. */
faro_status_t faro_cursor_advance(faro_cursor_t *cursor);
void faro_cursor_close(faro_cursor_t *cursor);

#endif

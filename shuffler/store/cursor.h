/* A walk over one partition's runs in a sorted store, which frees each chunk behind it. */
#ifndef FARO_SHUFFLER_CURSOR_H
#define FARO_SHUFFLER_CURSOR_H

#include "shuffler/store/store.h"

enum { FARO_PLACES_AHEAD = 8 };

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

    /* The next run and its first records, if it is a scattered one in the next chunk. */
    faro_run_t next_run;
    const char *warm_body;
    faro_place_t to_warm[FARO_PLACES_AHEAD];
    size_t num_to_warm; /* or else 0 */
    size_t num_warmed;
} faro_cursor_t;

/* What to prefetch while the current run's last FARO_PLACES_AHEAD records are read, or as many as
 * it has. */
static inline faro_places_t faro_cursor_ahead(const faro_cursor_t *cursor)
{
    return (faro_places_t){cursor->warm_body, cursor->to_warm + cursor->num_warmed};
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

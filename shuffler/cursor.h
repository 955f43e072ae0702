/* A walk over one partition's runs in a sorted store, which frees each chunk behind it. */
#ifndef FARO_SHUFFLER_CURSOR_H
#define FARO_SHUFFLER_CURSOR_H

#include "shuffler/store.h"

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

    /* The first records of the next run, if that is scattered. */
    const char *warm_body;
    faro_place_t to_warm[FARO_PLACES_AHEAD];
    size_t num_to_warm;
    size_t num_warmed;
} faro_cursor_t;

static FARO_ALWAYS_INLINE void faro_place_prefetch(const char *body, faro_place_t place)
{
    const char *record = body + place.offset;
    const size_t size = faro_min(place.bytes + FARO_CACHE_LINE, 8 * FARO_CACHE_LINE);
    for (size_t at = 0; at < size; at += FARO_CACHE_LINE) {
        faro_prefetch(record + at, false);
    }
}

/* The processor cannot foresee where scattered records lie, so for each that is read a later one is
 * asked for. `left` of the current run's places remain. */
static FARO_ALWAYS_INLINE void faro_cursor_warm(faro_cursor_t *cursor, const char *body,
                                                const faro_place_t *places, size_t left)
{
    if (left > FARO_PLACES_AHEAD) {
        faro_place_prefetch(body, places[FARO_PLACES_AHEAD]);
    } else if (cursor->num_warmed < cursor->num_to_warm) {
        faro_place_prefetch(cursor->warm_body, cursor->to_warm[cursor->num_warmed++]);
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

/* Sorting a shared block's index entries by partition. */
#ifndef FARO_SHUFFLER_INDEX_H
#define FARO_SHUFFLER_INDEX_H

#include "shuffler/format/chunk.h"
#include "shuffler/format/routes.h"

#include <faro/inline_writer.h>

/* What a scattered chunk has after its records. */
typedef struct faro_index {
    const faro_place_t *places; /* one for each message */
    const faro_run_entry_t *runs;
    uint32_t num_runs;
} faro_index_t;

/* `entries` are those of a block of `lane`, the newest first. `messages` of them, at least one, are
 * not discarded. The result lies in `memory`, which has the size that the first call gives. */
size_t faro_index_memory_size(const faro_lane_t *lane, size_t num_entries, size_t messages);
faro_index_t faro_index_sort(const faro_routes_t *routes, const faro_lane_t *lane,
                             const faro_index_entry_t *entries, size_t num_entries, size_t messages,
                             void *memory);

#endif

/*
 * Reading several spills as one, within a range of partitions. What is read is freed. Every call
 * needs the box's lock.
 */
#ifndef FARO_SHUFFLER_MERGE_H
#define FARO_SHUFFLER_MERGE_H

#include "shuffler/store/spill.h"

/* How far one spill has been read. */
typedef struct faro_merge_source {
    /* Until the next entry has been found in its page, this is only a bound below its key. */
    faro_run_key_t key;
    faro_chain_t *chain;
    const faro_chain_t *end;
    uint32_t offset; /* of that entry, or 0 until then */
} faro_merge_source_t;

/* It starts as zeros, but for the first four fields. */
typedef struct faro_merge {
    faro_spills_t *spills;
    uint32_t first; /* partition */
    uint32_t last;
    faro_need_t need; /* for pages */

    faro_merge_source_t *heap;
    size_t count;
    size_t capacity;
} faro_merge_t;

faro_status_t faro_merge_add(faro_merge_t *merge, const faro_spill_t *spill);
void faro_merge_cleanup(faro_merge_t *merge);

/* No entry that is left is before this. NULL if none is left. */
static inline const faro_run_key_t *faro_merge_bound(const faro_merge_t *merge)
{
    return merge->count > 0 ? &merge->heap[0].key : NULL;
}

/* For these three there is a bound. It is the next entry's key once the merge is ready. */
static inline bool faro_merge_is_ready(const faro_merge_t *merge)
{
    return merge->heap[0].offset != 0 && merge->heap[0].chain->cached != NULL;
}

/* One step towards being ready. It may let go of the lock meanwhile. */
faro_status_t faro_merge_prepare(faro_merge_t *merge);
/* Once it is ready: gives the next entry, and a reference to the page that it lies in. `later` is
 * the chunk that the same spill has next, if it is known, or else nowhere. */
const faro_page_entry_t *faro_merge_take(faro_merge_t *merge, faro_buffer_t **page,
                                         faro_extent_t *later);

#endif

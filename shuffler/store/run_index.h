/*
 * The runs of chunks in memory, in the order of reading. Each record of a log counts as a run.
 *
 * Runs of one origin, which is a chunk or a stretch of a log, differ only in their partition. So
 * the origins are sorted by comparing them, and the many runs by counting.
 */
#ifndef FARO_SHUFFLER_RUN_INDEX_H
#define FARO_SHUFFLER_RUN_INDEX_H

#include "shuffler/format/radix.h"
#include "shuffler/store/key.h"
#include "shuffler/store/stored.h"

typedef struct faro_origin {
    faro_stored_t *stored;
    const char *body; /* only to prefetch: the chunk may have moved */
    uint64_t id;
    uint64_t next_id; /* of the writer's origin that would follow with no gap, or 0 */
    uint32_t source;
    uint32_t writer;
    uint32_t offset; /* of the stretch */
    uint32_t flags;  /* of the chunk */
} faro_run_origin_t;

/* In an entry, `key` is the partition, `major` the origin, and `minor` the number of the run, or in
 * a log the offset of its tag. */
#define FARO_NO_ORIGIN UINT32_MAX /* the run has been read, dropped or spilled */

/* All zeros is an empty one. */
typedef struct faro_run_index {
    faro_run_origin_t *origins;
    size_t num_origins;
    faro_keyed_t *entries;
    size_t count;
    faro_buffer_t *origin_memory;
    faro_buffer_t *entry_memory;
} faro_run_index_t;

static inline uint64_t faro_count_runs(const faro_chunk_header_t *header)
{
    return faro_chunk_is(header, FARO_CHUNK_LOG) ? header->messages : header->num_runs;
}

/* The memory that a chunk adds to an index while that is built. */
size_t faro_run_index_cost(const faro_chunk_header_t *header);

/* Indexes the chunks of some lists. It does not spill: their bookkeeping has made the room.
 * FARO_ERR_CORRUPT if a chunk is there twice. */
faro_status_t faro_run_index_build(faro_buffer_manager_t *buffers, faro_link_t *lists,
                                   size_t num_lists, faro_run_index_t *index);
/* Gives origins that follow one another with no gap the same id, so that their runs can be joined.
 * Only for an index that is spilled whole. */
void faro_run_index_join(faro_run_index_t *index);
/* Copies the entries of the chunks that are leaving. The copy borrows the origins. */
faro_status_t faro_run_index_select_leaving(faro_buffer_manager_t *buffers,
                                            const faro_run_index_t *index, size_t most,
                                            faro_run_index_t *selected);
void faro_run_index_clear(faro_run_index_t *index);

/* The first entry of a partition that is not below this one. */
size_t faro_run_index_find(const faro_run_index_t *index, uint64_t partition);

/* For these, entry `at` has an origin. */
static inline faro_run_key_t faro_run_index_key(const faro_run_index_t *index, size_t at)
{
    const faro_run_origin_t *origin = &index->origins[index->entries[at].major];
    return (faro_run_key_t){index->entries[at].key, origin->source, origin->writer, 0, origin->id};
}

static inline faro_stored_t *faro_run_index_stored(const faro_run_index_t *index, size_t at)
{
    return index->origins[index->entries[at].major].stored;
}

faro_run_t faro_run_index_run(const faro_run_index_t *index, size_t at);

/* Asks the cache for what the entries after `at` will need. */
void faro_run_index_prefetch(const faro_run_index_t *index, size_t at);

#endif

/* A writer's state, shared by the files that implement it. */
#ifndef FARO_SHUFFLER_WRITER_H
#define FARO_SHUFFLER_WRITER_H

#include "shuffler/record.h"
#include "shuffler/shuffler.h"

/* Marks a discarded slot. No partition has this number. */
#define FARO_NO_PARTITION UINT32_MAX

/* In a block that partitions share: whose a record is, and where it lies. */
typedef struct faro_note {
    uint32_t partition;
    uint32_t offset;
} faro_note_t;

/* An open block. Records grow from its start; notes, if it is shared, from its end.
 *
 *     | record | record | ...          ... | note | note |
 *     start           cursor              end
 */
typedef struct faro_block {
    char *cursor;
    char *end;
    size_t note_size; /* 0 unless it is shared */
    uint64_t messages;
    uint64_t bytes;
    uint32_t open_slots;
    bool is_retired; /* it takes no more records, and is sealed with its last open slot */

    char *start;
    size_t size;
    size_t allowance;   /* what it counts for in the context's `open_bytes` */
    uint32_t partition; /* any of its lane's, if it is shared */
    uint64_t id;
    faro_buffer_t *buffer;
    faro_buffer_t *annex;
    size_t annex_size;
    faro_link_t link;
} faro_block_t;

typedef struct faro_writer_lane {
    faro_block_t *block; /* the writer's `no_block` if there is none */
    size_t next_size;
} faro_writer_lane_t;

struct faro_writer {
    /* The number of partitions, or 0 once the shuffler takes no more: one test covers both. */
    atomic_uint_least32_t bound;
    const faro_route_t *routes;
    bool *has_open_slot; /* by partition */

    faro_shuffler_t *shuffler;
    faro_link_t link;
    uint32_t number;
    uint64_t thread; /* 0 for a numbered writer */
    faro_link_t blocks;
    faro_block_t no_block; /* always full */
    faro_writer_lane_t lanes[];
};

/* writers.c: a shuffler's set of writers. */

/* These two need the shuffler's lock. */
void faro_writers_close(faro_shuffler_t *shuffler);
faro_status_t faro_writers_check_no_open_slot(faro_shuffler_t *shuffler);
/* Seals every block of the closed writers. */
faro_status_t faro_writers_seal(faro_shuffler_t *shuffler);
/* Flushes the calling thread's own writer, if it has one that is open. */
faro_status_t faro_writers_flush_own(faro_shuffler_t *shuffler);
void faro_writers_destroy(faro_shuffler_t *shuffler);

/* The threads' own writers are found through a small cache, by the shuffler's serial number. */
enum { FARO_WRITER_CACHE_SIZE = 4 };
typedef struct faro_cached_writer {
    uint64_t serial;
    faro_writer_t *writer;
} faro_cached_writer_t;
extern FARO_THREAD_LOCAL faro_cached_writer_t faro_writer_cache[FARO_WRITER_CACHE_SIZE];

/* NULL unless the cache has it. */
static inline faro_writer_t *faro_cached_writer(const faro_shuffler_t *shuffler)
{
    if (FARO_UNLIKELY(shuffler == NULL)) {
        return NULL;
    }
    const faro_cached_writer_t *cached =
        &faro_writer_cache[shuffler->serial % FARO_WRITER_CACHE_SIZE];
    return FARO_LIKELY(cached->serial == shuffler->serial) ? cached->writer : NULL;
}

/* block.c: opening and sealing. Any failure fails the shuffle, but FARO_ERR_LIMIT on opening. */

/* A block of the partition's lane with room for a record of `size` bytes at its start. The lane's
 * former block is retired. With `is_private` it is for that record alone, and retired already. */
faro_status_t faro_block_open(faro_writer_t *writer, uint32_t partition, size_t size,
                              bool is_private, faro_block_t **block);
/* Frees the block, whatever it returns. */
faro_status_t faro_block_seal(faro_writer_t *writer, faro_block_t *block);
void faro_block_destroy(faro_writer_t *writer, faro_block_t *block);
/* Retires every block, and seals those with no open slot. */
faro_status_t faro_blocks_retire(faro_writer_t *writer);

/* Whether a message of this size leaves in fragments. */
bool faro_is_oversize(const faro_writer_t *writer, uint32_t partition, size_t size);
faro_status_t faro_insert_fragments(faro_writer_t *writer, uint32_t partition, const void *metadata,
                                    size_t metadata_size, const void *payload, size_t payload_size);

/* regroup.c */

/* Fills in the body and the runs of the chunk that a shared block becomes. */
faro_status_t faro_block_regroup(const faro_writer_t *writer, const faro_block_t *block,
                                 faro_sealed_t *chunk);

#endif

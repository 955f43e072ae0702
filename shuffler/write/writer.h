/* A writer's state, shared by the files that implement it. */
#ifndef FARO_SHUFFLER_WRITER_H
#define FARO_SHUFFLER_WRITER_H

#include "shuffler/format/record.h"
#include "shuffler/shuffler.h"

/* Marks a discarded slot. No partition has this number. */
#define FARO_NO_PARTITION UINT32_MAX

/* A block is its lane's current one, and then retired: it takes no more records, and is sealed when
 * its last open slot has been closed. */
typedef struct faro_block {
    /* These two only once it is retired. Until then its lane has the fill. */
    faro_fill_t fill;
    uint32_t open_slots;

    uint32_t partition; /* any of its lane's, if it is shared */
    uint64_t id;
    size_t size;      /* for records and notes; a shared block's buffer has room for an index too */
    size_t allowance; /* what it counts for in the context's `open_bytes` */
    faro_buffer_t *buffer;
    faro_buffer_t *annex;
    size_t annex_size;      /* as far as it is filled */
    size_t annex_allowance; /* likewise for `open_annex_bytes` */
    faro_link_t link;
} faro_block_t;

/* How many notes lie at the `end` of a block's fill, the newest first. */
static inline size_t faro_fill_num_notes(const faro_fill_t *fill)
{
    return (size_t)(fill->start + fill->block->size - fill->end) / sizeof(faro_note_t);
}

typedef struct faro_writer_lane {
    faro_fill_t fill; /* all zeros, and so full, while it has no block */
    size_t next_size;
} faro_writer_lane_t;

/* More states of a faro_way_t, whose fill is its lane's. It is 0 until its partition is first used.
 */
enum {
    FARO_WAY_RETIRED = 6,  /* a slot is open in a retired block */
    FARO_WAY_ON_STREAM = 4 /* never a writer's: what a slot shows whose payload a stream writes */
};

/* What more such a slot keeps in `internal`. */
enum { FARO_SLOT_OWN_WAY = FARO_SLOT_BLOCK + 1, FARO_SLOT_STREAM };

struct faro_writer {
    faro_writer_head_t head;
    faro_shuffler_t *shuffler;
    faro_link_t link;
    uint32_t number;
    uint64_t thread; /* 0 for a numbered writer */
    faro_link_t blocks;
    /* In the same allocation, before the writer. */
    faro_writer_lane_t *lanes;
    faro_way_t ways[];
};

static inline faro_writer_lane_t *faro_writer_lane(const faro_writer_t *writer, uint32_t partition)
{
    return &writer->lanes[writer->shuffler->routes.of[partition].lane];
}

static inline faro_way_t faro_writer_distance(const faro_writer_t *writer, uint32_t partition)
{
    return (faro_way_t)((const char *)writer - (const char *)faro_writer_lane(writer, partition));
}

static inline size_t faro_writer_memory_limit(const faro_writer_t *writer)
{
    return faro_memory_limit(writer->shuffler->ctx->services.buffers, FARO_MEMORY_HOST);
}

static inline bool faro_writer_has_slot(const faro_writer_t *writer, uint32_t partition)
{
    return (writer->ways[partition] & FARO_WAY_OPEN) != 0;
}

/* admit.c */

/* Each says what is wrong, if anything. */
faro_status_t faro_writer_check_message(const faro_writer_t *writer, uint32_t partition,
                                        size_t metadata_size, size_t payload_size);
faro_status_t faro_writer_check_batch(const faro_writer_t *writer, const faro_batch_item_t *items,
                                      size_t count, size_t item_size);

/* insert.c */

/* Adds the record of a payload at `offset` in the block's annex, and says where its metadata goes.
 * There is room for both. */
void *faro_fill_append_external(faro_fill_t *fill, const faro_batch_item_t *item, size_t offset);
/* Makes a chunk whose annex is the buffer itself. */
faro_status_t faro_writer_hand_over(faro_writer_t *writer, const faro_batch_item_t *item,
                                    faro_buffer_t *payload);

/* writers.c: a shuffler's set of writers. */

/* These two need the shuffler's lock. */
void faro_writers_close(faro_shuffler_t *shuffler);
faro_status_t faro_writers_check_no_open_slot(faro_shuffler_t *shuffler);
/* Seals every block of the closed writers. */
faro_status_t faro_writers_seal(faro_shuffler_t *shuffler);
/* Flushes the calling thread's own writer, if it has one that is open. */
faro_status_t faro_writers_flush_own(faro_shuffler_t *shuffler);
void faro_writers_destroy(faro_shuffler_t *shuffler);
/* A callback may run in the middle of an insert, so between these two the thread counts as another,
 * with writers of its own. */
void faro_writers_enter_callback(void);
void faro_writers_leave_callback(void);

/* block.c: opening and sealing. Any failure fails the shuffle, but FARO_ERR_LIMIT on opening. */

/* How much of `limit` a new block or annex may take, while `open_bytes` of it are in open ones. */
size_t faro_block_share(const faro_writer_t *writer, size_t limit, size_t open_bytes);
/* Gives the fill of a new block with room for a record of `size` bytes, and retires the lane's
 * former one. A large record, or `is_private`, gets a block to itself, which is retired already. */
faro_status_t faro_block_open(faro_writer_t *writer, uint32_t partition, size_t size,
                              bool is_private, faro_fill_t **fill);

static inline bool faro_fill_is_retired(const faro_fill_t *fill)
{
    return fill == &fill->block->fill;
}

/* Frees the block, whatever it returns. */
faro_status_t faro_block_seal(faro_writer_t *writer, faro_block_t *block);
void faro_block_destroy(faro_writer_t *writer, faro_block_t *block);
/* A partition that has a slot open, or FARO_NO_PARTITION. */
uint32_t faro_blocks_find_open_slot(faro_writer_t *writer);
/* The fill of a block, retired or not. */
faro_fill_t *faro_block_fill(const faro_writer_t *writer, faro_block_t *block);
/* Retires every block, and seals those with no open slot. */
faro_status_t faro_blocks_retire(faro_writer_t *writer);

faro_status_t faro_lane_retire(faro_writer_t *writer, faro_writer_lane_t *lane);
/* Puts a chunk in the store, and takes its buffers. */
faro_status_t faro_writer_submit(const faro_writer_t *writer, faro_sealed_t *chunk);

/* fragment.c */

/* Whether a message of this size leaves in fragments. */
bool faro_is_oversize(const faro_writer_t *writer, uint32_t partition, size_t size);
/* The payload is ready, in memory of `kind`. */
faro_status_t faro_insert_fragments(faro_writer_t *writer, const faro_batch_item_t *item,
                                    faro_memory_kind_t kind);

/* index.c */

/* Fills in the body and the runs of the chunk that a shared block becomes. */
faro_status_t faro_block_index(const faro_writer_t *writer, const faro_block_t *block,
                               faro_sealed_t *chunk);

#endif

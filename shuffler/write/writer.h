/*
 * A writer's state, shared by the files that implement it.
 *
 * Open blocks cannot spill, so a writer has as many as the limit can afford (sizes.c):
 *
 *     with lanes   a block for each lane, which becomes a chunk as it is
 *     mixed        one small block for all partitions, whose records are copied into logs
 */
#ifndef FARO_SHUFFLER_WRITER_H
#define FARO_SHUFFLER_WRITER_H

#include "opal/memory/memory.h"
#include "shuffler/format/record.h"
#include "shuffler/write/writers.h"

/* A block is its lane's current one, and then retired: it takes no more records, and is sealed when
 * its last open slot has been closed. */
typedef struct faro_block {
    faro_link_t link;
    /* These three only once it is retired. Until then its lane has the fill. */
    faro_fill_t fill;
    uint64_t id;
    uint32_t open_slots;

    uint32_t partition; /* any of its lane's */
    bool is_mixed;
    bool has_gaps; /* between its records */
    size_t size;   /* for records and entries; a shared block has room for its runs beyond that */
    size_t allowance;      /* what it counts for in the context's open memory */
    faro_buffer_t *buffer; /* NULL if the block is so small that it follows this struct */
    faro_buffer_t *external;
    size_t external_size; /* as far as it is filled */
    size_t external_allowance;
} faro_block_t;

/* How many index entries lie at the `end` of a block's fill, the newest first. */
static inline size_t faro_fill_num_entries(const faro_fill_t *fill)
{
    return (size_t)(fill->start + fill->block->size - fill->end) / sizeof(faro_index_entry_t);
}

static inline bool faro_fill_is_retired(const faro_fill_t *fill)
{
    return fill == &fill->block->fill;
}

typedef struct faro_writer_lane {
    faro_fill_t fill; /* all zeros, and so full, while it has no block */
    size_t next_size;
} faro_writer_lane_t;

/* More states of a partition. It is 0 while the partition has been given no fill. */
enum {
    FARO_STATE_RETIRED = 6,  /* a slot is open in a retired block */
    FARO_STATE_ON_STREAM = 4 /* never a writer's: what a slot shows whose payload a stream writes */
};

/* What more such a slot keeps in `internal`. */
enum { FARO_SLOT_OWN_STATE = FARO_SLOT_BLOCK + 1, FARO_SLOT_STREAM };

struct faro_writer {
    faro_writer_head_t head; /* its `fills` are the lanes in `table`, or else `mixed` */
    faro_writers_t *set;
    faro_link_t link;
    uint64_t thread; /* 0 for a numbered writer */
    uint32_t number;
    bool has_begun;
    bool needs_lanes; /* for external payloads, which cannot go into a log */
    uint64_t next_id;
    size_t written; /* in mixed blocks, since it became mixed or was flushed */

    faro_link_t current; /* blocks */
    faro_link_t retired;
    faro_buffer_t *table;
    faro_writer_lane_t mixed;
    faro_partition_state_t states[];
};

static inline bool faro_writer_is_mixed(const faro_writer_t *writer)
{
    return writer->table == NULL;
}

/* The offset of the partition's lane in `head.fills`. */
static inline faro_partition_state_t faro_writer_offset(const faro_writer_t *writer,
                                                        uint32_t partition)
{
    return faro_writer_is_mixed(writer)
               ? 0
               : writer->set->routes->of[partition].lane * (uint32_t)sizeof(faro_writer_lane_t);
}

static inline faro_writer_lane_t *faro_writer_lane(const faro_writer_t *writer, uint32_t partition)
{
    return (void *)(writer->head.fills + faro_writer_offset(writer, partition));
}

/* Whether the partition's records would share a block with those of others. */
static inline bool faro_writer_shares_lane(const faro_writer_t *writer, uint32_t partition)
{
    return faro_writer_is_mixed(writer) ||
           faro_routes_lane(writer->set->routes, partition)->width > 1;
}

static inline bool faro_writer_has_slot(const faro_writer_t *writer, uint32_t partition)
{
    return (writer->states[partition] & FARO_STATE_OPEN) != 0;
}

static inline faro_buffer_manager_t *faro_writer_buffers(const faro_writer_t *writer)
{
    return writer->set->services->buffers;
}

static inline faro_status_t faro_writer_fail(const faro_writer_t *writer, faro_status_t status)
{
    return writer->set->sink->fail(writer->set->shuffler, status);
}

#endif

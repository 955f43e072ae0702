/* Opening and retiring a writer's blocks. Any failure fails the shuffle, but FARO_ERR_LIMIT on
 * opening. */
#ifndef FARO_SHUFFLER_BLOCK_H
#define FARO_SHUFFLER_BLOCK_H

#include "shuffler/write/writer.h"

/* Gives the fill of a new block with room for a record of `size` bytes, and retires the lane's
 * former one. A large record, or `is_private`, gets a block to itself, which is retired already.
 * The writer may gain or lose its lanes. */
faro_status_t faro_block_open(faro_writer_t *writer, uint32_t partition, size_t size,
                              bool is_private, faro_fill_t **fill);
/* The fill of a block, retired or not. */
faro_fill_t *faro_block_fill(const faro_writer_t *writer, faro_block_t *block);

/* These retire blocks, and seal those with no open slot. */
faro_status_t faro_lane_retire(faro_writer_t *writer, faro_writer_lane_t *lane);
faro_status_t faro_blocks_retire(faro_writer_t *writer);
/* It also takes the lanes from a writer that has put little in them. */
faro_status_t faro_blocks_flush(faro_writer_t *writer);
/* It also frees the lanes of a writer that has been closed. */
faro_status_t faro_blocks_finish(faro_writer_t *writer);

/* The writer has lanes from now on, whatever they cost. */
faro_status_t faro_blocks_need_lanes(faro_writer_t *writer);

/* A partition that has a slot open, or FARO_NO_PARTITION. */
uint32_t faro_blocks_find_open_slot(const faro_writer_t *writer);
/* Frees the blocks and the lanes. */
void faro_blocks_destroy(faro_writer_t *writer);

#endif

/* How much memory a writer may hold in open blocks. */
#ifndef FARO_SHUFFLER_SIZES_H
#define FARO_SHUFFLER_SIZES_H

#include "shuffler/write/writer.h"

/* A mixed writer may always have a block of this size, which does not count against the limit. */
#define FARO_UNCOUNTED_BLOCK ((size_t)512)

/* Whether the writer should have lanes from now on. */
bool faro_sizes_afford_lanes(const faro_writer_t *writer);

/* The largest block that the partition's lane may open now. */
size_t faro_sizes_largest_block(const faro_writer_t *writer, uint32_t partition);
/* How many times what a block held its lane's next one should have. A shared lane grows faster,
 * since its runs are short. A mixed block is only copied, so its size matters little. */
static inline size_t faro_sizes_growth(const faro_block_t *block)
{
    if (block->is_mixed) {
        return 2;
    }
    return block->fill.is_shared ? 8 : 4;
}

/* The size of the lane's next block, which is to take a record of `size` bytes. */
size_t faro_sizes_next_block(const faro_writer_lane_t *lane, bool is_mixed, size_t size,
                             size_t largest);
/* How much of a block of `size` bytes a lane should use. */
size_t faro_sizes_usable(const faro_writer_t *writer, uint32_t partition, size_t size,
                         size_t largest);
/* How far past a block's cursor to prefetch. */
uint32_t faro_sizes_ahead(const faro_writer_t *writer);

/* The largest buffer for a block's external payloads in memory of `kind`. */
size_t faro_sizes_largest_external(const faro_writer_t *writer, faro_memory_kind_t kind);

#endif

/*
 * How much memory a writer may hold in open blocks.
 *
 * They cannot spill, and their writer may lie idle for ever. So the more that a context's writers
 * hold, the less the next block gets. Blocks of lanes stay near a quarter of the limit in all.
 * Beyond that writers are mixed, and their blocks stay within another eighth.
 */
#include "shuffler/write/sizes.h"

#define SMALLEST_BLOCK ((size_t)256)
/* A lane starts small and grows, so that a quiet one holds little memory. */
#define FIRST_BLOCK (16 * FARO_KIB)
/* Many lanes of one partition have blocks that are small enough to be in cache together, but not so
 * small that the cost of a chunk shows. */
#define CACHED_BLOCKS (16 * FARO_MIB)
#define EFFICIENT_BLOCK (256 * FARO_KIB)
/* Chunks smaller than this cost more than copying their records into logs. */
#define SMALLEST_WORTH_A_LANE (4 * FARO_KIB)
#define LARGEST_MIXED_BLOCK (64 * FARO_KIB)
/* What a mixed writer must have written before it is given lanes. */
#define ENOUGH_FOR_LANES (256 * FARO_KIB)
/* What is prefetched for all lanes should stay in the first cache, unless that leaves too little
 * time for each. */
#define ALL_AHEAD (16 * FARO_KIB)
#define LEAST_AHEAD ((size_t)384)

enum {
    /* So many writers of a context have lanes from their first message on. */
    FIRST_WRITERS = 8,
    /* A mixed block takes this part of what is left for all. */
    MIXED_SHARE = 256,
    /* A cache has room for about this many lines with the same low address bits. */
    CACHE_WAYS = 8
};

static size_t host_limit(const faro_writer_t *writer)
{
    return faro_memory_limit(faro_writer_buffers(writer), FARO_MEMORY_HOST);
}

/* A lane's part of a quarter of `limit`. Each sixth of that quarter which is `open` halves it. */
static size_t lane_share(const faro_writer_t *writer, size_t limit, size_t open)
{
    const size_t allowance = limit / 4;
    const size_t halvings = faro_min(open / faro_max(allowance / 6, 1), 63);
    return allowance / faro_max(writer->set->routes->num_lanes, 8) >> halvings;
}

/* A chunk must also be a small part of its receiver's limit. */
static size_t host_lane_share(const faro_writer_t *writer, size_t open)
{
    return faro_min(lane_share(writer, host_limit(writer), open),
                    writer->set->services->least_memory_limit / 32);
}

bool faro_sizes_afford_lanes(const faro_writer_t *writer)
{
    if (writer->needs_lanes) {
        return true;
    }
    const faro_writers_t *set = writer->set;
    const size_t open = set->open->blocks;
    if (!faro_writer_is_mixed(writer)) {
        return open < host_limit(writer) / 4 &&
               host_lane_share(writer, open) >= SMALLEST_WORTH_A_LANE;
    }
    /* A change looks at the state of every partition, so it must not come often. */
    const bool has_earned_them =
        writer->has_begun
            ? writer->written >= faro_max(ENOUGH_FOR_LANES, set->routes->num_partitions)
            : set->open->lane_tables < FIRST_WRITERS;
    return has_earned_them && open < host_limit(writer) / 8 &&
           host_lane_share(writer, open) >= FIRST_BLOCK;
}

size_t faro_sizes_largest_block(const faro_writer_t *writer, uint32_t partition)
{
    const faro_writers_t *set = writer->set;
    const size_t open = set->open->blocks;
    size_t size;
    if (faro_writer_is_mixed(writer)) {
        const size_t allowance = host_limit(writer) / 8 * 3;
        size =
            faro_max((allowance - faro_min(open, allowance)) / MIXED_SHARE, FARO_UNCOUNTED_BLOCK);
        size = faro_min(size, LARGEST_MIXED_BLOCK);
    } else {
        size = faro_max(host_lane_share(writer, open), SMALLEST_BLOCK);
        /* Larger blocks give the partitions of a shared lane longer runs. */
        if (!faro_writer_shares_lane(writer, partition)) {
            size =
                faro_min(size, faro_max(CACHED_BLOCKS / set->routes->num_lanes, EFFICIENT_BLOCK));
        }
    }
    return faro_min(faro_power_of_two_below(size), set->block_size) & ~(size_t)7;
}

size_t faro_sizes_next_block(const faro_writer_lane_t *lane, bool is_mixed, size_t size,
                             size_t largest)
{
    const size_t first = is_mixed ? FARO_UNCOUNTED_BLOCK : FIRST_BLOCK;
    const size_t wanted = lane->next_size > 0 ? faro_max(lane->next_size, SMALLEST_BLOCK) : first;
    return faro_min(largest,
                    2 * faro_power_of_two_below(faro_max(wanted, (is_mixed ? 2 : 4) * size) - 1));
}

size_t faro_sizes_usable(const faro_writer_t *writer, uint32_t partition, size_t size,
                         size_t largest)
{
    if (faro_writer_is_mixed(writer)) {
        return size;
    }
    const faro_routes_t *routes = writer->set->routes;
    /* Lanes that fill at one pace would all write at the same offset of aligned blocks, and so
     * evict each other. Leaving a different share of their early blocks unused, less than half,
     * puts them out of step. */
    if (size < largest && routes->num_lanes > CACHE_WAYS) {
        const uint32_t golden = routes->of[partition].lane * UINT32_C(2654435769);
        size -= size / 512 * (golden >> 24) & ~(FARO_CACHE_LINE - 1);
    }
    const uint32_t width = faro_routes_lane(routes, partition)->width;
    return width > 1 ? size - faro_min(width * sizeof(faro_run_entry_t), size / 32 * 8) : size;
}

uint32_t faro_sizes_ahead(const faro_writer_t *writer)
{
    const size_t share = ALL_AHEAD / writer->set->routes->num_lanes;
    return (uint32_t)faro_min(faro_max(share, LEAST_AHEAD), FARO_FARTHEST_AHEAD);
}

/* These share a quarter of their limit as blocks do, and each must also pass through the host's
 * memory with ease. */
size_t faro_sizes_largest_external(const faro_writer_t *writer, faro_memory_kind_t kind)
{
    const faro_writers_t *set = writer->set;
    const size_t limit = faro_memory_limit(faro_writer_buffers(writer), kind);
    const size_t share = faro_min(lane_share(writer, limit, set->open->external_payloads),
                                  set->services->least_memory_limit / 16);
    return faro_max(faro_min(share, set->device_block_size), SMALLEST_BLOCK);
}

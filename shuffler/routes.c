/* The owner functions, and the lanes that follow from them. */
#include "shuffler/routes.h"

#include "opal/util/util.h"

#include <assert.h>
#include <stdlib.h>
#include <xxhash.h>

enum {
    /* Up to this many partitions, each has its own lane. */
    MOST_PRIVATE_LANES = 256,
    /* Beyond that: lanes in all, and the fewest for one owner. A lane is also the unit in which
     * spilled chunks are read back, so it should be a small part of a rank's data. */
    SHARED_LANES = 64,
    FEWEST_LANES_EACH = 4
};

/* What is known of one rank while the routes are made. All ranks together count as one more. */
typedef struct owner {
    uint32_t count;
    uint32_t width;
    uint32_t first_lane;
    uint32_t before; /* how many partitions the lower ranks have */
} owner_t;

int faro_owner_round_robin(uint32_t partition, uint32_t num_partitions, int num_ranks, void *arg)
{
    (void)arg;
    return partition < num_partitions && num_ranks > 0 ? (int)(partition % (uint32_t)num_ranks)
                                                       : -1;
}

int faro_owner_contiguous(uint32_t partition, uint32_t num_partitions, int num_ranks, void *arg)
{
    (void)arg;
    return partition < num_partitions && num_ranks > 0
               ? (int)((uint64_t)partition * (uint64_t)num_ranks / num_partitions)
               : -1;
}

int faro_owner_all(uint32_t partition, uint32_t num_partitions, int num_ranks, void *arg)
{
    (void)arg;
    return partition < num_partitions && num_ranks > 0 ? FARO_ALL_RANKS : -1;
}

size_t faro_owned_partitions(faro_owner_fn owner, void *arg, uint32_t num_partitions, int num_ranks,
                             int rank, size_t capacity, uint32_t *partitions)
{
    size_t count = 0;
    owner = owner != NULL ? owner : faro_owner_round_robin;
    if (rank < 0 || rank >= num_ranks) {
        return 0;
    }
    for (uint32_t partition = 0; partition < num_partitions; partition++) {
        const int given = owner(partition, num_partitions, num_ranks, arg);
        if (given == rank || given == FARO_ALL_RANKS) {
            if (count < capacity && partitions != NULL) {
                partitions[count] = partition;
            }
            count++;
        }
    }
    return count;
}

static uint32_t divide_up(uint32_t a, uint32_t b)
{
    assert(b > 0);
    return a / b + (a % b != 0);
}

/* Leaves each partition's owner where its lane will be. */
static faro_status_t find_owners(faro_routes_t *routes, faro_owner_fn owner, void *arg, int size,
                                 owner_t *owners)
{
    for (uint32_t partition = 0; partition < routes->num_partitions; partition++) {
        int rank = owner(partition, routes->num_partitions, size, arg);
        if (rank == FARO_ALL_RANKS) {
            rank = size;
        } else if (rank < 0 || rank >= size) {
            return faro_fail(
                FARO_ERR_INVALID,
                "the owner function gives partition %u to rank %d, but the ranks are 0 "
                "to %d",
                partition, rank, size - 1);
        }
        routes->of[partition] = (faro_route_t){(uint32_t)rank, owners[rank].count++};
    }
    routes->owners_hash =
        (uint32_t)XXH3_64bits(routes->of, routes->num_partitions * sizeof routes->of[0]);
    return FARO_OK;
}

static void count_lanes(faro_routes_t *routes, int size, owner_t *owners)
{
    const uint32_t lanes_each = (uint32_t)faro_max(FEWEST_LANES_EACH, SHARED_LANES / (size_t)size);
    for (int rank = 0; rank <= size; rank++) {
        owner_t *owner = &owners[rank];
        owner->width = routes->num_partitions <= MOST_PRIVATE_LANES || owner->count == 0
                           ? 1
                           : divide_up(owner->count, lanes_each);
        owner->first_lane = routes->num_lanes;
        owner->before = rank > 0 ? owner[-1].before + owner[-1].count : 0;
        routes->num_lanes += divide_up(owner->count, owner->width);
    }
}

static faro_status_t assign_lanes(faro_routes_t *routes, int rank, int size, const owner_t *owners)
{
    routes->num_own = owners[rank].count;
    routes->local =
        malloc(faro_max(routes->num_own + owners[size].count, 1) * sizeof routes->local[0]);
    routes->lanes = calloc(faro_max(routes->num_lanes, 1), sizeof routes->lanes[0]);
    routes->by_owner = malloc(routes->num_partitions * sizeof routes->by_owner[0]);
    if (routes->lanes == NULL || routes->by_owner == NULL || routes->local == NULL) {
        return faro_fail_no_memory("the table of partitions");
    }
    for (uint32_t partition = 0; partition < routes->num_partitions; partition++) {
        faro_route_t *route = &routes->of[partition];
        const int owner = (int)route->lane;
        assert(owners[owner].width > 0);
        route->lane = owners[owner].first_lane + route->index / owners[owner].width;
        uint32_t *place = &routes->by_owner[owners[owner].before + route->index];
        *place = partition;
        if (owner == rank || owner == size) {
            routes->local[routes->num_local++] = partition;
        }

        faro_lane_t *lane = &routes->lanes[route->lane];
        if (lane->width++ == 0) {
            lane->owner = owner == size ? FARO_ALL_RANKS : owner;
            lane->first_index = route->index;
            lane->partitions = place;
        }
    }
    return FARO_OK;
}

faro_status_t faro_routes_init(faro_routes_t *routes, uint32_t num_partitions, faro_owner_fn owner,
                               void *owner_arg, int rank, int size)
{
    *routes = (faro_routes_t){.num_partitions = num_partitions,
                              .of = malloc(num_partitions * sizeof routes->of[0])};
    owner_t *owners = calloc((size_t)size + 1, sizeof owners[0]);
    faro_status_t status = routes->of != NULL && owners != NULL
                               ? find_owners(routes, owner != NULL ? owner : faro_owner_round_robin,
                                             owner_arg, size, owners)
                               : faro_fail_no_memory("the table of partitions");
    if (status == FARO_OK) {
        count_lanes(routes, size, owners);
        status = assign_lanes(routes, rank, size, owners);
    }
    free(owners);
    if (status != FARO_OK) {
        faro_routes_cleanup(routes);
    }
    return status;
}

void faro_routes_cleanup(faro_routes_t *routes)
{
    free(routes->of);
    free(routes->lanes);
    free(routes->by_owner);
    free(routes->local);
    *routes = (faro_routes_t){0};
}

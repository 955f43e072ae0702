/*
 * Where each partition goes.
 *
 * A lane is a stretch of one owner's partitions that share their blocks. While partitions are few,
 * each has a lane to itself; beyond that they share, so that a writer's open blocks stay few and
 * large. Every rank derives the same lanes.
 */
#ifndef FARO_SHUFFLER_FORMAT_ROUTES_H
#define FARO_SHUFFLER_FORMAT_ROUTES_H

#include <faro/shuffler.h>

/* No partition has this number. In an index entry it marks a discarded slot. */
#define FARO_NO_PARTITION UINT32_MAX

typedef struct faro_route {
    uint32_t lane;
    uint32_t index; /* among its owner's partitions */
} faro_route_t;

typedef struct faro_lane {
    int owner; /* or FARO_ALL_RANKS */
    uint32_t first_index;
    uint32_t width;
    const uint32_t *partitions; /* `width` of them */
} faro_lane_t;

typedef struct faro_routes {
    uint32_t num_partitions;
    faro_route_t *of; /* by partition */
    uint32_t owners_hash;

    uint32_t num_lanes;
    faro_lane_t *lanes; /* by owner, then partition */
    uint32_t *by_owner; /* every partition, in the order of the lanes */

    /* This rank's partitions in ascending order, and how many of them it owns alone. */
    uint32_t *local;
    uint32_t num_local;
    uint32_t num_own;
} faro_routes_t;

/* `id` is the shuffle's, for the message. */
static inline faro_status_t faro_routes_check(const faro_routes_t *routes, uint32_t id,
                                              uint32_t partition)
{
    return partition < routes->num_partitions
               ? FARO_OK
               : faro_fail(FARO_ERR_INVALID, "partition %u is out of range: shuffle %u has %u",
                           partition, id, routes->num_partitions);
}

/* For these, `partition` is in range. */
static inline const faro_lane_t *faro_routes_lane(const faro_routes_t *routes, uint32_t partition)
{
    return &routes->lanes[routes->of[partition].lane];
}

static inline int faro_routes_owner(const faro_routes_t *routes, uint32_t partition)
{
    return faro_routes_lane(routes, partition)->owner;
}

static inline bool faro_routes_is_owner(const faro_routes_t *routes, uint32_t partition, int rank)
{
    const int owner = faro_routes_owner(routes, partition);
    return owner == rank || owner == FARO_ALL_RANKS;
}

/* A number below `num_local` that is a local partition's alone. */
static inline uint32_t faro_routes_local_index(const faro_routes_t *routes, uint32_t partition)
{
    const bool is_broadcast = routes->num_own < routes->num_local &&
                              faro_routes_owner(routes, partition) == FARO_ALL_RANKS;
    return routes->of[partition].index + (is_broadcast ? routes->num_own : 0);
}

#endif

/*
 * Where each partition goes.
 *
 * A lane is a stretch of one rank's partitions that share their blocks. While partitions are few,
 * each has a lane to itself; beyond that they share, so that a writer's open blocks stay few and
 * large. Every rank derives the same lanes.
 */
#ifndef FARO_SHUFFLER_ROUTES_H
#define FARO_SHUFFLER_ROUTES_H

#include <faro/shuffler.h>

typedef struct faro_route {
    uint32_t lane;
    uint32_t index; /* among its owner's partitions */
} faro_route_t;

typedef struct faro_lane {
    int owner;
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
    uint32_t first_local_lane;
    uint32_t num_local_lanes;

    uint32_t *by_owner; /* every partition, in the order of the lanes */
    uint32_t num_local;
    const uint32_t *local;
} faro_routes_t;

faro_status_t faro_routes_init(faro_routes_t *routes, uint32_t num_partitions, faro_owner_fn owner,
                               void *owner_arg, int rank, int size);
void faro_routes_cleanup(faro_routes_t *routes);

/* For these two, `partition` is in range. */
static inline const faro_lane_t *faro_routes_lane(const faro_routes_t *routes, uint32_t partition)
{
    return &routes->lanes[routes->of[partition].lane];
}

static inline int faro_routes_owner(const faro_routes_t *routes, uint32_t partition)
{
    return faro_routes_lane(routes, partition)->owner;
}

#endif

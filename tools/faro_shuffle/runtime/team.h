/*
 * What the ranks do together. Every call here is collective, and gives every rank the same status
 * and message, so that all take the same path and one of them can speak for the job.
 */
#ifndef FARO_SHUFFLE_TEAM_H
#define FARO_SHUFFLE_TEAM_H

#include "tools/common/basics.h"

#include <faro/faro.h>
#include <faro/text.h>

typedef struct team {
    faro_context_t *ctx;
    int rank;
    int size;
    /* A collective has failed here, so this rank is on its own. */
    bool broken;
} team_t;

/* Adds this rank to the message of a failure, unless it is the input's fault (FARO_ERR_INVALID),
 * which reads the same whoever finds it. Not collective. */
faro_status_t team_blame(const team_t *team, faro_status_t status);

/* The failure of the lowest rank that has one, or FARO_OK. A signal counts as a failure. */
faro_status_t team_agree(team_t *team, faro_status_t status);
/* The same, for a failure that has been blamed already, or needs no rank's number. */
faro_status_t team_agree_as_is(team_t *team, faro_status_t status);
/* The same again, but with no notice of signals. */
faro_status_t team_adopt(team_t *team, faro_status_t status);

/* Gives every rank the `size` bytes that rank 0 has there. */
faro_status_t team_share(team_t *team, size_t size, void *bytes);

/* Every rank brings `size` bytes. `all` has room for those of every rank. */
faro_status_t team_gather(team_t *team, const void *mine, size_t size, void *all);

faro_status_t team_reduce(team_t *team, faro_reduce_op_t op, size_t count, uint64_t *values);

/* Overlays the ranks' copies of `bytes`, of which at most one has set each to anything but zero. */
faro_status_t team_merge(team_t *team, size_t size, void *bytes);

/* Zeroed memory for every rank or for none. */
faro_status_t team_allocate(team_t *team, size_t count, size_t size, void *pointer);

#endif

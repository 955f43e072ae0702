/*
 * A collective under way. It takes one or more rounds, in each of which every rank's partial result
 * is merged with all the others. collective.c runs the rounds; a kind says what their data means.
 */
#ifndef FARO_MCA_COMM_ROUND_H
#define FARO_MCA_COMM_ROUND_H

#include "mca/comm/base/collective/collective.h"
#include "mca/comm/base/request.h"

typedef struct faro_collective faro_collective_t;

/* What a rank knows so far in a round: the elements of a reduction, or the records of a gather. */
typedef struct faro_partial {
    char *bytes; /* from malloc */
    size_t size;
} faro_partial_t;

typedef struct faro_collective_ops {
    /* Makes the partial of the first round. The input is the caller's again afterwards. */
    faro_status_t (*begin)(faro_collective_t *collective, const void *input, size_t size);
    /* Adds a peer's partial. Both sides get the same bits, as they agree on whose come first. */
    faro_status_t (*merge)(faro_collective_t *collective, const faro_partial_t *theirs,
                           bool theirs_first);
    /* The partial is complete. Writes the output, or else makes the partial of another round and
     * returns FARO_ERR_AGAIN. On any other failure this rank leaves the job. */
    faro_status_t (*end_round)(faro_collective_t *collective);
} faro_collective_ops_t;

extern const faro_collective_ops_t faro_reduce_ops; /* a barrier reduces no elements */
extern const faro_collective_ops_t faro_gather_ops;

typedef struct faro_step_header {
    uint64_t sequence;
    uint32_t round;
    uint32_t step;
    faro_call_signature_t seen[2]; /* the same twice while all agree */
    uint64_t checksum;             /* of the step's data */
} faro_step_header_t;

struct faro_collective {
    faro_link_t link;
    faro_comm_base_t *base;
    const faro_collective_ops_t *ops;
    faro_request_t *completion; /* NULL once the collective has ended */
    faro_call_signature_t signature;
    faro_step_header_t state;
    bool sent;        /* in the current step */
    unsigned pending; /* requests, all of which end before the round does */
    faro_partial_t partial;
    void *output; /* NULL if the caller has gone */

    /* A gather with large parts: its result, and the region through which peers read that. */
    faro_gathered_t *gathered;
    faro_region_t *region;
    uint64_t checksums; /* the sum of those of the parts that it fetches */
};

faro_status_t faro_partial_append(faro_partial_t *partial, const void *bytes, size_t size);
/* Makes a request that has not been started one of the collective's `pending`. One that
 * `end_round` starts also ends before the next round begins. */
void faro_collective_await(faro_collective_t *collective, faro_request_t *request);
faro_status_t faro_collective_fail_damaged(void);

#endif

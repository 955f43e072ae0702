/* A channel of the context's exchange, driven as a shuffler would, with every chunk checked. */
#ifndef FARO_CONFORM_FLOW_H
#define FARO_CONFORM_FLOW_H

#include "probe.h"

#include <faro/mpe.h>

typedef struct flow {
    probe_t *probe;
    faro_exchange_t *exchange;
    faro_channel_t *channel;
    uint64_t seed;
    size_t count; /* of chunks from each rank to each of its neighbours */

    size_t sent[2]; /* to the next rank, and to the previous if that is another */
    unsigned char *seen;
    size_t received;
    bool finished;
    bool ended;
    faro_buffer_t *kept; /* the largest payload so far, or NULL */
    uint64_t kept_seed;
    size_t kept_size;

    atomic_size_t notices;
    atomic_bool closed;
} flow_t;

/* Flows with different seeds carry different bytes. */
flow_t *flow_open(probe_t *probe, uint32_t id, const char *signature, uint64_t seed, size_t count);
void flow_close(flow_t *flow);

/* Does all that can be done now. FARO_OK once the channel is idle, FARO_ERR_AGAIN until then, or
 * the channel's failure. */
faro_status_t flow_advance(flow_t *flow);
/* Advances, again after each `notify` and never without one, until the channel is idle or fails. */
faro_status_t flow_run(flow_t *flow);

#endif

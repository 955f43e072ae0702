/* The state of a channel's pipes, shared by the files that implement them. */
#ifndef FARO_MCA_MPE_PIPE_STATE_H
#define FARO_MCA_MPE_PIPE_STATE_H

#include "mca/mpe/base/pipe/pipes.h"
#include "mca/mpe/base/pipe/ring.h"
#include "opal/util/checksum.h"

#include <faro/hosts.h>

/* A chunk's metadata. It ends before `offer` unless it has one. */
typedef struct faro_pipe_header {
    uint64_t checksum; /* of the rest of the header */
    uint64_t sequence;
    uint64_t size;
    uint64_t data_checksum;
    uint32_t label;
    uint32_t has_data_checksum;
    faro_ring_offer_t offer;
} faro_pipe_header_t;

/* The two pipes between this rank and one peer. Records are numbered from 1. */
typedef struct faro_pipe {
    uint64_t sent;
    uint64_t writable; /* the last record that is known to have a free slot; 0 until the move */
    faro_ring_t outgoing;

    uint64_t taken;
    faro_ring_t incoming;
} faro_pipe_t;

struct faro_pipes {
    faro_exchange_t *exchange;
    faro_channel_t *channel;
    faro_services_t *services;
    faro_pipes_config_t config;
    int size;

    bool uses_rings;
    size_t local_capacity;
    size_t remote_capacity;

    atomic_bool has_news; /* the channel has notified us */
    bool may_be_sending;  /* on the channel */
    bool has_rings;       /* in either direction */
    int *ring_writers;    /* the peers that have an `incoming` ring */
    size_t num_ring_writers;
    faro_pipe_t of[];
};

/* Has the channel read again, and keeps a waiting thread awake for that. `arg` is the pipes. */
void faro_pipes_on_news(void *arg);

static inline uint64_t faro_pipe_header_checksum(const faro_pipe_header_t *header, size_t size)
{
    return faro_checksum(&header->sequence, size - offsetof(faro_pipe_header_t, sequence), 0);
}

static inline bool faro_pipes_is_local(const faro_pipes_t *pipes, int rank)
{
    return faro_host_is_local(pipes->services->hosts, rank);
}

#endif

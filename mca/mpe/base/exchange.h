/* The state of a context's exchange, shared by the files of mpe/base. The engine's lock guards all
 * of it. */
#ifndef FARO_MCA_MPE_EXCHANGE_H
#define FARO_MCA_MPE_EXCHANGE_H

#include "mca/mpe/base/base.h"
#include "mca/mpe/base/wire.h"
#include "opal/progress/loop.h"
#include "opal/util/error.h"

#include <faro/mpe_plugin.h>

typedef struct faro_mpe faro_mpe_t;

typedef struct faro_mpe_config {
    int64_t credits;
    size_t window;
} faro_mpe_config_t;

/* One component in use. */
struct faro_mpe_base {
    faro_mpe_t *mpe;
    const faro_plugin_t *plugin;
    const faro_mpe_ops_t *ops;
    void *module;
    uint32_t route; /* names the component on the wire */
    faro_task_t task;
};

/* One channel's dealings with one peer. */
typedef struct faro_mpe_link {
    uint64_t sent;
    uint64_t arrived;
    uint64_t expected; /* known once `finished` */
    uint32_t credits;
    uint32_t owed; /* credits to give back */
    uint32_t sending;
    uint32_t fetching;
    bool opened;
    bool finished;
} faro_mpe_link_t;

/* A channel exists from the first word of it, from any rank, until this rank has closed it and its
 * operations have ended. */
struct faro_channel {
    faro_mpe_t *mpe;
    faro_link_t of_id;  /* in its id's list, until closed */
    faro_link_t of_mpe; /* in mpe->channels */
    faro_link_t stalled;
    uint32_t id;
    uint32_t use;

    bool is_open;
    bool is_closed;
    bool finishing;
    void (*notify)(void *arg);
    void *notify_arg;
    faro_failure_t failure;

    /* The first signature that was heard of, and whose it is. */
    char signature[FARO_MPE_MAX_SIGNATURE];
    int signer;

    size_t awaited;      /* peers from which more will come */
    size_t pending;      /* operations and control messages that have not completed */
    faro_link_t offered; /* of faro_mpe_op_t */
    faro_link_t arrived; /* likewise */
    faro_mpe_op_t *lent; /* holds the metadata that `receive` gave out */
    faro_mpe_link_t links[];
};

struct faro_mpe_op {
    faro_link_t link;
    faro_channel_t *channel;
    faro_mpe_base_t *carrier;
    void *offer;
    faro_memory_kind_t kind;
    size_t pinned; /* what the buffer manager counts as in transit */
    faro_chunk_t chunk;
    uint64_t metadata[];
};

/* What this rank knows of a peer, whatever the channel. */
typedef struct faro_mpe_peer {
    uint64_t controls_sent;
    uint64_t controls_received;
    uint64_t controls_in_all; /* known once `leaving` */
    bool leaving;
    /* Once this is a failure, no channel that still needs the peer can succeed. */
    faro_status_t fate;
    char *reason; /* may be NULL */
} faro_mpe_peer_t;

/* The payload bytes that are in transit in one direction, over all channels. */
typedef struct faro_mpe_window {
    size_t used;
    size_t size;
    /* A link with nothing in transit may move a chunk of up to `always` bytes, however full the
     * window is, and a larger one while the total stays within `most`. */
    size_t always;
    size_t most;
} faro_mpe_window_t;

struct faro_mpe {
    faro_exchange_t table;
    faro_services_t *services;
    comm_engine_t *engine;
    faro_tag_t tag;
    int rank;
    int size;
    const int *order; /* the engine's order of peers */
    uint32_t credits;

    faro_mpe_base_t *carriers;
    size_t num_carriers;

    void *ids; /* a tsearch tree of every id that was ever used */
    faro_link_t channels;
    faro_link_t stalled;    /* channels that wait for room in a window */
    faro_link_t in_transit; /* operations that a component holds */
    faro_mpe_window_t outgoing;
    faro_mpe_window_t incoming;
    faro_mpe_peer_t *peers;
    bool left;
};

static inline faro_mpe_t *faro_mpe_of(faro_exchange_t *exchange)
{
    return FARO_CONTAINER_OF(exchange, faro_mpe_t, table);
}

static inline bool faro_mpe_can(const faro_mpe_ops_t *ops, faro_mpe_capability_t capability)
{
    return (ops->capabilities & capability) != 0;
}

static inline bool faro_mpe_link_is_complete(const faro_mpe_link_t *link)
{
    return link->finished && link->arrived == link->expected;
}

/* registry.c */

/* The next use of `id` on this rank. */
faro_status_t faro_mpe_next_channel(faro_mpe_t *mpe, uint32_t id, faro_channel_t **channel);
/* The channel that a peer speaks of. FARO_END if this rank has closed it. */
faro_status_t faro_mpe_find_channel(faro_mpe_t *mpe, uint32_t id, uint32_t use,
                                    faro_channel_t **channel);
/* The same if it is open, or else NULL. */
faro_channel_t *faro_mpe_find_open_channel(faro_mpe_t *mpe, uint32_t id, uint32_t use);
/* Frees a closed channel if nothing is pending, or else tells its owner to look at it. */
void faro_channel_changed(faro_channel_t *channel);
void faro_mpe_free_channels(faro_mpe_t *mpe);

/* channel.c */

void faro_channel_fill_table(faro_exchange_t *table);

/* control.c */

void faro_mpe_on_control(faro_mpe_t *mpe, const faro_am_t *message);
/* Tells every peer that the channel is open, or that this rank has sent all. */
void faro_channel_announce(faro_channel_t *channel, faro_mpe_control_kind_t kind);
void faro_channel_return_credit(faro_channel_t *channel, int peer);
/* Fails the channel on every rank, for the reason in this thread's message. */
void faro_channel_fail(faro_channel_t *channel, faro_status_t status);
void faro_channel_check_signature(faro_channel_t *channel, int rank, const char *signature);
/* Fails the channel if it needs a peer that is gone. */
void faro_channel_check_peers(faro_channel_t *channel);
/* Gives up on a peer, for the reason in this thread's message. */
void faro_mpe_give_up(faro_mpe_t *mpe, int peer, faro_status_t status);

/* transit.c */

/* Whether a caller's chunk has all the fields of the first release. */
faro_status_t faro_mpe_check_chunk(const faro_chunk_t *chunk);
/* The record holds no reference to the payload yet. */
faro_status_t faro_mpe_create_op(faro_channel_t *channel, const faro_chunk_t *chunk,
                                 faro_mpe_op_t **op);
/* Takes the reference. The bytes count as in transit until the record is freed, which for a chunk
 * that has arrived is at the next `receive`: by then they lie where they can spill. */
void faro_mpe_hold_payload(faro_mpe_op_t *op, faro_buffer_t *payload);
void faro_mpe_free_op(faro_mpe_op_t *op);
/* `in_transit` counts the link's own chunks, so that no stalled peer or channel stops another. A
 * channel that is refused is notified when there may be room. */
bool faro_mpe_window_admits(faro_channel_t *channel, const faro_mpe_window_t *window,
                            uint32_t in_transit, size_t size);
void faro_mpe_begin_transit(faro_mpe_op_t *op, faro_mpe_window_t *window, uint32_t *in_transit);
void faro_mpe_end_transit(faro_mpe_op_t *op, faro_mpe_window_t *window, uint32_t *in_transit);

/* send.c */

void faro_send_fill_table(faro_exchange_t *table);

/* receive.c */

void faro_receive_fill_table(faro_exchange_t *table);
/* Counts a peer off once its marker and all of its chunks are here. */
void faro_channel_check_link(faro_channel_t *channel, int peer);
/* Refuses what was offered, and drops what has arrived. */
void faro_channel_drop_chunks(faro_channel_t *channel);

/* carrier.c */

faro_status_t faro_mpe_send_framed(faro_mpe_t *mpe, int peer, uint32_t route, const void *header,
                                   size_t header_size, const void *data, size_t data_size,
                                   faro_done_fn done, void *arg);
void faro_mpe_on_message(comm_engine_t *engine, const faro_am_t *message, void *arg);

#endif

/* The state of a context's exchange, shared by the files of mpe/base. The engine's lock guards all
 * of it. */
#ifndef FARO_MCA_MPE_EXCHANGE_H
#define FARO_MCA_MPE_EXCHANGE_H

#include "mca/mpe/base/base.h"
#include "mca/mpe/base/partners.h"
#include "mca/mpe/base/uses.h"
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

/* The bytes that are in transit in one direction, over all channels: see window.c. */
typedef struct faro_mpe_window {
    size_t size;
    size_t most; /* how far large chunks may take `used` */
    size_t used;
    size_t reserve_used;
    /* Flows with nothing in transit that have a small chunk, or a large one, to move. */
    faro_link_t waiting_small;
    faro_link_t waiting_large;
} faro_mpe_window_t;

/* A channel's chunks to one peer, or from it. */
typedef struct faro_mpe_flow {
    faro_channel_t *channel;
    faro_mpe_window_t *window;
    uint32_t in_transit;
    bool was_refused;
    faro_link_t waiting; /* in one of the window's lists, for `wanted` bytes */
    size_t wanted;
} faro_mpe_flow_t;

/* What a channel keeps for a peer that it writes to or hears from. */
typedef struct faro_mpe_peer {
    int rank; /* first: a pointer to a rank serves as a key */
    faro_link_t of_channel;

    uint64_t sent;
    uint32_t credits;
    bool was_asked; /* for credit, by this rank */
    bool has_granted;
    faro_mpe_flow_t sending;

    bool has_asked;
    uint32_t granted; /* how many chunks it may have outstanding */
    uint32_t taken;   /* of those, since it was last granted any */
    faro_mpe_flow_t fetching;
    uint64_t arrived;
    /* Lists of faro_mpe_op_t, in the order of their sending. */
    faro_link_t offered;
    faro_link_t early;       /* they have overtaken a chunk, and wait for it */
    faro_link_t of_offering; /* in the channel's list, while it has offers */
} faro_mpe_peer_t;

/* How far a channel has come in counting its chunks: see finish.c. */
typedef struct faro_mpe_finish {
    bool has_begun;
    unsigned steps_sent;
    uint64_t steps_heard; /* a bit for each */
    uint64_t expected;    /* chunks for this rank; final once every step has been heard */
    /* The counts that this rank has yet to pass on. */
    faro_mpe_count_t *counts;
    size_t num_counts;
    faro_link_t in_flight; /* steps that the engine is sending */
} faro_mpe_finish_t;

/* A channel exists from the first message about it, or its opening, until this rank has closed it
 * and its operations have ended. */
struct faro_channel {
    faro_mpe_channel_key_t key; /* first: a pointer to it serves as a key */
    faro_mpe_t *mpe;
    faro_link_t of_mpe;

    bool is_open;
    bool is_closed;
    void (*notify)(void *arg);
    void *notify_arg;
    bool has_own_reserve; /* for what it sends: see window.c */
    faro_failure_t failure;
    uint32_t failure_label; /* the user's own, which travels with the failure; else 0 */

    /* The first signature that was heard of, and whose it is. */
    char signature[FARO_MPE_MAX_SIGNATURE];
    int signer;
    char noun[FARO_MPE_MAX_NOUN];

    void *peers_by_rank; /* a tsearch tree */
    faro_link_t peers;
    faro_mpe_finish_t finish;

    size_t pending; /* operations and control messages that have not completed */
    size_t sending; /* chunks among those */
    bool awaits_sends;
    uint64_t num_arrived;
    faro_link_t offering;   /* of faro_mpe_peer_t */
    faro_link_t arrived;    /* of faro_mpe_op_t */
    faro_mpe_op_t *current; /* holds the metadata that `receive` gave out */
};

struct faro_mpe_op {
    faro_link_t link;
    faro_channel_t *channel;
    faro_mpe_peer_t *peer;
    faro_mpe_base_t *carrier;
    void *offer;
    uint64_t number; /* among the chunks from its peer */
    faro_memory_kind_t kind;
    size_t pinned;   /* what the buffer manager counts as in transit */
    size_t cost;     /* what a window counts */
    size_t *account; /* of that window, or NULL in a channel's own reserve */
    faro_chunk_t chunk;
    uint64_t metadata[];
};

struct faro_mpe {
    faro_exchange_t table;
    faro_services_t *services;
    comm_engine_t *engine;
    faro_tag_t tag;
    int rank;
    int size;
    faro_mpe_ring_t ring;

    faro_mpe_base_t *carriers;
    size_t num_carriers;

    faro_mpe_uses_t uses;
    void *unclosed; /* a tsearch tree of the channels that this rank has not closed */
    faro_link_t channels;
    faro_link_t in_transit; /* operations that a component holds */

    uint32_t credits;
    size_t granted; /* to all peers of all channels */
    faro_mpe_window_t outgoing;
    faro_mpe_window_t incoming;
    faro_task_t waker; /* notifies the channels that wait for a window */

    /* Once this is set, no channel that still needs another rank can succeed. */
    faro_failure_t failure;
};

static inline faro_mpe_t *faro_mpe_of(faro_exchange_t *exchange)
{
    return FARO_CONTAINER_OF(exchange, faro_mpe_t, table);
}

static inline faro_mpe_peer_t *faro_mpe_peer_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_mpe_peer_t, of_channel);
}

static inline bool faro_mpe_can(const faro_mpe_ops_t *ops, faro_mpe_capability_t capability)
{
    return (ops->capabilities & capability) != 0;
}

static inline bool faro_channel_has_failed(const faro_channel_t *channel)
{
    return channel->failure.status != FARO_OK;
}

/* registry.c */

/* The next use of `id` on this rank. */
faro_status_t faro_mpe_next_channel(faro_mpe_t *mpe, uint32_t id, faro_channel_t **channel);
/* The channel that a peer speaks of. FARO_END if this rank has closed it. */
faro_status_t faro_mpe_need_channel(faro_mpe_t *mpe, faro_mpe_channel_key_t key,
                                    faro_channel_t **channel);
/* The same if it is open, or else NULL. */
faro_channel_t *faro_mpe_find_open_channel(faro_mpe_t *mpe, faro_mpe_channel_key_t key);
/* Marks a channel as closed, so that no message finds it any more. */
void faro_channel_unregister(faro_channel_t *channel);
/* Frees a closed channel if nothing is pending, or else tells its owner to look at it. */
void faro_channel_changed(faro_channel_t *channel);
void faro_mpe_free_channels(faro_mpe_t *mpe);
/* NULL if the channel has had nothing to do with that rank. */
faro_mpe_peer_t *faro_channel_find_peer(const faro_channel_t *channel, int rank);
/* Makes the state on its first use. If it cannot, it fails the channel and returns NULL. */
faro_mpe_peer_t *faro_channel_need_peer(faro_channel_t *channel, int rank);

/* channel.c */

void faro_channel_fill_table(faro_exchange_t *table);

/* describe.c */

void faro_channel_describe(faro_exchange_t *exchange, faro_channel_t *channel, size_t size,
                           char *text);

/* control.c */

faro_mpe_control_t faro_channel_control(const faro_channel_t *channel,
                                        faro_mpe_control_kind_t kind);
faro_status_t faro_mpe_send_control(faro_mpe_t *mpe, int rank, const faro_mpe_control_t *control,
                                    const void *data, size_t data_size, faro_done_fn done,
                                    void *arg);
void faro_mpe_on_control(faro_mpe_t *mpe, const faro_am_t *message);
void faro_channel_check_signature(faro_channel_t *channel, int rank, const char *signature);

/* credit.c */

/* For a channel that has just been opened: grants credit to the neighbours, and to the ranks that
 * have asked. */
void faro_channel_grant_first_credits(faro_channel_t *channel);
/* Asks for credit, unless it is coming anyway. */
void faro_channel_ask(faro_channel_t *channel, faro_mpe_peer_t *peer);
void faro_channel_on_ask(faro_channel_t *channel, int rank);
void faro_channel_on_grant(faro_channel_t *channel, int rank, uint32_t credits);
/* One of the peer's chunks has been taken. */
void faro_channel_return_credit(faro_channel_t *channel, faro_mpe_peer_t *peer);

/* finish.c */

void faro_channel_begin_finish(faro_channel_t *channel);
void faro_channel_on_finish(faro_channel_t *channel, const faro_mpe_control_t *control,
                            const faro_am_t *message);
/* Whether it is known how many chunks come, and whether they all have. */
bool faro_channel_knows_count(const faro_channel_t *channel);
bool faro_channel_has_all_chunks(const faro_channel_t *channel);
/* Fails the channel if more chunks have come than were sent. */
void faro_channel_check_count(faro_channel_t *channel);
void faro_channel_cleanup_finish(faro_channel_t *channel);

/* failure.c */

/* Fails the channel on every rank, for the reason in this thread's message. */
void faro_channel_fail(faro_channel_t *channel, faro_status_t status);
/* Tells one rank that the channel has failed. */
void faro_channel_tell_failure(faro_channel_t *channel, int rank);
void faro_channel_on_cancel(faro_channel_t *channel, const faro_mpe_control_t *control,
                            const faro_am_t *message);
/* Fails the channel if the exchange has failed, and the channel still needs another rank. */
void faro_channel_check_exchange(faro_channel_t *channel);
/* Fails the exchange, for the reason in this thread's message. */
void faro_mpe_fail(faro_mpe_t *mpe, faro_status_t status);
/* The same where a message had to be dropped, whose sender is told if it has a channel. */
void faro_mpe_fail_and_answer(faro_mpe_t *mpe, faro_status_t status, int rank,
                              const faro_mpe_control_t *dropped);

/* op.c */

/* Whether a caller's chunk has all the fields of the first release. */
faro_status_t faro_mpe_check_chunk(const faro_chunk_t *chunk);
/* The record holds no reference to the payload yet. */
faro_status_t faro_mpe_create_op(faro_channel_t *channel, faro_mpe_peer_t *peer,
                                 const faro_chunk_t *chunk, faro_mpe_op_t **op);
/* Takes the reference. The bytes count as in transit until the record is freed, which for a chunk
 * that has arrived is at the next `receive`: by then they lie where they can spill. */
void faro_mpe_hold_payload(faro_mpe_op_t *op, faro_buffer_t *payload);
void faro_mpe_free_op(faro_mpe_op_t *op);

/* window.c */

void faro_mpe_init_windows(faro_mpe_t *mpe, size_t size);
/* Whether a payload of this size may move now. If not, the channel is notified when it might. */
bool faro_mpe_flow_admits(faro_mpe_flow_t *flow, size_t size);
void faro_mpe_begin_transit(faro_mpe_op_t *op, faro_mpe_flow_t *flow);
void faro_mpe_end_transit(faro_mpe_op_t *op, faro_mpe_flow_t *flow);
/* Takes a channel that will move nothing more out of the windows' lists. */
void faro_channel_stop_waiting(faro_channel_t *channel);

/* send.c */

void faro_send_fill_table(faro_exchange_t *table);

/* receive.c */

void faro_receive_fill_table(faro_exchange_t *table);
/* Refuses what was offered, and drops what has arrived. */
void faro_channel_drop_chunks(faro_channel_t *channel);

/* carrier.c */

faro_status_t faro_mpe_send_framed(faro_mpe_t *mpe, int peer, uint32_t route, const void *header,
                                   size_t header_size, const void *data, size_t data_size,
                                   faro_done_fn done, void *arg);
void faro_mpe_on_message(comm_engine_t *engine, const faro_am_t *message, void *arg);

#endif

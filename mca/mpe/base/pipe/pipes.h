/*
 * Pipes: an ordered stream of records to each peer, over one channel, for data that is consumed as
 * it arrives.
 *
 * Records start as chunks of the channel, with its credits. Within a host, a pipe that is in use
 * moves into a ring of shared blocks (ring.h), which are reused while they are still in cache:
 *
 *     writer                                       reader
 *     chunks 1, 2, 3 ----------------------------> takes them in order
 *     chunk 4, with the offer of a ring ---------> attaches it, if it can
 *     chunks, until the ring says that it is attached
 *     slots of the ring, from then on ...........> reads them in place
 *
 * Failures travel on the channel in either case. One thread uses the pipes at a time, and nothing
 * here waits for a peer.
 */
#ifndef FARO_MCA_MPE_PIPES_H
#define FARO_MCA_MPE_PIPES_H

#include "opal/util/services.h"

#include <faro/mpe.h>

typedef struct faro_pipes faro_pipes_t;

typedef struct faro_pipes_config {
    /* As in faro_channel_config_t. */
    uint32_t id;
    const char *noun;
    const char *signature;
    /* Records are as large as suits the way to each peer, within these bounds. The least wins. */
    size_t least_capacity;
    size_t most_capacity;
} faro_pipes_config_t;

typedef struct faro_pipe_record {
    int peer;
    uint32_t label; /* the user's own */
    faro_path_t path;
    const void *data;      /* 16-byte aligned */
    size_t size;           /* at least 1 */
    faro_buffer_t *buffer; /* that `data` is the start of; NULL in a ring */
} faro_pipe_record_t;

faro_status_t faro_pipes_open(faro_exchange_t *exchange, const faro_pipes_config_t *config,
                              faro_pipes_t **pipes);
/* Fails the channel on every rank with this status, this thread's message and a label of the user's
 * own, unless it has failed already. Returns the channel's failure, with its message. */
faro_status_t faro_pipes_fail(faro_pipes_t *pipes, faro_status_t status, uint32_t label);
/* After faro_pipes_fail: the label of the channel's failure, or 0 if it came with none. */
uint32_t faro_pipes_failure_label(const faro_pipes_t *pipes);
/* After faro_pipes_fail. Peers can still read what lies in their rings. */
void faro_pipes_close(faro_pipes_t *pipes);

/* The largest record for a peer. For this rank, a size that stays in cache. */
size_t faro_pipes_capacity(const faro_pipes_t *pipes, int rank);

/* Writing in place. If the peer's ring is in use and has a free block, `reserve` returns it, and
 * otherwise NULL. It changes nothing: the block is the same until a record is sent to the peer. */
char *faro_pipes_reserve(faro_pipes_t *pipes, int peer);
void faro_pipes_commit(faro_pipes_t *pipes, int peer, uint32_t label, size_t size);
/* Whether the pipe has moved into a ring, and that has no free block. */
bool faro_pipes_is_full(faro_pipes_t *pipes, int peer);

/* Sends the record's buffer, which must not change afterwards, and sets its path. FARO_ERR_AGAIN if
 * the peer has no room, which `can_send` tells beforehand. Only a chunk can have a checksum. */
bool faro_pipes_can_send(faro_pipes_t *pipes, int peer, size_t size);
faro_status_t faro_pipes_send(faro_pipes_t *pipes, faro_pipe_record_t *record, bool with_checksum);

/* Whether peers can get all that was sent with no more help from this rank. */
bool faro_pipes_is_flushed(faro_pipes_t *pipes);

/* Takes a record: its data is valid during the call, unless the buffer is retained. For a record in
 * a ring it may return FARO_END, which leaves it there to be offered again. */
typedef faro_status_t (*faro_pipe_fn)(faro_pipe_record_t *record, void *arg);

/* Hands over records that have arrived, each peer's in order, and returns the first failure of
 * `take` or of the channel. It does not turn the progress loop, and is cheap if there is nothing to
 * do. */
faro_status_t faro_pipes_receive(faro_pipes_t *pipes, faro_pipe_fn take, void *arg);

/* As faro_loop_wait, or faro_loop_wait_in_passing, but also for what happens in rings. */
typedef enum faro_pipes_waiter { FARO_PIPES_EXPLICIT, FARO_PIPES_IN_PASSING } faro_pipes_waiter_t;
faro_status_t faro_pipes_wait(faro_pipes_t *pipes, faro_pipes_waiter_t waiter,
                              bool (*done)(void *arg), void *arg, int64_t timeout_ms);

#endif

/*
 * The aggregator's state, shared by the files that implement it.
 *
 *     push --> bucket of the rank --full--> pipe ~~~> pipe --> on_items
 *                       \--> backlog -------/           \--> held, if its round has not begun
 *
 * A bucket fills a block of the pipe's ring where it can, and otherwise a buffer. Backlogs and held
 * records can spill. Nothing runs in the background: all happens inside `push` and `end_round`.
 */
#ifndef FARO_SHUFFLER_AGGREGATOR_H
#define FARO_SHUFFLER_AGGREGATOR_H

#include "mca/mpe/base/pipe/pipes.h"
#include "opal/util/error.h"
#include "shuffler/aggregator/deal.h"
#include "shuffler/aggregator/queues.h"
#include "shuffler/runtime/context.h"

#include <faro/aggregator.h>

/* A record's label is its kind, plus the parity of its round: no rank is two rounds ahead. */
typedef enum faro_record_kind {
    FARO_RECORD_ITEMS = 0,
    FARO_RECORD_COUNTS = 2,
    FARO_RECORD_CONSUMED = 4
} faro_record_kind_t;

static inline faro_record_kind_t faro_record_kind(const faro_pipe_record_t *record)
{
    return (faro_record_kind_t)(record->label & ~1U);
}

/* The items of one round for one rank. */
typedef struct faro_bucket {
    char *start;           /* of its open block, or NULL */
    faro_buffer_t *buffer; /* that block, unless it lies in a ring */
    uint64_t sealed;       /* bytes, in the round so far */
    size_t backlog;        /* records that wait in its queue */
    bool is_absent;        /* the rank has been waited for in vain, and has taken nothing since */
} faro_bucket_t;

/* What this rank pushes in one round. */
typedef struct faro_round {
    unsigned parity;
    uint64_t pushed;
    /* By rank. The spaces lie apart, since they are all that the inner loop of a push touches. */
    faro_bucket_space_t *spaces;
    faro_bucket_t *buckets;
    faro_outbox_t *backlogs;
    size_t unspilled; /* bytes that `push` has added to those since they were empty or spilled */
    /* The ranks whose buckets have a backlog. */
    int *waiting;
    size_t num_waiting;
} faro_round_t;

/* What some ranks pushed in a round: bytes for one certain peer, and items in all. */
typedef struct faro_round_count {
    uint64_t bytes;
    uint64_t total;
} faro_round_count_t;

/* How far the end of a round has come; round.c has the protocol. */
typedef struct faro_round_end {
    uint64_t bytes_delivered; /* from peers */
    /* By the logarithm of the sender's distance. */
    uint32_t counts_received[32];
    /* The distances from which CONSUMED has come, as bits. */
    uint32_t consumed;
} faro_round_end_t;

struct faro_aggregator {
    faro_dependent_t dependent; /* it is calling back while `on_items` runs */
    faro_context_t *ctx;
    uint32_t id;
    size_t item_size;
    faro_items_fn on_items;
    void *arg;
    faro_pipes_t *pipes;
    faro_store_t *store;
    faro_outbox_t *held; /* records of the next round, by source */

    faro_round_t current;
    faro_round_t next;        /* takes what `on_items` pushes */
    faro_buffer_t *own_block; /* delivered, and kept for the next items to this rank; or NULL */
    faro_round_end_t end;
    faro_round_count_t *counts; /* by a rank's distance above this one */

    bool holds_next;    /* records of the next round have come */
    bool holds_current; /* those have yet to be delivered, now that it has begun */
    unsigned pushes;    /* since the last look for arrivals */
    uint64_t moves;     /* changes whenever a record is sent or taken */

    /* Once `failure` is set, whether it belongs to the round after the current one. */
    bool fails_next_round;
    faro_failure_t failure;
};

static inline bool faro_aggregator_is_delivering(const faro_aggregator_t *aggregator)
{
    return aggregator->dependent.is_calling_back;
}

/* aggregator.c */

/* Fails the aggregator on every rank for the reason in this thread's message, unless it has failed
 * already. Returns its failure. The functions below leave that to the public calls. */
faro_status_t faro_aggregator_fail(faro_aggregator_t *aggregator, faro_status_t status);
/* For a public call: says what is wrong, if anything. */
faro_status_t faro_aggregator_check(const faro_aggregator_t *aggregator);

/* bucket.c */

/* Gives a bucket that has no block an empty one. */
faro_status_t faro_bucket_open(faro_aggregator_t *aggregator, faro_round_t *round, int rank);
/* Passes a bucket's items on, and leaves it with no block. Those of the current round for this rank
 * are delivered. */
faro_status_t faro_bucket_seal(faro_aggregator_t *aggregator, faro_round_t *round, int rank);
/* Sends a peer a record of the current round, after its items. Its bucket has no block. */
faro_status_t faro_bucket_send(faro_aggregator_t *aggregator, int peer, faro_record_kind_t kind,
                               const void *data, size_t size);
/* Sends what the peers have room for, of the current round's backlogs, and delivers one block of
 * this rank's own. */
faro_status_t faro_buckets_send_backlogs(faro_aggregator_t *aggregator);

/* deliver.c */

faro_status_t faro_aggregator_deliver(faro_aggregator_t *aggregator,
                                      const faro_pipe_record_t *record);
/* Sends backlogs, and takes what has arrived. It does not turn the progress loop. */
faro_status_t faro_aggregator_advance(faro_aggregator_t *aggregator);

/* Advances until the goal holds. With a timeout, it waits as part of a push, and gives
 * FARO_END once that is over. */
typedef bool (*faro_goal_fn)(faro_aggregator_t *aggregator, size_t arg);
faro_status_t faro_aggregator_await(faro_aggregator_t *aggregator, faro_goal_fn goal, size_t arg,
                                    int64_t timeout_ms);

/* round.c */

/* Takes a record of the current round that holds no items. */
faro_status_t faro_round_take_control(faro_aggregator_t *aggregator, faro_record_kind_t kind,
                                      const faro_pipe_record_t *record);

#endif

/*
 * The shuffler's state, shared by the files that implement it.
 *
 *     writer --sink--> outbox --pump--> exchange ~~~> exchange --pump--> incoming --> reader
 *                 \--> incoming, if the partition is local
 *
 * The order of all locks, outermost first. Only the first is held across a disk read or write, or
 * a wait for a device.
 *
 *     1. the buffer manager's spill lock
 *     2. a shuffler's incoming messages: the reading lock, and then the other
 *     3. an inbox or an outbox
 *     4. the engine's, which is the loop's and guards the exchange
 *     5. the accelerator's
 *     6. the context's list of dependents
 *     7. a shuffler
 *     8. its set of writers, or the spill file's zones
 *     9. the leaves: the pools, a meter, the loop's tasks
 */
#ifndef FARO_SHUFFLER_SHUFFLER_H
#define FARO_SHUFFLER_SHUFFLER_H

#include "opal/progress/loop.h"
#include "shuffler/incoming.h"
#include "shuffler/runtime/context.h"
#include "shuffler/store/outbox.h"
#include "shuffler/write/writers.h"

/* A shuffler passes through these in order, but skips to CONCLUDED when it fails. */
typedef enum faro_stage {
    FARO_STAGE_INSERTING,
    FARO_STAGE_SEALING,   /* insert_finished is sealing the last blocks */
    FARO_STAGE_DRAINING,  /* all that this rank will send is in the outbox */
    FARO_STAGE_CONCLUDED, /* the outcome is final */
    FARO_STAGE_REPORTED   /* and the callback has returned */
} faro_stage_t;

/* What only the pump uses. */
typedef struct faro_pump {
    faro_task_t task;
    bool has_sent_all;
    bool was_refused; /* by the exchange, in this round of sending */
    /* The peers that have had the first chunk of the broadcast: so many after this rank. */
    int num_reached;
    uint32_t *sequences; /* in a stream: how many chunks each rank has been sent */
    faro_range_t stall;
} faro_pump_t;

struct faro_shuffler {
    faro_shuffler_head_t head;
    faro_context_t *ctx;
    faro_dependent_t dependent;
    uint32_t id;
    bool is_stream;
    faro_routes_t routes;
    faro_exchange_t *exchange;
    faro_channel_t *channel;
    faro_finished_fn on_finished;
    void *finished_arg;

    faro_store_t *store;
    faro_meter_t *meter; /* the store's */
    faro_writers_t writers;
    faro_outbox_t *outbox; /* its keys are ranks, and FARO_ALL_RANKS */
    faro_incoming_t incoming;
    faro_pump_t pump;
    faro_loan_port_t loan_port;
    faro_range_t life;

    /* Changed under the lock. `failure` never changes once `has_failed`. */
    pthread_mutex_t lock;
    _Atomic faro_stage_t stage;
    atomic_bool has_failed;
    faro_failure_t failure;
    const char *cause; /* within `failure`: what the exchange is told */
    /* While the callback runs: on which thread, and where to say that it destroyed the shuffler. */
    pthread_t reporter;
    bool *destroyed;
};

/* What stays on a rank is both sent and received. */
static inline void faro_shuffler_count_local(const faro_shuffler_t *shuffler, uint64_t messages,
                                             uint64_t bytes)
{
    const int rank = shuffler->ctx->rank;
    faro_count_chunk(shuffler->meter, FARO_SENT, rank, FARO_PATH_LOCAL, messages, bytes);
    faro_count_chunk(shuffler->meter, FARO_RECEIVED, rank, FARO_PATH_LOCAL, messages, bytes);
}

/* state.c */

/* Has the pump run. This and the next take `void *` so that they can serve as callbacks. */
void faro_shuffler_schedule(void *arg);
/* Fails the shuffle for the reason in this thread's message, unless it has failed or concluded. It
 * leaves that message, and does not look at the shuffler again. */
void faro_shuffler_record_failure(void *shuffler, faro_status_t status);
/* The same, but it returns `status`, or the shuffle's failure with its message. */
faro_status_t faro_shuffler_raise(faro_shuffler_t *shuffler, faro_status_t status);
/* Passes on what a slot of the exchange returned. A failure is the shuffle's, in the exchange's own
 * words. */
faro_status_t faro_shuffler_hear(faro_shuffler_t *shuffler, faro_status_t status);

/* Each says what is wrong, if anything. */
faro_status_t faro_shuffler_check(const faro_shuffler_t *shuffler);
faro_status_t faro_shuffler_check_inserting(faro_shuffler_t *shuffler);
faro_status_t faro_shuffler_check_finished(faro_shuffler_t *shuffler);
faro_status_t faro_shuffler_check_readable(faro_shuffler_t *shuffler, uint32_t partition);
/* Says in the message of a FARO_ERR_TIMEOUT what the shuffle waits for. */
faro_status_t faro_shuffler_explain_wait(faro_shuffler_t *shuffler, faro_status_t status,
                                         int64_t timeout_ms);

/* sink.c */

extern const faro_sink_t faro_shuffler_sink;

/* send.c and receive.c: the pump's two halves. The second gives FARO_END after the last chunk. */

faro_status_t faro_pump_send(faro_shuffler_t *shuffler);
faro_status_t faro_pump_receive(faro_shuffler_t *shuffler);

/* pump.c */

void faro_pump_run(faro_task_t *task);
/* Makes the outcome final and runs the callback. Returns whether the callback destroyed the
 * shuffler. The pump is not running elsewhere. */
bool faro_pump_conclude(faro_shuffler_t *shuffler);

#endif

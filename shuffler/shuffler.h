/*
 * The shuffler's state, shared by the files that implement it.
 *
 *     writer --seal--> outbox --pump--> exchange ~~~> exchange --pump--> inbox --> reader
 *                 \--> inbox, if the partition is local
 *
 * Locks, outermost first: the manager's spill lock, the store's, the shuffler's, the loop's own.
 */
#ifndef FARO_SHUFFLER_SHUFFLER_H
#define FARO_SHUFFLER_SHUFFLER_H

#include "opal/progress/loop.h"
#include "opal/util/error.h"
#include "shuffler/store/store.h"

#include <faro/inline_writer.h>

/* A shuffler passes through these in order, but skips to CONCLUDED when it fails. */
typedef enum faro_stage {
    FARO_STAGE_INSERTING,
    FARO_STAGE_SEALING,   /* insert_finished is sealing the last blocks */
    FARO_STAGE_DRAINING,  /* all that this rank will send is in the store */
    FARO_STAGE_CONCLUDED, /* the outcome is final */
    FARO_STAGE_REPORTED   /* and the callback has returned */
} faro_stage_t;

struct faro_shuffler {
    faro_shuffler_head_t head;
    faro_context_t *ctx;
    faro_link_t link;
    uint32_t id;
    faro_routes_t routes;
    faro_store_t *store;
    faro_exchange_t *exchange;
    faro_channel_t *channel;
    faro_finished_fn on_finished;
    void *finished_arg;
    atomic_uint_fast64_t next_chunk;

    /* Changed under the lock. `failure` never changes once `has_failed`. */
    pthread_mutex_t lock;
    _Atomic faro_stage_t stage;
    atomic_bool has_failed;
    faro_failure_t failure;
    const char *cause; /* within `failure`: what the exchange is told */
    faro_link_t writers;
    uint32_t num_thread_writers;
    /* While the callback runs: on which thread, and where to say that it destroyed the shuffler. */
    pthread_t reporter;
    bool *destroyed;

    /* The pump's own. */
    faro_task_t pump;
    atomic_bool awaits_event; /* the next to fire schedules it */
    bool has_sent_all;
    faro_sealed_t held; /* taken from `held_peer`'s outbox, and refused by the exchange */
    int held_peer;
    bool was_refused; /* by the exchange, in this round of sending */
    faro_range_t stall;
    faro_range_t life;
};

/* state.c */

/* Has the pump run. This and the next take `void *` so that they can serve as callbacks. */
void faro_shuffler_schedule(void *arg);
/* As faro_shuffler_fail, but it leaves this thread's message, and does not look at the shuffler
 * again. */
void faro_shuffler_note_failure(void *shuffler, faro_status_t status);
/* Fails the shuffle for the reason in this thread's message, unless it has failed or concluded.
 * Returns `status`, or the shuffle's failure with its message. With any lock held but the
 * shuffler's. */
faro_status_t faro_shuffler_fail(faro_shuffler_t *shuffler, faro_status_t status);
/* The same for a failure that the exchange has reported. */
void faro_shuffler_fail_as_told(faro_shuffler_t *shuffler, faro_status_t status);

/* Each says what is wrong, if anything. */
faro_status_t faro_shuffler_check(const faro_shuffler_t *shuffler);
faro_status_t faro_shuffler_check_inserting(faro_shuffler_t *shuffler);
faro_status_t faro_shuffler_check_partition(const faro_shuffler_t *shuffler, uint32_t partition);
faro_status_t faro_shuffler_check_readable(faro_shuffler_t *shuffler, uint32_t partition);

/* shuffler.c and reader.c, for faro_finalize. The first returns how many shuffles it had to cancel.
 */
size_t faro_shuffler_destroy_all(faro_context_t *ctx);
void faro_reader_close_all(faro_context_t *ctx);

/* pump.c */

void faro_pump_run(faro_task_t *task);
/* Makes the outcome final and runs the callback. Returns whether the callback destroyed the
 * shuffler. The pump is not running elsewhere. */
bool faro_pump_conclude(faro_shuffler_t *shuffler);

#endif

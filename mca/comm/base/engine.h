/*
 * The state of one engine, shared by the files of comm/base. The loop's lock guards all of it, and
 * is held in every function that takes the base.
 *
 *     message.c  transfer.c  collective.c      what a call means, as requests
 *                 request.c                    requests, cut into packets for the component
 *                 receive.c                    packets from the component
 *     progress.c  loss.c  finalize.c           callbacks, lost peers, the end
 */
#ifndef FARO_MCA_COMM_ENGINE_H
#define FARO_MCA_COMM_ENGINE_H

#include "mca/comm/base/base.h"
#include "mca/comm/base/datatype/datatype.h"
#include "mca/comm/base/pool.h"
#include "mca/comm/base/wire.h"
#include "opal/progress/loop.h"
#include "opal/util/error.h"

#include <stdatomic.h>

/* A table, with the way back to its engine. */
typedef struct faro_comm_face {
    comm_engine_t table;
    faro_comm_base_t *base;
    bool internal;
} faro_comm_face_t;

typedef struct faro_handler {
    faro_am_fn run;
    void *arg;
} faro_handler_t;

typedef struct faro_peer {
    faro_link_t queue;    /* requests with packets to send */
    faro_link_t blocked;  /* in the base's list while that queue waits for progress */
    faro_link_t partials; /* messages of which pieces are missing */

    faro_status_t status; /* what operations with it fail with, once it is lost */
    char *cause;          /* why it is lost; NULL if there was no memory to say */
    bool first_hand;      /* this rank found it lost, and tells the others */
    bool is_left;         /* lost only because this rank has withdrawn */
    bool unreachable;     /* nothing more is sent to it */
    bool departed;        /* unreachable, perhaps only because it has finalized */
    bool has_dropped_me;  /* it has said so, or that it has left */
    uint8_t failed_words; /* attempts to tell it of a loss that failed */
    int told;             /* how many of the base's `losses` it need not hear of again */
} faro_peer_t;

typedef enum faro_comm_phase {
    FARO_PHASE_OPEN = 0,
    FARO_PHASE_COUNTING, /* in a round of finalize, which may turn out to be the last */
    FARO_PHASE_CLOSED
} faro_comm_phase_t;

struct faro_comm_base {
    faro_comm_ops_t ops; /* with `arm`, `is_busy`, `abort` and `halt` filled in */
    void *module;
    faro_loop_t *loop;
    int rank;
    int size;
    faro_peer_t *peers;
    size_t eager_size; /* which fits one packet */
    faro_comm_phase_t phase;

    bool in_progress; /* the lock's holder is inside progress */
    bool may_enter;   /* it may call the component */
    bool may_call;    /* a handler may run here and now */
    bool disabled;
    bool troubled;      /* loss.c has work to do */
    bool wake_on_leave; /* the current call has left work for progress */
    /* The last turn left nothing to see to, and since then no call has come in, from above or from
     * the component, but those that ran a handler in place. */
    bool is_calm;
    unsigned callbacks; /* of the program's, in the current progress */

    /* Packets, but for those of collectives and losses. */
    uint64_t sent;
    uint64_t received;
    uint64_t packets_sent; /* all of them */

    /* What progress must see to. */
    faro_link_t completed; /* operations */
    faro_link_t blocked;   /* peers */
    faro_link_t ready;     /* requests */
    faro_link_t inbox;     /* messages */
    faro_link_t retired_regions;
    faro_link_t retired_remotes;

    faro_link_t held; /* messages that await their tag */
    faro_record_pool_t requests;
    faro_record_pool_t operations;
    faro_record_pool_t regions;
    faro_record_pool_t remotes;

    faro_link_t collectives;
    faro_link_t early_steps; /* that no collective has taken yet */
    uint64_t next_collective;

    int *losses; /* the lost peers, in the order of their loss */
    int num_losses;
    int num_swept;
    bool withdrawn;                       /* this rank has left the job */
    bool owes_words;                      /* a peer has yet to be told of a loss */
    char parting[FARO_COMM_PARTING_SIZE]; /* the cause that faro_comm_depart gives, or empty */
    faro_link_t watchers;
    faro_failure_t failure; /* the first loss */

    atomic_bool woken;
    atomic_uint_fast64_t turns_with_callbacks;

    faro_comm_face_t program;
    faro_comm_face_t internal;
    faro_comm_attributes_t attributes;
    faro_services_t *services;
    faro_datatypes_t *datatypes;
    int *order;
    bool orderly; /* finalize has succeeded */
    /* Once it has ended with operations that its component could not stop. */
    faro_buffer_manager_t *abandoned_buffers;
    faro_comm_base_t *abandoned_before;
    faro_tag_t next_tag;
    faro_handler_t handlers[FARO_TAG_END];
};

static inline const faro_comm_face_t *faro_comm_face(const comm_engine_t *engine)
{
    return (const faro_comm_face_t *)engine;
}

static inline faro_comm_base_t *faro_comm_base(const comm_engine_t *engine)
{
    return faro_comm_face(engine)->base;
}

/* Whether `rank`, which may be any number, is another rank of the job. */
static inline bool faro_comm_is_peer(const faro_comm_base_t *base, int rank)
{
    return (unsigned)rank < (unsigned)base->size && rank != base->rank;
}

/* Begins a slot. */
static inline faro_comm_base_t *faro_comm_enter(const comm_engine_t *engine)
{
    const faro_comm_face_t *face = faro_comm_face(engine);
    faro_comm_base_t *base = face->base;
    const faro_threads_t threads = base->attributes.threads;
    faro_loop_lock(base->loop);
    base->is_calm = false;
    base->may_enter = FARO_LIKELY(threads == FARO_THREADS_ANY) || base->in_progress ||
                      (threads == FARO_THREADS_SERIALIZED && !face->internal) ||
                      faro_loop_may_enter(base->loop);
    return base;
}

/* Ends a slot, and returns `status`. */
static inline faro_status_t faro_comm_leave(faro_comm_base_t *base, faro_status_t status)
{
    faro_loop_t *loop = base->loop;
    if (FARO_LIKELY(!base->wake_on_leave) || base->in_progress) {
        faro_loop_unlock(loop);
        return status;
    }
    base->wake_on_leave = false;
    faro_loop_unlock(loop);
    faro_loop_wake(loop);
    return status;
}

/* select.c: initialises the best component, and fills base->ops, base->module and `info`. */
faro_status_t faro_comm_select(faro_mca_t *mca, faro_comm_base_t *base, faro_comm_info_t *info,
                               faro_plugin_t **selected);

/* progress.c */
void faro_progress_slots(comm_engine_t *table);
void faro_progress_attach(faro_comm_base_t *base, const char *threads_hint);
/* Whether progress has work of the base's own that it can do at once. */
bool faro_progress_is_due(const faro_comm_base_t *base);

/* finalize.c */
faro_status_t faro_comm_finalize(comm_engine_t *engine);
/* Fails once the engine is finalized. */
faro_status_t faro_comm_check_open(const faro_comm_base_t *base);

/* loss.c. The first two take their cause from this thread's error message, and only take note: the
 * consequences follow in progress. */
void faro_loss_report(faro_comm_base_t *base, int peer, faro_status_t status);
/* This rank has dropped something that a peer may wait for, so it leaves the job. */
void faro_loss_withdraw(faro_comm_base_t *base, faro_status_t status);
/* This rank is about to go, and tells the peers that it has not lost, which may wait for it. */
void faro_loss_leave(faro_comm_base_t *base);
/* Whether a peer that this rank has left may still mistake its hanging up for the first loss. */
bool faro_loss_awaits_answers(const faro_comm_base_t *base);
/* Notes whether a word shows that its sender has dropped this rank. It may be a lost peer's. */
void faro_loss_note_answer(faro_comm_base_t *base, int source, const faro_wire_t *word);
void faro_loss_hear(faro_comm_base_t *base, int source, const faro_wire_t *word);
/* Describes the loss of a lost peer, and returns what operations with it fail with. */
faro_status_t faro_loss_raise(const faro_comm_base_t *base, int peer);
unsigned faro_loss_attend(faro_comm_base_t *base);
faro_status_t faro_loss_watch(comm_engine_t *engine, faro_lost_fn lost, void *arg);
void faro_loss_cleanup(faro_comm_base_t *base);

#endif

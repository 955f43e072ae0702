/*
 * What the files of comm/base share. The loop's lock is held in every function that takes the base.
 *
 *     message.c  transfer.c  collective.c      what a call means, as requests
 *                 request.c                    requests, cut into packets for the component
 *                 receive.c                    packets from the component
 *     progress.c  loss.c  finalize.c           callbacks, lost peers, the end
 */
#ifndef FARO_MCA_COMM_ENGINE_H
#define FARO_MCA_COMM_ENGINE_H

#include "mca/comm/base/state.h"

static inline const faro_comm_view_t *faro_comm_view(const comm_engine_t *engine)
{
    return (const faro_comm_view_t *)engine;
}

static inline faro_comm_base_t *faro_comm_base(const comm_engine_t *engine)
{
    return faro_comm_view(engine)->base;
}

/* Whether `rank`, which may be any number, is another rank of the job. */
static inline bool faro_comm_is_peer(const faro_comm_base_t *base, int rank)
{
    return (unsigned)rank < (unsigned)base->size && rank != base->rank;
}

/* Begins a slot. */
static inline faro_comm_base_t *faro_comm_enter(const comm_engine_t *engine)
{
    const faro_comm_view_t *view = faro_comm_view(engine);
    faro_comm_base_t *base = view->base;
    const faro_threads_t threads = base->attributes.threads;
    faro_loop_lock(base->loop);
    base->turn.is_calm = false;
    base->turn.may_enter = FARO_LIKELY(threads == FARO_THREADS_ANY) || base->turn.in_progress ||
                           (threads == FARO_THREADS_SERIALIZED && !view->internal) ||
                           faro_loop_may_enter(base->loop);
    return base;
}

/* Ends a slot, and returns `status`. */
static inline faro_status_t faro_comm_leave(faro_comm_base_t *base, faro_status_t status)
{
    faro_loop_t *loop = base->loop;
    if (FARO_LIKELY(!base->turn.wake_on_leave) || base->turn.in_progress) {
        faro_loop_unlock(loop);
        return status;
    }
    base->turn.wake_on_leave = false;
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

/* loss.c. The first two take their cause from this thread's error message, and only record it: the
 * consequences follow in progress. */
void faro_loss_report(faro_comm_base_t *base, int peer, faro_status_t status);
/* This rank has dropped something that a peer may wait for, so it leaves the job. */
void faro_loss_withdraw(faro_comm_base_t *base, faro_status_t status);
/* This rank is about to go, and tells the peers that it has not lost, which may wait for it. */
void faro_loss_leave(faro_comm_base_t *base);
/* Whether a peer that this rank has left may still mistake its hanging up for the first loss. */
bool faro_loss_awaits_answers(const faro_comm_base_t *base);
/* Records whether a notice shows that its sender has dropped this rank. It may be a lost peer's. */
void faro_loss_record_answer(faro_comm_base_t *base, int source, const faro_wire_t *notice);
void faro_loss_hear(faro_comm_base_t *base, int source, const faro_wire_t *notice);
/* Describes the loss of a lost peer, and returns what operations with it fail with. */
faro_status_t faro_loss_raise(const faro_comm_base_t *base, int peer);
unsigned faro_loss_attend(faro_comm_base_t *base);
faro_status_t faro_loss_watch(comm_engine_t *engine, faro_lost_fn lost, void *arg);
void faro_loss_cleanup(faro_comm_base_t *base);

#endif

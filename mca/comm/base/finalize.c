/*
 * Finding the end of a job. Handlers may answer one message with another, so no rank can tell
 * alone.
 *
 * Each rank waits until it has nothing to do, and then joins a round that sums the packets sent and
 * received. When a round has sent as many as the round before had received, none was in flight or
 * being handled between the two, so none can ever be again.
 */
#include "mca/comm/base/collective/collective.h"

#include <stdio.h>

/* How long a rank that has failed stays to tell the others. */
enum { DISCONNECT_MS = 2000 };

typedef struct counts {
    uint64_t sent;
    uint64_t received;
} counts_t;

typedef struct round {
    faro_waiter_t waiter; /* first: the round's address is the waiter's */
    counts_t sums;
    bool has_previous;
    counts_t previous;
} round_t;

faro_status_t faro_comm_check_open(const faro_comm_base_t *base)
{
    if (base->phase == FARO_PHASE_CLOSED) {
        return faro_fail(FARO_ERR_STATE, "the engine has been finalized");
    }
    return FARO_OK;
}

static bool is_idle(const faro_comm_base_t *base)
{
    return base->work.requests.taken == 0 && base->work.operations.taken == 0 &&
           !faro_progress_is_due(base) && base->turn.may_enter && !base->ops.is_busy(base->module);
}

static bool is_idle_or_failed(void *engine)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    const bool result = base->losses.first.status != FARO_OK || is_idle(base);
    (void)faro_comm_leave(base, FARO_OK);
    return result;
}

static bool may_disconnect(void *engine)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    const bool result =
        !base->losses.owes_notices && is_idle(base) && !faro_loss_awaits_answers(base);
    (void)faro_comm_leave(base, FARO_OK);
    return result;
}

static void round_done(comm_engine_t *engine, faro_status_t status, void *arg)
{
    faro_comm_base_t *base = faro_comm_base(engine);
    round_t *round = arg;
    const bool last = status == FARO_OK && round->has_previous &&
                      round->sums.sent <= round->previous.received &&
                      round->sums.received == round->previous.received;
    round->has_previous = status == FARO_OK;
    round->previous = round->sums;
    base->phase = last ? FARO_PHASE_CLOSED : FARO_PHASE_OPEN;
    base->losses.need_attention = true; /* departures are judged by the phase */
    faro_waiter_done(engine, status, &round->waiter);
}

/* FARO_ERR_AGAIN if this rank has found work since it was last idle. */
static faro_status_t start_round(comm_engine_t *engine, round_t *round)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    if (base->losses.first.status == FARO_OK && !is_idle(base)) {
        return faro_comm_leave(base, FARO_ERR_AGAIN);
    }
    const counts_t counts = {base->counts.sent, base->counts.received};
    const faro_collective_call_t call = {.signature = {.count = 2,
                                                       .kind = FARO_COLLECTIVE_FINALIZE,
                                                       .scalar = FARO_UINT64,
                                                       .op = FARO_REDUCE_SUM,
                                                       .rank = base->rank},
                                         .input = &counts,
                                         .input_size = sizeof counts,
                                         .output = &round->sums,
                                         .done = round_done,
                                         .arg = round};
    atomic_store(&round->waiter.done, false);
    round->waiter.failure.status = FARO_OK;
    const faro_status_t status = faro_collective_start(engine, &call);
    if (status == FARO_OK) {
        base->phase = FARO_PHASE_COUNTING;
    }
    return faro_comm_leave(base, status);
}

static bool is_closed(comm_engine_t *engine)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    const bool closed = base->phase == FARO_PHASE_CLOSED;
    (void)faro_comm_leave(base, FARO_OK);
    return closed;
}

static faro_status_t count_until_quiet(comm_engine_t *engine)
{
    faro_loop_t *loop = faro_comm_base(engine)->loop;
    round_t round = {.has_previous = false};
    while (!is_closed(engine)) {
        (void)faro_loop_progress(loop); /* tasks that handlers have scheduled may send too */
        faro_status_t status = faro_loop_wait(loop, is_idle_or_failed, engine, FARO_FOREVER);
        if (status == FARO_OK && (status = start_round(engine, &round)) == FARO_OK) {
            status = faro_waiter_wait(faro_comm_internal(engine), &round.waiter);
        }
        /* A mismatch is some rank's own collective: that has now failed, and the rank will come. */
        if (status != FARO_OK && status != FARO_ERR_AGAIN && status != FARO_ERR_MISMATCH) {
            return status;
        }
    }
    return FARO_OK;
}

/* A peer may have failed in the last round, and said so since. The component would wait for it. */
static faro_status_t await_last_sends(comm_engine_t *engine)
{
    (void)faro_loop_wait(faro_comm_base(engine)->loop, may_disconnect, engine, DISCONNECT_MS);
    faro_comm_base_t *base = faro_comm_enter(engine);
    return faro_comm_leave(base, faro_failure_raise(&base->losses.first));
}

static void end(comm_engine_t *engine, bool is_orderly)
{
    faro_comm_base_t *base = faro_comm_base(engine);
    if (!is_orderly) {
        faro_loss_leave(faro_comm_enter(engine));
        (void)faro_comm_leave(base, FARO_OK);
        /* A peer that cannot be told in time is left to its own transport, or to the launcher. */
        (void)faro_loop_wait(base->loop, may_disconnect, engine, DISCONNECT_MS);
    }
    (void)faro_comm_enter(engine);
    base->phase = FARO_PHASE_CLOSED;
    base->orderly = is_orderly;
    (void)faro_comm_leave(base, FARO_OK);
}

faro_status_t faro_comm_finalize(comm_engine_t *engine)
{
    faro_status_t status = faro_comm_check_may_block(engine, "finalize");
    if (status != FARO_OK) {
        return status;
    }
    faro_comm_base_t *base = faro_comm_base(engine);
    if (is_closed(engine)) {
        return base->orderly ? FARO_OK : faro_failure_raise(&base->losses.first);
    }
    status = count_until_quiet(engine);
    if (status == FARO_ERR_STATE) {
        return status; /* the right thread may still finalize */
    }
    if (status == FARO_OK) {
        status = await_last_sends(engine);
    }
    faro_failure_t outcome = {.status = FARO_OK};
    faro_failure_keep_first(&outcome, status);
    end(engine, status == FARO_OK);
    return faro_failure_raise(&outcome);
}

void faro_comm_depart(comm_engine_t *engine, const char *cause)
{
    if (!is_closed(engine)) {
        faro_comm_base_t *base = faro_comm_enter(engine);
        (void)snprintf(base->losses.own_cause, sizeof base->losses.own_cause, "%s", cause);
        (void)faro_comm_leave(base, FARO_OK);
        end(engine, false);
    }
}

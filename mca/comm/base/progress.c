/* The engine as the driver of the loop: one turn, and the sleep between turns. */
#include "mca/comm/base/message.h"
#include "mca/comm/base/rma/region.h"

/* Stands for the engine that this thread last waited on, and the callbacks it had run by then. */
static FARO_THREAD_LOCAL uint64_t last_waited;

bool faro_progress_is_due(const faro_comm_base_t *base)
{
    return !faro_list_is_empty(&base->work.completed) || !faro_list_is_empty(&base->work.ready) ||
           !faro_list_is_empty(&base->messages.inbox) ||
           !faro_list_is_empty(&base->rma.retired_regions) ||
           !faro_list_is_empty(&base->rma.retired_remotes) || base->losses.need_attention;
}

/* Whether something waits for the component to have room, or to send what it holds. */
static bool is_blocked(const faro_comm_base_t *base)
{
    return !faro_list_is_empty(&base->work.blocked) || base->losses.owes_notices ||
           !faro_list_is_empty(&base->flushes.waiting);
}

/* What these two start in turn is left for the next call, so that a turn always ends. */
static unsigned finish_operations(faro_comm_base_t *base)
{
    faro_link_t batch;
    faro_list_init(&batch);
    faro_list_splice(&batch, &base->work.completed);

    unsigned count = 0;
    for (faro_link_t *link; (link = faro_list_pop_front(&batch)) != NULL; count++) {
        faro_comm_op_t *op = FARO_CONTAINER_OF(link, faro_comm_op_t, entry.link);
        op->finish(op);
        faro_op_free(op);
    }
    return count;
}

static unsigned finish_requests(faro_comm_base_t *base)
{
    faro_link_t batch;
    faro_list_init(&batch);
    faro_list_splice(&batch, &base->work.ready);

    unsigned count = 0;
    for (faro_link_t *link; (link = faro_list_pop_front(&batch)) != NULL; count++) {
        faro_request_t *request = FARO_CONTAINER_OF(link, faro_request_t, entry.link);
        request->finish(request);
    }
    return count;
}

/* Losses come last, so that what arrived before one still counts. */
FARO_SLOW_PATH static unsigned attend(faro_comm_base_t *base)
{
    base->turn.is_calm = !faro_progress_is_due(base) && !is_blocked(base);
    if (base->turn.is_calm) {
        return 0;
    }
    unsigned count = finish_operations(base);
    count += faro_requests_retry(base);
    count += faro_arrivals_handle(base);
    count += finish_requests(base);
    count += faro_flushes_attend(base);
    faro_regions_free_retired(base);
    return count + faro_loss_attend(base);
}

static FARO_ALWAYS_INLINE unsigned turn(faro_comm_base_t *base)
{
    base->turn.in_progress = base->turn.may_enter = base->turn.may_call = true;
    base->turn.callbacks = 0;
    unsigned count = base->ops.progress(base->module);
    base->turn.may_call = false;
    if (FARO_UNLIKELY(!base->turn.is_calm)) {
        count += attend(base);
    }
    base->turn.in_progress = false;
    if (FARO_UNLIKELY(!base->turn.wake_on_leave) && count == 0) {
        return 0;
    }

    /* Only the lock's holder writes it. */
    const uint64_t turns =
        atomic_load_explicit(&base->turn.turns_with_callbacks, memory_order_relaxed);
    atomic_store_explicit(&base->turn.turns_with_callbacks, turns + (base->turn.callbacks > 0),
                          memory_order_release);
    base->turn.wake_on_leave = false;
    faro_loop_wake(base->loop);
    return count > 0 ? count : 1;
}

static unsigned drive(void *base)
{
    return turn(base);
}

static faro_status_t arm(void *arg, int *fd)
{
    faro_comm_base_t *base = arg;
    if (faro_progress_is_due(base)) {
        return FARO_ERR_AGAIN;
    }
    /* A component need not signal that it has room again, so the loop must nap. */
    return is_blocked(base) ? FARO_ERR_NOT_SUPPORTED : base->ops.arm(base->module, fd);
}

void faro_progress_attach(faro_comm_base_t *base, const char *threads_hint)
{
    const faro_loop_driver_t driver = {.arg = base,
                                       .progress = drive,
                                       .arm = arm,
                                       .access = (faro_loop_access_t)base->attributes.threads,
                                       .access_hint = threads_hint};
    faro_loop_set_driver(base->loop, &driver);
}

static unsigned progress(comm_engine_t *engine)
{
    faro_comm_base_t *base = faro_comm_base(engine);
    faro_loop_t *loop = base->loop;
    if (FARO_UNLIKELY(base->attributes.threads == FARO_THREADS_FUNNELED) &&
        !faro_loop_may_turn(loop)) {
        return 0;
    }
    if (FARO_UNLIKELY(!faro_loop_try_drive(loop))) {
        return 0;
    }
    (void)turn(base);
    const unsigned callbacks = base->turn.callbacks;
    faro_loop_unlock(loop);
    return callbacks;
}

/* Whether another thread's progress may have run the callback that the caller is about to wait for:
 * whether any has run since this thread last waited. */
static bool has_news(faro_comm_base_t *base)
{
    const uint64_t turns =
        atomic_load_explicit(&base->turn.turns_with_callbacks, memory_order_acquire);
    const uint64_t mark = faro_wire_hash((uintptr_t)base, &turns, sizeof turns);
    const bool news = turns > 0 && mark != last_waited;
    last_waited = mark;
    return atomic_exchange(&base->turn.woken, false) || news;
}

/* Polls the component with the callbacks held back, to tell the end of a nap from an event. */
static bool probe(comm_engine_t *engine)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    bool found = false;
    if (base->turn.may_enter) {
        base->turn.in_progress = true;
        found = base->ops.progress(base->module) + faro_requests_retry(base) +
                        faro_flushes_attend(base) >
                    0 ||
                faro_progress_is_due(base) || base->losses.owes_notices;
        base->turn.in_progress = false;
    }
    (void)faro_comm_leave(base, FARO_OK);
    return found;
}

static faro_status_t wait_for_event(comm_engine_t *engine, int64_t timeout_ms)
{
    faro_comm_base_t *base = faro_comm_base(engine);
    if (faro_loop_is_locked_by_me(base->loop)) {
        return faro_fail(FARO_ERR_STATE, "wait would block inside a callback of the engine");
    }
    const int64_t deadline = faro_deadline_ns(timeout_ms);
    for (;;) {
        const uint64_t epoch = faro_loop_epoch(base->loop);
        if (has_news(base)) {
            return FARO_OK;
        }
        faro_loop_sleep(base->loop, epoch, deadline);
        if (has_news(base) || probe(engine)) {
            return FARO_OK;
        }
        if (faro_now_ns() >= deadline) {
            return faro_fail(FARO_ERR_TIMEOUT, "nothing happened in %lld ms",
                             (long long)timeout_ms);
        }
    }
}

static void wake(comm_engine_t *engine)
{
    faro_comm_base_t *base = faro_comm_base(engine);
    atomic_store(&base->turn.woken, true);
    faro_loop_wake(base->loop);
}

void faro_comm_wake(faro_comm_base_t *base)
{
    faro_loop_wake(base->loop);
}

void faro_progress_slots(comm_engine_t *table)
{
    table->progress = progress;
    table->wait = wait_for_event;
    table->wake = wake;
}

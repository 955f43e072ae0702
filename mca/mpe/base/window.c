/*
 * The windows, which bound the bytes that are pinned in transit over all channels together. A
 * sender holds back, and a receiver leaves offers waiting.
 *
 * Any chunk may move while it fits the window. So that a stalled peer or channel stops no other, a
 * flow with nothing in transit may move one beyond that: a small one in a reserve that is as large
 * as the window, and a large one up to `most`.
 *
 * Pipes are read only while their program asks, so their chunks could fill that reserve for good.
 * Such a channel has a reserve of its own instead: one chunk to each peer, which its user bounds.
 *
 * A flow that is refused tries again when one of its own chunks completes. If it has none, it waits
 * in a list. Those are woken one at a time, so that a completion costs the same however many wait.
 */
#include "mca/mpe/base/exchange.h"

/* About what the records of a chunk take, here and in the component. */
#define RECORD_COST FARO_KIB

static bool is_small(const faro_mpe_window_t *window, size_t size)
{
    return size <= window->size / 2;
}

static bool fits(const faro_mpe_window_t *window, size_t size)
{
    return window->used == 0 || window->used + size <= window->size;
}

static bool has_own_reserve(const faro_mpe_flow_t *flow)
{
    return flow->channel->has_own_reserve && flow->window == &flow->channel->mpe->outgoing;
}

static bool has_room(const faro_mpe_flow_t *flow, size_t size)
{
    const faro_mpe_window_t *window = flow->window;
    if (fits(window, size)) {
        return true;
    }
    if (flow->in_transit > 0) {
        return false;
    }
    if (has_own_reserve(flow)) {
        return true;
    }
    return is_small(window, size) ? window->reserve_used + size <= window->size
                                  : window->used + size <= window->most;
}

/* The first of a list may now be one that has room. */
static void look_at_waiting(faro_mpe_t *mpe, const faro_mpe_window_t *window)
{
    if (!faro_list_is_empty(&window->waiting_small) ||
        !faro_list_is_empty(&window->waiting_large)) {
        faro_loop_schedule(mpe->services->loop, &mpe->waker);
    }
}

static void stop_waiting(faro_mpe_flow_t *flow)
{
    if (!faro_list_is_empty(&flow->waiting)) {
        faro_list_remove(&flow->waiting);
        look_at_waiting(flow->channel->mpe, flow->window);
    }
}

bool faro_mpe_flow_admits(faro_mpe_flow_t *flow, size_t size)
{
    faro_mpe_window_t *window = flow->window;
    if (has_room(flow, size)) {
        return true;
    }
    flow->was_refused = true;
    if (flow->in_transit == 0 && (faro_list_is_empty(&flow->waiting) || size < flow->wanted)) {
        stop_waiting(flow);
        flow->wanted = size;
        faro_list_push_back(is_small(window, size) ? &window->waiting_small
                                                   : &window->waiting_large,
                            &flow->waiting);
    }
    return false;
}

void faro_channel_stop_waiting(faro_channel_t *channel)
{
    FARO_LIST_FOR_EACH (link, &channel->peers) {
        stop_waiting(&faro_mpe_peer_at(link)->sending);
        stop_waiting(&faro_mpe_peer_at(link)->fetching);
    }
}

static size_t *account_for(const faro_mpe_flow_t *flow, size_t size)
{
    faro_mpe_window_t *window = flow->window;
    if (fits(window, size)) {
        return &window->used;
    }
    if (has_own_reserve(flow)) {
        return NULL;
    }
    return is_small(window, size) ? &window->reserve_used : &window->used;
}

void faro_mpe_begin_transit(faro_mpe_op_t *op, faro_mpe_flow_t *flow)
{
    const size_t size = op->chunk.payload_size;
    /* A payload pins all of its buffer. */
    op->cost = faro_max(faro_max(size, op->pinned), op->chunk.metadata_size + RECORD_COST);
    op->account = account_for(flow, size);
    if (op->account != NULL) {
        /* What may wait for good must not take the room of a large chunk beside the window. */
        if (has_own_reserve(flow)) {
            op->cost = faro_min(op->cost, flow->window->size - *op->account);
        }
        *op->account += op->cost;
    }
    flow->in_transit++;
    stop_waiting(flow);
    faro_list_push_back(&op->channel->mpe->in_transit, &op->link);
    op->channel->pending++;
}

void faro_mpe_end_transit(faro_mpe_op_t *op, faro_mpe_flow_t *flow)
{
    if (op->account != NULL) {
        *op->account -= op->cost;
    }
    flow->in_transit--;
    flow->was_refused = false;
    faro_list_remove(&op->link);
    op->channel->pending--;
    look_at_waiting(op->channel->mpe, flow->window);
}

static void wake_first(faro_link_t *waiting)
{
    if (faro_list_is_empty(waiting)) {
        return;
    }
    faro_mpe_flow_t *flow = FARO_CONTAINER_OF(waiting->next, faro_mpe_flow_t, waiting);
    if (has_room(flow, flow->wanted)) {
        stop_waiting(flow);
        faro_channel_changed(flow->channel);
    }
}

/* It runs again after the tasks that it has woken, for the room that they have left. */
static void run_waker(faro_task_t *task)
{
    faro_mpe_t *mpe = FARO_CONTAINER_OF(task, faro_mpe_t, waker);
    faro_loop_lock(mpe->services->loop);
    wake_first(&mpe->outgoing.waiting_small);
    wake_first(&mpe->outgoing.waiting_large);
    wake_first(&mpe->incoming.waiting_small);
    wake_first(&mpe->incoming.waiting_large);
    faro_loop_unlock(mpe->services->loop);
}

static void init_window(faro_mpe_window_t *window, size_t size, size_t limit)
{
    /* Beside a full window there is room for a shuffler's largest chunk. */
    *window = (faro_mpe_window_t){.size = faro_min(size, limit / 8), .most = limit / 8 + limit / 4};
    faro_list_init(&window->waiting_small);
    faro_list_init(&window->waiting_large);
}

void faro_mpe_init_windows(faro_mpe_t *mpe, size_t size)
{
    const size_t limit = faro_memory_limit(mpe->services->buffers, FARO_MEMORY_HOST);
    init_window(&mpe->outgoing, size, limit);
    init_window(&mpe->incoming, size, limit);
    mpe->waker = (faro_task_t){.run = run_waker};
}

/* Taking records as they arrive, and waiting for something while doing so. */
#include "opal/memory/memory.h"
#include "opal/progress/loop.h"
#include "shuffler/aggregator/aggregator.h"

/* A rank that always has work in its rings and backlogs must still hear from the engine. */
enum { STEPS_FOR_A_TURN = 4 };

typedef struct faro_await {
    faro_aggregator_t *aggregator;
    faro_goal_fn goal;
    size_t arg;
    faro_status_t status;
    bool is_reached;
} faro_await_t;

static bool is_error(faro_status_t status)
{
    switch (status) {
#define STATUS_CASE(name, number, text) case name:
        FARO_STATUS_LIST(STATUS_CASE)
#undef STATUS_CASE
        return status < 0;
    }
    return false;
}

static faro_status_t describe_refusal(faro_status_t status)
{
    if (faro_error_message()[0] == '\0') {
        faro_error_set("%s", faro_status_string(status));
    }
    return faro_fail_while(is_error(status) ? status : FARO_ERR_INVALID, "on_items failed");
}

faro_status_t faro_aggregator_deliver(faro_aggregator_t *aggregator,
                                      const faro_pipe_record_t *record)
{
    const size_t count = record->size / aggregator->item_size;
    faro_count_chunk(aggregator->ctx->meter, FARO_RECEIVED, record->peer, record->path, count,
                     record->size);
    faro_error_clear();
    aggregator->dependent.is_calling_back = true;
    const faro_status_t status =
        aggregator->on_items(record->peer, record->data, count, aggregator->arg);
    aggregator->dependent.is_calling_back = false;
    if (FARO_UNLIKELY(status != FARO_OK)) {
        return faro_aggregator_fail(aggregator, describe_refusal(status));
    }
    /* One of its pushes may have failed. */
    return aggregator->failure.status;
}

static faro_status_t hold(faro_aggregator_t *aggregator, const faro_pipe_record_t *record)
{
    if (record->buffer == NULL) {
        return FARO_END;
    }
    aggregator->holds_next = true;
    const faro_status_t status = faro_queue_push(aggregator->held, record);
    /* Small chunks took their memory where spilling was not allowed. */
    return status == FARO_OK ? faro_memory_make_room(aggregator->ctx->services.buffers) : status;
}

static faro_status_t take(faro_pipe_record_t *record, void *arg)
{
    faro_aggregator_t *aggregator = arg;
    if ((record->label & 1) != aggregator->current.parity) {
        return hold(aggregator, record);
    }
    aggregator->moves++;
    const faro_record_kind_t kind = faro_record_kind(record);
    if (kind != FARO_RECORD_ITEMS) {
        return faro_round_take_control(aggregator, kind, record);
    }
    aggregator->end.bytes_delivered += record->size;
    return faro_aggregator_deliver(aggregator, record);
}

FARO_SLOW_PATH static faro_status_t take_held(faro_aggregator_t *aggregator)
{
    aggregator->holds_current = false;
    faro_status_t status = FARO_OK;
    for (int peer = 0; peer < aggregator->ctx->size && status == FARO_OK; peer++) {
        while (status == FARO_OK && faro_queue_peek(aggregator->held, peer) > 0) {
            status = faro_queue_take(aggregator->held, peer, take, aggregator);
        }
    }
    return status;
}

faro_status_t faro_aggregator_advance(faro_aggregator_t *aggregator)
{
    faro_status_t status = aggregator->holds_current ? take_held(aggregator) : FARO_OK;
    if (status == FARO_OK) {
        status = faro_pipes_receive(aggregator->pipes, take, aggregator);
    }
    return status == FARO_OK && aggregator->current.num_waiting > 0
               ? faro_buckets_send_backlogs(aggregator)
               : status;
}

/* Ends a wait on any move, too, so that a rank which has work does not go to sleep. */
static bool step(void *arg)
{
    faro_await_t *await = arg;
    faro_aggregator_t *aggregator = await->aggregator;
    const uint64_t moves = aggregator->moves;
    await->status = faro_aggregator_advance(aggregator);
    await->is_reached = await->goal(aggregator, await->arg);
    return await->status != FARO_OK || await->is_reached || aggregator->moves != moves;
}

faro_status_t faro_aggregator_await(faro_aggregator_t *aggregator, faro_goal_fn goal, size_t arg,
                                    int64_t timeout_ms)
{
    if (goal(aggregator, arg)) {
        return FARO_OK;
    }
    const bool is_brief = timeout_ms != FARO_FOREVER;
    const int64_t deadline_ns = faro_deadline_ns(timeout_ms);
    faro_await_t await = {.aggregator = aggregator, .goal = goal, .arg = arg};
    for (unsigned steps = 1;; steps++) {
        const faro_status_t status = faro_pipes_wait(
            aggregator->pipes, is_brief ? FARO_PIPES_IN_PASSING : FARO_PIPES_EXPLICIT, step, &await,
            timeout_ms);
        if (await.status != FARO_OK || await.is_reached) {
            return await.status;
        }
        if (status == FARO_ERR_TIMEOUT || (is_brief && faro_now_ns() >= deadline_ns)) {
            return FARO_END;
        }
        if (status != FARO_OK) {
            return status;
        }
        if (steps % STEPS_FOR_A_TURN == 0) {
            faro_loop_poll(aggregator->ctx->services.loop);
        }
    }
}

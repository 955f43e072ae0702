/* The collectives as they are called: the engine's slots, and the forms that block. */
#include "mca/comm/base/collective/collective.h"

#include <faro/collective.h>

static faro_call_signature_t signature_of(const comm_engine_t *engine, faro_collective_kind_t kind)
{
    return (faro_call_signature_t){.kind = (uint16_t)kind, .rank = faro_comm_base(engine)->rank};
}

static faro_status_t barrier(comm_engine_t *engine, faro_done_fn done, void *arg)
{
    const faro_collective_call_t call = {
        .signature = signature_of(engine, FARO_COLLECTIVE_BARRIER), .done = done, .arg = arg};
    return faro_collective_start(engine, &call);
}

static faro_status_t allreduce(comm_engine_t *engine, const void *input, void *output, size_t count,
                               faro_scalar_t scalar, faro_reduce_op_t op, faro_done_fn done,
                               void *arg)
{
    size_t element_size = 0;
    const faro_status_t status = faro_reduce_element_size(scalar, op, &element_size);
    if (status != FARO_OK) {
        return status;
    }
    if (count > FARO_WIRE_MAX_SIZE / element_size || (count > 0 && (!input || !output))) {
        return faro_fail(FARO_ERR_INVALID, "cannot reduce %zu elements from %p to %p", count, input,
                         output);
    }
    faro_collective_call_t call = {signature_of(engine, FARO_COLLECTIVE_ALLREDUCE),
                                   input,
                                   count * element_size,
                                   output,
                                   done,
                                   arg};
    call.signature.count = count;
    call.signature.scalar = (uint8_t)scalar;
    call.signature.op = (uint8_t)op;
    return faro_collective_start(engine, &call);
}

static faro_status_t allgather(comm_engine_t *engine, const void *input, size_t size,
                               faro_gathered_t **output, faro_done_fn done, void *arg)
{
    if (size > FARO_WIRE_MAX_SIZE || (size > 0 && input == NULL) || output == NULL) {
        return faro_fail(FARO_ERR_INVALID, "cannot gather %zu bytes from %p to %p", size, input,
                         (void *)output);
    }
    const faro_collective_call_t call = {
        signature_of(engine, FARO_COLLECTIVE_ALLGATHER), input, size, output, done, arg};
    return faro_collective_start(engine, &call);
}

void faro_collective_slots(comm_engine_t *table)
{
    table->barrier = barrier;
    table->allreduce = allreduce;
    table->allgather = allgather;
}

faro_status_t faro_comm_check_may_block(const comm_engine_t *engine, const char *what)
{
    if (engine == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the engine is NULL");
    }
    if (faro_loop_is_locked_by_me(faro_comm_base(engine)->loop)) {
        return faro_fail(FARO_ERR_STATE, "%s would block inside a callback of the engine", what);
    }
    return FARO_OK;
}

void faro_waiter_done(comm_engine_t *engine, faro_status_t status, void *arg)
{
    faro_waiter_t *waiter = arg;
    (void)engine;
    faro_failure_keep_first(&waiter->failure, status);
    atomic_store_explicit(&waiter->done, true, memory_order_release);
}

static bool is_done(void *arg)
{
    faro_waiter_t *waiter = arg;
    return atomic_load_explicit(&waiter->done, memory_order_acquire);
}

static faro_status_t wait_within(comm_engine_t *engine, faro_waiter_t *waiter, int64_t timeout_ms)
{
    faro_comm_base_t *base = faro_comm_base(engine);
    const faro_status_t status = faro_loop_wait(base->loop, is_done, waiter, timeout_ms);
    if (status == FARO_OK) {
        return faro_failure_raise(&waiter->failure);
    }
    faro_collective_abandon(faro_comm_enter(engine), waiter);
    return faro_comm_leave(base, status);
}

faro_status_t faro_waiter_wait(comm_engine_t *engine, faro_waiter_t *waiter)
{
    return wait_within(engine, waiter, FARO_FOREVER);
}

faro_status_t faro_comm_barrier(comm_engine_t *engine)
{
    faro_waiter_t waiter = {.done = false};
    faro_status_t status = faro_comm_check_may_block(engine, "a barrier");
    if (status == FARO_OK) {
        status = barrier(engine, faro_waiter_done, &waiter);
    }
    return status == FARO_OK ? faro_waiter_wait(engine, &waiter) : status;
}

faro_status_t faro_comm_allreduce(comm_engine_t *engine, const void *input, void *output,
                                  size_t count, faro_scalar_t scalar, faro_reduce_op_t op)
{
    faro_waiter_t waiter = {.done = false};
    faro_status_t status = faro_comm_check_may_block(engine, "an allreduce");
    if (status == FARO_OK) {
        status = allreduce(engine, input, output, count, scalar, op, faro_waiter_done, &waiter);
    }
    return status == FARO_OK ? faro_waiter_wait(engine, &waiter) : status;
}

faro_status_t faro_comm_allgather_within(comm_engine_t *engine, const void *input, size_t size,
                                         int64_t timeout_ms, faro_gathered_t **output)
{
    faro_waiter_t waiter = {.done = false};
    faro_status_t status = faro_comm_check_may_block(engine, "an allgather");
    if (status == FARO_OK) {
        status = allgather(engine, input, size, output, faro_waiter_done, &waiter);
    }
    return status == FARO_OK ? wait_within(engine, &waiter, timeout_ms) : status;
}

faro_status_t faro_comm_allgather(comm_engine_t *engine, const void *input, size_t size,
                                  faro_gathered_t **output)
{
    return faro_comm_allgather_within(engine, input, size, FARO_FOREVER, output);
}

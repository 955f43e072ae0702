/* Collectives, within the base. */
#ifndef FARO_MCA_COMM_COLLECTIVE_H
#define FARO_MCA_COMM_COLLECTIVE_H

#include "mca/comm/base/engine.h"

typedef enum faro_collective_kind {
    FARO_COLLECTIVE_BARRIER = 0,
    FARO_COLLECTIVE_ALLREDUCE,
    FARO_COLLECTIVE_ALLGATHER,
    FARO_COLLECTIVE_FINALIZE /* an allreduce that matches none of the program's */
} faro_collective_kind_t;

/* What all ranks must agree on. All but the kind is zero unless it is a reduction. */
typedef struct faro_call_signature {
    uint64_t count;
    uint16_t kind;
    uint8_t scalar;
    uint8_t op;
    int32_t rank; /* who called it; not compared */
} faro_call_signature_t;

typedef struct faro_collective_call {
    faro_call_signature_t signature;
    const void *input;
    size_t input_size;
    void *output; /* the elements, or the faro_gathered_t * */
    faro_done_fn done;
    void *arg;
} faro_collective_call_t;

/* collective.c */
void faro_collectives_init(faro_comm_base_t *base);
faro_status_t faro_collective_start(comm_engine_t *engine, const faro_collective_call_t *call);
/* The collective that was started with `arg` goes on, but writes no output and calls nothing. */
void faro_collective_abandon(faro_comm_base_t *base, const void *arg);
/* Whether a collective has yet to send to `peer` or hear from it. */
bool faro_collectives_need(const faro_comm_base_t *base, int peer);
/* Fails all that are under way with base->losses.first. */
void faro_collectives_fail(faro_comm_base_t *base);
void faro_collectives_cleanup(faro_comm_base_t *base);

/* calls.c */
void faro_collective_slots(comm_engine_t *table);

/* A blocking call's record of its collective, which it passes as the `arg` of faro_waiter_done. */
typedef struct faro_waiter {
    atomic_bool done;
    faro_failure_t failure;
} faro_waiter_t;

void faro_waiter_done(comm_engine_t *engine, faro_status_t status, void *arg);
faro_status_t faro_waiter_wait(comm_engine_t *engine, faro_waiter_t *waiter);
/* Refuses to block inside a callback. */
faro_status_t faro_comm_check_may_block(const comm_engine_t *engine, const char *what);

/* reduce.c: the size of one element of a reduction. */
faro_status_t faro_reduce_element_size(faro_scalar_t scalar, faro_reduce_op_t op, size_t *size);

#endif

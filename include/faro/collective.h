/* The engine's collectives, and its flush, in forms that block. They run progress while they wait,
 * so shuffles go on, and the program's handlers and callbacks may run inside them: hold no lock
 * that those take. Inside an engine's callback they give FARO_ERR_STATE. */
#ifndef FARO_COLLECTIVE_H
#define FARO_COLLECTIVE_H

#include <faro/comm.h>

FARO_BEGIN_DECLS

FARO_API faro_status_t faro_comm_barrier(comm_engine_t *engine);
FARO_API faro_status_t faro_comm_allreduce(comm_engine_t *engine, const void *input, void *output,
                                           size_t count, faro_scalar_t scalar, faro_reduce_op_t op);
FARO_API faro_status_t faro_comm_allgather(comm_engine_t *engine, const void *input, size_t size,
                                           faro_gathered_t **output);

/* Not collective. */
FARO_API faro_status_t faro_comm_flush(comm_engine_t *engine);

FARO_END_DECLS

#endif

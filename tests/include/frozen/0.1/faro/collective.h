/* The engine's collectives in forms that block. Shuffles go on meanwhile. Inside an engine's
 * callback they give FARO_ERR_STATE. */
#ifndef FARO_COLLECTIVE_H
#define FARO_COLLECTIVE_H

#include <faro/comm.h>

FARO_BEGIN_DECLS

FARO_API faro_status_t faro_comm_barrier(comm_engine_t *engine);
FARO_API faro_status_t faro_comm_allreduce(comm_engine_t *engine, const void *input, void *output,
                                           size_t count, faro_scalar_t scalar, faro_reduce_op_t op);
FARO_API faro_status_t faro_comm_allgather(comm_engine_t *engine, const void *input, size_t size,
                                           faro_gathered_t **output);

FARO_END_DECLS

#endif

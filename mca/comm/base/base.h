/* The comm framework, as the layers above it see it. */
#ifndef FARO_MCA_COMM_BASE_H
#define FARO_MCA_COMM_BASE_H

#include "mca/base/base.h"

#include <faro/comm.h>

extern const faro_framework_t faro_comm_framework;

/* Selects and initialises a component, makes it the driver of the loop, and sets services->rank. */
faro_status_t faro_comm_create(faro_mca_t *mca, comm_engine_t **engine);
/* Finalizes the component, in an orderly way if engine->finalize succeeded, and frees the engine
 * with the regions and types that are left. No callback runs. If the transport may still touch the
 * bytes of an operation, nothing that could hold them is freed: services->buffers becomes NULL. */
faro_status_t faro_comm_destroy(comm_engine_t *engine);
/* In place of finalize: tells the peers that this rank is going, and waits a little for that. The
 * cause is cut short, since a transport may hold back a first long message until the peer answers,
 * and that peer may not look before this rank has gone. */
enum { FARO_COMM_PARTING_SIZE = 40 };
void faro_comm_depart(comm_engine_t *engine, const char *cause);

/* Registers a handler on the next of Faro's own tags, which a program cannot register or send on,
 * and which `disable` does not hold. Every rank claims in the same order. */
faro_status_t faro_comm_claim_tag(comm_engine_t *engine, faro_am_fn handler, void *arg,
                                  faro_tag_t *tag);
/* The table that Faro's own layers use: the same engine, but open to Faro's own tags, and never
 * counting as a call of the program's (see FARO_THREADS_SERIALIZED). */
comm_engine_t *faro_comm_internal(comm_engine_t *engine);
/* Whether this rank has left the job, which the engine itself tells its peers. Under the loop's
 * lock. */
bool faro_comm_has_withdrawn(comm_engine_t *engine);

/* faro_comm_allgather with a timeout, which sets no message, and after which the engine can only be
 * destroyed. */
faro_status_t faro_comm_allgather_within(comm_engine_t *engine, const void *input, size_t size,
                                         int64_t timeout_ms, faro_gathered_t **output);

/* mem_register for the first `size` bytes of a buffer, which the caller keeps alive for as long as
 * the region. `access` has the faro_access_t bits of what will be done with it. */
faro_status_t faro_comm_register_buffer(comm_engine_t *engine, faro_buffer_t *buffer, size_t size,
                                        unsigned access, faro_region_t **region);

/* mem_unregister for a region that a lost peer may be in the middle of reading or writing.
 * `release` runs once the transport has let go of the memory: at once, in progress, or in
 * faro_comm_destroy. */
faro_status_t faro_comm_unregister_then(comm_engine_t *engine, faro_region_t *region,
                                        faro_release_fn release, void *arg);

#endif

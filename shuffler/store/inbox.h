/*
 * Chunks that wait to be read. An inbox is filled, in any order and from any thread, and then
 * sealed. Cursors (cursor.h) then read it by partition, source, writer and age.
 */
#ifndef FARO_SHUFFLER_INBOX_H
#define FARO_SHUFFLER_INBOX_H

#include "shuffler/format/log.h"
#include "shuffler/store/store.h"

typedef struct faro_inbox faro_inbox_t;

/* For `num_local` of the partitions below `num_partitions`. */
faro_status_t faro_inbox_create(faro_store_t *store, uint32_t num_local, uint32_t num_partitions,
                                faro_inbox_t **inbox);
/* Drops all that no cursor is going to read. It goes with its last cursor. NULL is ignored. */
void faro_inbox_release(faro_inbox_t *inbox);
/* Drops all that it holds, and refuses more with FARO_ERR_CANCELLED. It has no cursor. */
void faro_inbox_close(faro_inbox_t *inbox);
faro_box_t *faro_inbox_box(faro_inbox_t *inbox);

/* Neither of these spills, so call faro_memory_make_room afterwards. */

/* Takes the chunk's buffers, whatever it returns. */
faro_status_t faro_inbox_add(faro_inbox_t *inbox, faro_sealed_t *chunk);
/* Copies records of this rank's into the inbox's log. */
faro_status_t faro_inbox_log(faro_inbox_t *inbox, faro_records_t records, bool is_broadcast);

/* Moves all that `other` holds into the inbox. Neither is sealed or being filled, and the caller
 * has the manager's spill lock. */
void faro_inbox_absorb(faro_inbox_t *inbox, faro_inbox_t *other);

/* Ends the filling. It may be called again. FARO_ERR_CORRUPT if a chunk is there twice. */
faro_status_t faro_inbox_seal(faro_inbox_t *inbox);

#endif

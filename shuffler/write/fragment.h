/* Cutting a message that is too large to travel whole into chunks that can each spill. */
#ifndef FARO_SHUFFLER_FRAGMENT_H
#define FARO_SHUFFLER_FRAGMENT_H

#include "shuffler/write/writer.h"

/* Whether a message of this size leaves in fragments. */
bool faro_is_oversize(const faro_writer_t *writer, uint32_t partition, size_t size);
/* The payload is ready, in memory of `kind`, and no current block has a record of the partition.
 * Any failure fails the shuffle. */
faro_status_t faro_insert_fragments(faro_writer_t *writer, const faro_batch_item_t *item,
                                    faro_memory_kind_t kind);

#endif

/* Merging an inbox's spills, so that they stay few. */
#ifndef FARO_SHUFFLER_COMPACTION_H
#define FARO_SHUFFLER_COMPACTION_H

#include "shuffler/store/spill.h"

/* Merges what is due, in an inbox that has `num_local` of `num_partitions` partitions, and no
 * reader yet. It is called with the box's lock, and lets go of it meanwhile. A failure loses runs.
 */
faro_status_t faro_spills_compact(faro_spills_t *spills, uint32_t num_local,
                                  uint32_t num_partitions);

#endif

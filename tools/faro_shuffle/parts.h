/* Writes the partitions that a rank owns, one file at a time. */
#ifndef FARO_SHUFFLE_PARTS_H
#define FARO_SHUFFLE_PARTS_H

#include "job.h"

/* `staging` is the folder to write in. `sizes` gets the bytes of records in each local partition,
 * in their order. */
faro_status_t parts_write(const job_t *job, faro_shuffler_t *shuffler, const char *staging,
                          uint64_t *sizes);

#endif

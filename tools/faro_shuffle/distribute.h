/* Gets every record to the rank that owns its partition, or finds the input's first fault. */
#ifndef FARO_SHUFFLE_DISTRIBUTE_H
#define FARO_SHUFFLE_DISTRIBUTE_H

#include "job.h"

/* Collective. Gives a shuffler that has finished, and the number of records in the whole job. */
faro_status_t distribute(job_t *job, faro_shuffler_t **shuffler, uint64_t *records);

#endif

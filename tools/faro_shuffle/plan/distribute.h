/* Gets every record into its part, or finds the input's first fault. */
#ifndef FARO_SHUFFLE_DISTRIBUTE_H
#define FARO_SHUFFLE_DISTRIBUTE_H

#include "job.h"

/* Collective. Counts the records of the whole job. */
faro_status_t distribute(job_t *job, uint64_t *records);

#endif

/* Looks at the start of every input, before any is shared out. */
#ifndef FARO_SHUFFLE_SURVEY_H
#define FARO_SHUFFLE_SURVEY_H

#include "job.h"
#include "tools/faro_shuffle/csv/names.h"

/* Collective. Fills the job's surveys, format and header. The first input that is not empty sets
 * the last two, and the others must agree with it. */
faro_status_t survey_inputs(job_t *job);

/* The names that a row must have to count as a repeated header. There are none unless the header
 * has two columns, since a row of one could well be a record. */
names_t survey_repeatable_header(const job_t *job);

/* Opens an input at its start, with the decoders that it needs. Takes over a pipe that the survey
 * has opened. */
faro_status_t survey_open(job_t *job, size_t index, source_t **source);

#endif

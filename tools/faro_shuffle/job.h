/* One rank's part in a run of faro_shuffle. Ranks may be threads of one process. */
#ifndef FARO_SHUFFLE_JOB_H
#define FARO_SHUFFLE_JOB_H

#include "destination.h"
#include "doubts.h"
#include "inputs.h"
#include "options.h"
#include "report.h"

/* What the start of an input has shown. */
typedef struct survey {
    head_t head;
    /* Its bytes are its records, and can be read from any offset. */
    bool splittable;
} survey_t;

/* All but the team's rank, the open pipes and the progress is the same on every rank. */
typedef struct job {
    const options_t *options;
    team_t team;
    staging_t staging;
    inputs_t inputs;
    /* One for each input. */
    survey_t *surveys;
    format_t format;
    /* With its line end. Empty if there is none. */
    char *header;
    size_t header_size;
    /* Only the first doubt of each kind gets a note. */
    bool noted[NUM_DOUBTS];
    progress_t progress;
} job_t;

/* Runs the whole job on this rank, and prints how it went. */
faro_status_t job_run(faro_context_t *ctx, const options_t *options, destination_t *destination);

#endif

/* One rank's part in a run of faro_shuffle. Ranks may be threads of one process. */
#ifndef FARO_SHUFFLE_JOB_H
#define FARO_SHUFFLE_JOB_H

#include "tools/faro_shuffle/input/list.h"
#include "tools/faro_shuffle/output/parts.h"

/* What the start of an input has shown. */
typedef struct survey {
    head_t head;
    /* The hash of the key in its header. */
    uint64_t header_hash;
    /* Its bytes are its records, and can be read from any offset. */
    bool splittable;
} survey_t;

/* All but the team's rank, the open pipes and the progress is the same on every rank. */
typedef struct job {
    const options_t *options;
    team_t team;
    inputs_t inputs;
    /* One for each input. */
    survey_t *surveys;
    /* With the layout of the first input that is not empty, whose header the parts get. */
    format_t format;
    /* With its line end. Empty if there is none. */
    char *header;
    size_t header_size;
    parts_t parts;
    progress_t progress;
} job_t;

/* Runs the whole job on this rank, and prints how it went. */
faro_status_t job_run(faro_context_t *ctx, const options_t *options, destination_t *destination);

#endif

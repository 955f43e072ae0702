/* What the user sees on standard error: notes, progress and the summary. Rank 0 prints them. */
#ifndef FARO_SHUFFLE_REPORT_H
#define FARO_SHUFFLE_REPORT_H

#include "team.h"

/* Something about the input that the user should know, even with --quiet. */
void report_note(const team_t *team, const char *format, ...) FARO_PRINTF(2, 3);

/* A bar, on a terminal only. Shares are about equal, so rank 0's stands for the job. */
typedef struct progress {
    bool enabled;
    bool drawn;
    const char *label;
    uint64_t total;
    uint64_t done;
    double next_draw;
} progress_t;

/* A `total` of 0 is not known. */
void progress_start(const team_t *team, bool quiet, const char *label, uint64_t total,
                    progress_t *progress);
void progress_add(progress_t *progress, uint64_t bytes);
void progress_end(progress_t *progress);

typedef struct summary {
    const char *output;
    uint32_t partitions;
    uint64_t records;
    /* By seconds_now. */
    double started;
    /* Of this rank's partitions. */
    const uint64_t *sizes;
    size_t num_sizes;
} summary_t;

/* Collective. */
faro_status_t report_summary(team_t *team, const summary_t *summary);

#endif

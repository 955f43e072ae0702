/* Reads one rank's share of the input, and feeds its records to the shuffle. */
#ifndef FARO_SHUFFLE_FEED_H
#define FARO_SHUFFLE_FEED_H

#include "shares.h"
#include "tools/faro_shuffle/output/scatter.h"

typedef enum feed_outcome {
    FEED_DONE,
    /* The shuffle has failed, and the rest of the share is unread. */
    FEED_HALTED,
    /* The share ends inside quotes: the next one starts at a wrong guess. */
    FEED_OVERRAN,
    FEED_INTERRUPTED,
    FEED_FAILED
} feed_outcome_t;

/* Where a feed has got to. */
typedef struct feed_position {
    feed_outcome_t outcome;
    uint64_t input;
    /* Line ends in this rank's part of that input. */
    uint64_t lines;
    uint64_t records;
    uint64_t repeated_headers;
} feed_position_t;

typedef struct feed {
    job_t *job;
    cut_t from;
    cut_t to;
    splitter_t splitter;
    batch_t *batch;
    source_t *source;
    size_t wanted;
    feed_position_t position;

    /* The failure, whose message still lacks its place if a record is at fault. */
    faro_failure_t failure;
    bool at_record;
} feed_t;

/* Close it after a failure too. */
faro_status_t feed_open(job_t *job, cut_t from, cut_t to, feed_t *feed);
void feed_close(feed_t *feed);

/* Reads until there is an outcome. Anything but FEED_DONE fails the shuffle, which halts the other
 * ranks. A halted feed can go on with a NULL `scatter`, to look for faults alone. */
void feed_run(feed_t *feed, scatter_t *scatter);

/* The failure of a feed that has one. `lines_before` are those of the input that precede the
 * share. */
faro_status_t feed_failure(const feed_t *feed, uint64_t lines_before);

#endif

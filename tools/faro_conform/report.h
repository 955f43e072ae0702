/* The report: one line for each promise and a closing count, however the run ends. */
#ifndef FARO_CONFORM_REPORT_H
#define FARO_CONFORM_REPORT_H

#include "probe.h"

/* The number of promises, for the closing count. */
void report_expect(size_t total);
/* Counts a verdict, and prints its line if `aloud`. One rank of each process calls it. */
void report_verdict(const promise_t *promise, const verdict_t *verdict, bool aloud);
/* Prints the closing count, and returns whether there was a breach. */
bool report_close(void);

/* Prints the probe's breach and the closing count with no help from the engine, and ends the job.
 * From any thread. */
__attribute__((noreturn)) void report_and_abort(probe_t *probe);

/* From now on a crash of this process is reported as a breach of `promise`. A thread that calls it
 * stands for `rank`, which is -1 if that is unknown. */
void report_crashes_as(const promise_t *promise, int rank);

#endif

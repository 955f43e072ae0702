/* A rank's latest ranges, in a ring of a fixed size, and their form in a Chrome trace. */
#ifndef FARO_OPAL_TIMELINE_H
#define FARO_OPAL_TIMELINE_H

#include "opal/stats/meter.h"

#include <stdio.h>

faro_status_t faro_timeline_create(size_t capacity, faro_timeline_t **timeline);
/* NULL is ignored. */
void faro_timeline_destroy(faro_timeline_t *timeline);

/* From the thread on which the range ended. The timeline's lock is a leaf. */
void faro_timeline_record(faro_timeline_t *timeline, faro_timer_t timer, uint32_t shuffle,
                          int64_t begin_ns, int64_t end_ns);

/* The rest is for when nothing more is recorded. */

/* How many ranges later ones have replaced. */
uint64_t faro_timeline_dropped(const faro_timeline_t *timeline);

/* Takes the next few ranges, and writes them as trace events of process `rank`, with a comma before
 * each. The trace's time starts at `zero_ns` on this rank's clock. Returns whether more are left.
 */
bool faro_timeline_write_some(faro_timeline_t *timeline, int rank, int64_t zero_ns, FILE *out);

#endif

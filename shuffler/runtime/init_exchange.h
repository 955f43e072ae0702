/* The last step of faro_init, in which the ranks hear of one another. */
#ifndef FARO_SHUFFLER_MEETING_H
#define FARO_SHUFFLER_MEETING_H

#include "shuffler/runtime/context.h"

/* Collective, unless the ranks are threads. Every rank that has an engine calls it, with the
 * outcome of its start so far, and all get the first failure among those. After a success the
 * placement knows the host's ranks, the job's warnings are printed, and the context has a report if
 * any rank wants one. */
faro_status_t faro_meeting_hold(faro_context_t *ctx, faro_status_t own);

#endif

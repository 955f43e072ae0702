/* What the ranks tell each other during faro_init. Both steps are collective, unless the ranks are
 * threads. */
#ifndef FARO_SHUFFLER_INIT_EXCHANGE_H
#define FARO_SHUFFLER_INIT_EXCHANGE_H

#include "shuffler/report/report.h"
#include "shuffler/runtime/context.h"

/* The first step, once there is an engine. After a success the services know the job's hosts, this
 * rank's share of its host and the least memory limit, and `plan` has every rank's wishes. */
faro_status_t faro_init_exchange_rank_info(faro_context_t *ctx, faro_report_plan_t *plan);

/* The last step. Every rank that has passed the first calls it, with the outcome of its start so
 * far, and all get the first failure among those. After a success the job's warnings are printed.
 */
faro_status_t faro_init_exchange_outcome(const faro_context_t *ctx, faro_status_t own);

#endif

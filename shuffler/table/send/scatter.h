/* Sending a round: its rows are gathered straight into the shuffler's blocks. */
#ifndef FARO_SHUFFLER_TABLE_SEND_SCATTER_H
#define FARO_SHUFFLER_TABLE_SEND_SCATTER_H

#include "shuffler/table/send/dictionaries.h"
#include "shuffler/table/send/plan.h"

/* Sends each target its rows of the batch, after the dictionaries (or NULL) that they need. The
 * messages that are open at once come to about `budget` bytes at most. */
faro_status_t faro_scatter(const faro_outlet_t *outlet, faro_dictionaries_t *dictionaries,
                           const struct ArrowArray *batch, const faro_plan_t *plan, size_t budget);

#endif

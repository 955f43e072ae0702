/*
 * What a rank has moved, spilled and waited for: in one shuffle, or in all of a context's.
 *
 * Nothing is counted unless some rank of the job sets one of the parameters statistics,
 * statistics_collect, statistics_json and statistics_trace. Every call here is local, and may come
 * from any thread. <faro/counters.h> lists the figures, and reads them.
 */
#ifndef FARO_STATISTICS_H
#define FARO_STATISTICS_H

#include <faro/counters.h>
#include <faro/shuffler.h>

FARO_BEGIN_DECLS

/* FARO_ERR_STATE if nothing is counted. Traffic is exact once the shuffles have finished. */
FARO_API faro_status_t faro_context_statistics(faro_context_t *ctx, faro_statistics_t **statistics);
FARO_API faro_status_t faro_shuffler_statistics(faro_shuffler_t *shuffler,
                                                faro_statistics_t **statistics);

FARO_END_DECLS

#endif

/* The calls that copy a context's or a shuffler's figures. */
#include "shuffler/shuffler.h"

#include <faro/statistics.h>

static faro_status_t read_meter(faro_meter_t *meter, faro_statistics_t **statistics)
{
    if (statistics == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the place for the statistics is NULL");
    }
    return meter != NULL
               ? faro_meter_read(meter, statistics)
               : faro_fail(FARO_ERR_STATE, "statistics are off: set statistics_collect=1");
}

faro_status_t faro_context_statistics(faro_context_t *ctx, faro_statistics_t **statistics)
{
    return ctx != NULL ? read_meter(ctx->meter, statistics)
                       : faro_fail(FARO_ERR_INVALID, "the context is NULL");
}

faro_status_t faro_shuffler_statistics(faro_shuffler_t *shuffler, faro_statistics_t **statistics)
{
    return shuffler != NULL ? read_meter(shuffler->meter, statistics)
                            : faro_fail(FARO_ERR_INVALID, "the shuffler is NULL");
}

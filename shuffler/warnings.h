/* The warnings of a job's set-up, each printed once however many ranks have it. */
#ifndef FARO_SHUFFLER_WARNINGS_H
#define FARO_SHUFFLER_WARNINGS_H

#include "shuffler/context.h"

/* Every rank calls it, once its components are selected. It waits for no other. */
faro_status_t faro_warnings_share(faro_context_t *ctx);
/* Once no callback of the engine can run. NULL is ignored. */
void faro_warnings_destroy(faro_warning_t *warnings);

#endif

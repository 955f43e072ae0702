/* A failure with its message, kept while other calls into Faro replace the thread's own. */
#ifndef FARO_SHUFFLE_FAILURE_H
#define FARO_SHUFFLE_FAILURE_H

#include <faro/status.h>

#include <stdio.h>

typedef struct failure {
    faro_status_t status;
    char message[4096];
} failure_t;

static inline void failure_keep(faro_status_t status, failure_t *failure)
{
    failure->status = status;
    (void)snprintf(failure->message, sizeof failure->message, "%s",
                   status != FARO_OK ? faro_error_message() : "");
}

static inline faro_status_t failure_raise(const failure_t *failure)
{
    return failure->status != FARO_OK ? faro_fail(failure->status, "%s", failure->message)
                                      : FARO_OK;
}

#endif

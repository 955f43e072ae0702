/* Lines on standard error. */
#ifndef FARO_OPAL_LOG_H
#define FARO_OPAL_LOG_H

#include "opal/util/services.h"

#include <stdarg.h>

/* Prints "faro: rank 3: SUBJECT: text" in one write, so that ranks do not mix their lines. The rank
 * is left out while it is unknown, and `subject` may be NULL. */
void faro_log(const faro_services_t *services, const char *subject, const char *format, ...)
    FARO_PRINTF(3, 4);
void faro_vlog(const faro_services_t *services, const char *subject, const char *format,
               va_list args) FARO_PRINTF(3, 0);

#endif

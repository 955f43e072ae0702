/* Lines on standard error. */
#include "opal/util/log.h"

#include "opal/util/error.h"

#include <stdio.h>
#include <string.h>

void faro_vlog(const faro_services_t *services, const char *subject, const char *format,
               va_list args)
{
    char line[FARO_ERROR_SIZE] = "faro: ";
    if (services->rank >= 0) {
        faro_text_append(line, sizeof line, "rank %d: ", services->rank);
    }
    if (subject != NULL) {
        faro_text_append(line, sizeof line, "%s: ", subject);
    }
    const size_t used = strlen(line);
    (void)vsnprintf(line + used, sizeof line - used, format, args);
    (void)fprintf(stderr, "%s\n", line); /* there is nowhere to report that this failed */
}

void faro_log(const faro_services_t *services, const char *subject, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    faro_vlog(services, subject, format, args);
    va_end(args);
}

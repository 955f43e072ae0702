/* The version of these headers, and of the library that is running. */
#ifndef FARO_VERSION_H
#define FARO_VERSION_H

#include <faro/status.h>

#define FARO_VERSION_MAJOR 0
#define FARO_VERSION_MINOR 1
#define FARO_VERSION_PATCH 0
#define FARO_VERSION "0.1.0"

FARO_BEGIN_DECLS

/* The running library's FARO_VERSION. */
FARO_API const char *faro_version(void);

FARO_END_DECLS

#endif

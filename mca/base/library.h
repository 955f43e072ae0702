/* Getting one object out of a shared library. */
#ifndef FARO_MCA_BASE_LIBRARY_H
#define FARO_MCA_BASE_LIBRARY_H

#include <faro/status.h>

/* Loads the library for good, and finds `symbol`. FARO_ERR_PLUGIN with the reason, which leaves the
 * path to the caller. */
faro_status_t faro_library_load(const char *path, const char *symbol, const void **object);

#endif

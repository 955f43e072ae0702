/* Getting one object out of a file that may be anything but a sound shared library. */
#ifndef FARO_MCA_BASE_LIBRARY_H
#define FARO_MCA_BASE_LIBRARY_H

#include <faro/status.h>

/* Loads the library for good, and finds the data object `symbol` and its size. FARO_ERR_PLUGIN with
 * the reason, which leaves the path to the caller. */
faro_status_t faro_library_load(const char *path, const char *symbol, const void **object,
                                size_t *size);

#endif

/* The version of the running library. */
#include <faro/version.h>

const char *faro_version(void)
{
    return FARO_VERSION;
}

/* What takes the place of library_ucp.c in a build without UCX. */
#include "tools/faro_bench/library.h"

static faro_status_t decline(job_t *job, void **self)
{
    (void)job, (void)self;
    return faro_fail(FARO_ERR_NOT_SUPPORTED, "faro_bench was built without UCX");
}

const library_t library_ucp = {.name = "ucp", .open = decline};
const library_t library_ucp_multi = {.name = "ucp-multi", .open = decline};

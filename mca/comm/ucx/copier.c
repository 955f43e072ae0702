/*
 * A datatype that makes UCX copy a send's data into buffers of its own.
 *
 * UCX's TCP transport otherwise writes straight from ours. If the peer dies while such a write is
 * half done, UCX completes it twice, and aborts if it was built with assertions.
 *
 * For an adapter UCX otherwise registers ours, for writing, which fails on read-only pages.
 */
#include "module.h"

#include <string.h>

/* The one element that is sent is a faro_ucx_bytes_t, which also serves as the state. */
static void *start(void *context, const void *bytes, size_t count)
{
    (void)context;
    (void)count;
    return (void *)(uintptr_t)bytes;
}

static size_t measure(void *state)
{
    const faro_ucx_bytes_t *bytes = state;
    return bytes->size;
}

static size_t copy(void *state, size_t offset, void *target, size_t room)
{
    const faro_ucx_bytes_t *bytes = state;
    const size_t size = bytes->size - offset < room ? bytes->size - offset : room;
    memcpy(target, (const char *)bytes->start + offset, size);
    return size;
}

static void finish(void *state)
{
    (void)state;
}

faro_status_t faro_ucx_copier_create(ucp_datatype_t *copier)
{
    static const ucp_generic_dt_ops_t ops = {
        .start_pack = start, .packed_size = measure, .pack = copy, .finish = finish};
    const ucs_status_t code = ucp_dt_create_generic(&ops, NULL, copier);
    return code == UCS_OK ? FARO_OK : faro_ucx_fail(code, "ucp_dt_create_generic");
}

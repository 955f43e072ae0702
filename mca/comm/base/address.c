/* Exchanging addresses through a bootstrap. A rank that could not start publishes why instead. */
#include "opal/util/util.h"

#include <faro/comm_plugin.h>

#include <stdlib.h>

/* A whole word, so that what follows keeps the value's alignment. */
typedef int64_t status_prefix_t;

static faro_status_t publish(faro_bootstrap_t *bootstrap, const char *key, status_prefix_t prefix,
                             const void *bytes, size_t size)
{
    char *value = malloc(sizeof prefix + size);
    if (value == NULL) {
        return faro_fail_no_memory("this rank's address");
    }
    memcpy(value, &prefix, sizeof prefix);
    faro_copy(value + sizeof prefix, bytes, size);
    const faro_status_t status = faro_bootstrap_put(bootstrap, key, value, sizeof prefix + size);
    free(value);
    return status == FARO_OK ? faro_bootstrap_fence(bootstrap) : status;
}

faro_status_t faro_comm_publish_address(faro_bootstrap_t *bootstrap, const char *key,
                                        faro_status_t status, const void *address, size_t size)
{
    if (status == FARO_OK) {
        return publish(bootstrap, key, FARO_OK, address, size);
    }
    faro_failure_t failure = {.status = FARO_OK};
    faro_failure_keep_first(&failure, status);
    (void)publish(bootstrap, key, status, failure.message, strlen(failure.message));
    return faro_failure_raise(&failure);
}

faro_status_t faro_comm_find_address(faro_bootstrap_t *bootstrap, int peer, const char *key,
                                     const void **address, size_t *size)
{
    const void *value;
    size_t value_size;
    const faro_status_t status = faro_bootstrap_get(bootstrap, peer, key, &value, &value_size);
    if (status != FARO_OK) {
        return status;
    }
    status_prefix_t prefix;
    if (value_size < sizeof prefix) {
        return faro_fail(FARO_ERR_CORRUPT, "its address has only %zu bytes", value_size);
    }
    memcpy(&prefix, value, sizeof prefix);
    const char *rest = (const char *)value + sizeof prefix;
    if (prefix != FARO_OK) {
        return faro_fail(FARO_ERR_TRANSPORT, "it could not start: %.*s",
                         (int)(value_size - sizeof prefix), rest);
    }
    *address = rest;
    *size = value_size - sizeof prefix;
    return FARO_OK;
}

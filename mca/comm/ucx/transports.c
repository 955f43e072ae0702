/* Which transports an endpoint uses. Before UCX 1.14, only its printed description says so. */
#include "module.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_rdma(const char *transport)
{
    static const char *const prefixes[] = {"rc_", "dc_", "ugni_rdma"};
    for (size_t i = 0; i < sizeof prefixes / sizeof prefixes[0]; i++) {
        if (strncmp(transport, prefixes[i], strlen(prefixes[i])) == 0) {
            return true;
        }
    }
    return false;
}

bool faro_ucx_list_has(const char *list, const char *name)
{
    for (const char *at = list; *at != '\0'; at += strspn(at, ",")) {
        const size_t length = strcspn(at, ",");
        if (length == strlen(name) && strncmp(at, name, length) == 0) {
            return true;
        }
        at += length;
    }
    return false;
}

static void add_once(char *list, size_t capacity, const char *name)
{
    if (!faro_ucx_list_has(list, name)) {
        const size_t used = strlen(list);
        (void)snprintf(list + used, capacity - used, "%s%s", used > 0 ? "," : "", name);
    }
}

/* A lane reads "lane[0]:  2:sysv/memory.0 md[2] -> ...". */
static void note_lanes(faro_ucx_t *ucx, faro_ucx_peer_t *peer, const char *description)
{
    for (const char *at = description; (at = strstr(at, "lane[")) != NULL; at++) {
        char transport[32];
        if (sscanf(at, "lane[%*[0-9]]: %*[0-9]:%31[a-z0-9_]", transport) == 1) {
            add_once(ucx->transports, sizeof ucx->transports, transport);
            peer->has_rdma |= is_rdma(transport);
            peer->has_tcp |= strcmp(transport, "tcp") == 0;
        }
    }
    ucx->has_rdma |= peer->has_rdma;
}

faro_status_t faro_ucx_note_transports(faro_ucx_t *ucx, faro_ucx_peer_t *peer)
{
    char *description = NULL;
    size_t size;
    FILE *stream = open_memstream(&description, &size);
    if (stream == NULL) {
        return faro_fail_errno(errno, "cannot describe an endpoint");
    }
    ucp_ep_print_info(peer->ep, stream);
    if (fclose(stream) != 0 || description == NULL) {
        free(description);
        return faro_fail_no_memory("the description of an endpoint");
    }
    note_lanes(ucx, peer, description);
    free(description);
    return FARO_OK;
}

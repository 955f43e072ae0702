/* Which transports UCX has, and what they need. Before UCX 1.14, only printed descriptions say so.
 */
#include "module.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A transport that is not listed, such as EFA's srd, is taken to pin memory and to have no events.
 */
static const struct {
    const char *prefix;
    unsigned traits;
} known[] = {
    {"tcp", FARO_UCX_SOCKETS},
    {"self", 0},
    {"posix", 0},
    {"sysv", 0},
    {"cma", 0},
    {"xpmem", 0},
    {"cuda_", 0},
    {"gdr_copy", 0},
    {"rocm_", 0},
    {"ze_", 0},
    {"knem", FARO_UCX_PINS},
    {"rc_", FARO_UCX_PINS | FARO_UCX_RDMA},
    {"dc_", FARO_UCX_PINS | FARO_UCX_RDMA},
    {"gga_", FARO_UCX_PINS},
    {"ud_mlx5", FARO_UCX_PINS},
    {"ud_verbs", FARO_UCX_PINS | FARO_UCX_MAYBE_NO_EVENTS},
    {"ugni_rdma", FARO_UCX_PINS | FARO_UCX_RDMA | FARO_UCX_NO_EVENTS},
};

static unsigned traits_of(const char *transport)
{
    for (size_t i = 0; i < sizeof known / sizeof known[0]; i++) {
        if (strncmp(transport, known[i].prefix, strlen(known[i].prefix)) == 0) {
            return known[i].traits;
        }
    }
    return FARO_UCX_PINS | FARO_UCX_NO_EVENTS;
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

/* UCX's description of an endpoint, or of the context if `ep` is NULL. The caller frees it. */
static faro_status_t describe(const faro_ucx_t *ucx, ucp_ep_h ep, char **description)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (stream == NULL) {
        return faro_fail_errno(errno, "cannot ask UCX for its transports");
    }
    if (ep != NULL) {
        ucp_ep_print_info(ep, stream);
    } else {
        ucp_context_print_info(ucx->context, stream);
    }
    if (fclose(stream) != 0 || text == NULL) {
        free(text);
        return faro_fail_no_memory("the description of UCX's transports");
    }
    *description = text;
    return FARO_OK;
}

/* ucp_worker_arm skips an interface that has no events, and reports success. A sleep would then
 * miss that interface's messages. */
static void do_without_events(faro_ucx_t *ucx)
{
    if (ucx->event_fd >= 0) {
        faro_plugin_log(ucx->plugin, FARO_LOG_STEP,
                        "a transport has no events: waits poll, with naps");
        ucx->event_fd = -1;
        faro_ucx_rouse(ucx);
    }
}

/* A peer may be the first to connect, over any of these. One reads "... flags -- tcp/lo". */
faro_status_t faro_ucx_survey_context(faro_ucx_t *ucx)
{
    char *description = NULL;
    const faro_status_t status = describe(ucx, NULL, &description);
    if (status != FARO_OK) {
        return status;
    }
    unsigned traits = 0;
    for (const char *at = description; (at = strstr(at, " flags ")) != NULL; at++) {
        char transport[32];
        traits |= sscanf(at, " flags %*s %31[a-z0-9_]", transport) == 1 ? traits_of(transport) : 0;
    }
    free(description);
    /* Beside RDMA, ud_verbs is InfiniBand's, which has events. Alone it may be EFA's. */
    if ((traits & FARO_UCX_NO_EVENTS) != 0 ||
        (traits & (FARO_UCX_MAYBE_NO_EVENTS | FARO_UCX_RDMA)) == FARO_UCX_MAYBE_NO_EVENTS) {
        do_without_events(ucx);
    }
    return FARO_OK;
}

/* A lane reads "lane[0]:  2:sysv/memory.0 md[2] -> ...". */
faro_status_t faro_ucx_survey_endpoint(faro_ucx_t *ucx, faro_ucx_peer_t *peer)
{
    char *description = NULL;
    const faro_status_t status = describe(ucx, peer->ep, &description);
    if (status != FARO_OK) {
        return status;
    }
    for (const char *at = description; (at = strstr(at, "lane[")) != NULL; at++) {
        char transport[32];
        if (sscanf(at, "lane[%*[0-9]]: %*[0-9]:%31[a-z0-9_]", transport) == 1) {
            add_once(ucx->transports, sizeof ucx->transports, transport);
            peer->traits |= traits_of(transport);
        }
    }
    free(description);
    ucx->has_rdma |= faro_ucx_has(peer, FARO_UCX_RDMA);
    if (faro_ucx_has(peer, FARO_UCX_NO_EVENTS)) {
        do_without_events(ucx);
    }
    return FARO_OK;
}

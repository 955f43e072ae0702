/* The life of one engine: the order in which its parts are made and taken apart. */
#include "request.h"

#include <stdlib.h>

/* Below what any provider, or one system call, can move at once. */
#define MAX_TRANSFER ((size_t)1 << 30)

enum { EAGER_SIZE = 8192, MAX_DISCONNECT_ROUNDS = 200 };

static faro_status_t start(faro_ofi_t *ofi)
{
    ofi->peers = calloc((size_t)ofi->size, sizeof *ofi->peers);
    if (ofi->peers == NULL) {
        return faro_fail_no_memory("the peers of comm/ofi");
    }
    const faro_status_t status = faro_ofi_endpoint_open(ofi);
    return status == FARO_OK ? faro_ofi_receives_create(ofi) : status;
}

static void describe_engine(const faro_ofi_t *ofi, faro_comm_info_t *info)
{
    const size_t most = ofi->info->ep_attr->max_msg_size;
    info->rank = ofi->rank;
    info->size = ofi->size;
    info->max_packet_data =
        ofi->config.packet_size - sizeof(faro_ofi_prefix_t) - FARO_COMM_MAX_PACKET_HEADER;
    info->max_transfer_size = most < MAX_TRANSFER ? most : MAX_TRANSFER;
    info->eager_size = EAGER_SIZE;
    info->transports = ofi->info->fabric_attr->prov_name;
    if (!faro_ofi_is_provider(ofi->info, "shm")) {
        info->capabilities |= FARO_COMM_CAP_SURVIVES;
    }
    faro_plugin_log(ofi->plugin, FARO_LOG_STEP, "the provider %s, on %s", info->transports,
                    ofi->info->domain_attr->name);
}

faro_status_t faro_ofi_init(faro_plugin_t *plugin, faro_comm_base_t *base, faro_comm_info_t *info,
                            void **module)
{
    faro_bootstrap_t *bootstrap;
    faro_status_t status = faro_bootstrap_open(plugin, &bootstrap);
    if (status != FARO_OK) {
        return status;
    }
    faro_ofi_t *ofi = malloc(sizeof *ofi);
    if (ofi == NULL) {
        faro_bootstrap_close(bootstrap);
        return faro_fail_no_memory("comm/ofi");
    }
    *ofi = (faro_ofi_t){.plugin = plugin,
                        .base = base,
                        .config = *(const faro_ofi_config_t *)faro_plugin_config(plugin),
                        .bootstrap = bootstrap,
                        .rank = faro_bootstrap_rank(bootstrap),
                        .size = faro_bootstrap_size(bootstrap),
                        .wait_fd = -1,
                        .has_failures = true /* for what was reported before the watch */};
    status = faro_ofi_connect(ofi, start(ofi));
    if (status != FARO_OK) {
        (void)faro_ofi_finalize(ofi, false);
        return status;
    }
    faro_bootstrap_watch(bootstrap, faro_ofi_alert, ofi);
    describe_engine(ofi, info);
    *module = ofi;
    return FARO_OK;
}

bool faro_ofi_halt(void *module)
{
    faro_ofi_t *ofi = module;
    if (ofi->ep == NULL) {
        return !ofi->is_exposed;
    }
    /* Over shared memory a peer copies by itself, and a closed endpoint does not stop it. Many
     * providers use that within a host. */
    ofi->is_exposed = ofi->in_flight > 0 && !faro_ofi_is_provider(ofi->info, "tcp");
    for (int rank = 0; rank < ofi->size; rank++) {
        if (ofi->peers[rank].is_known) {
            faro_ofi_send_disconnect(ofi, rank);
        }
    }
    for (int round = 0; round < MAX_DISCONNECT_ROUNDS && ofi->num_copied_sends > 0; round++) {
        faro_ofi_progress_quietly(ofi);
    }
    faro_ofi_endpoint_stop(ofi);
    return !ofi->is_exposed;
}

/* A peer may still need this rank's progress, and would take a closed connection for a loss.
 * One whose finalize has failed at its last packet never comes. It tells the others, and each
 * rank that hears of it here disconnects in turn. */
static faro_status_t await_peers(faro_ofi_t *ofi)
{
    faro_status_t status = faro_bootstrap_barrier_start(ofi->bootstrap);
    if (status != FARO_OK) {
        return status;
    }
    while ((status = faro_bootstrap_fence_test(ofi->bootstrap)) == FARO_ERR_AGAIN) {
        if (ofi->failed_peer != NULL) {
            (void)faro_ofi_halt(ofi);
            return faro_fail(FARO_ERR_PEER_LOST, "rank %td has left the job during finalize",
                             ofi->failed_peer - ofi->peers);
        }
        faro_ofi_progress_quietly(ofi);
    }
    return status;
}

faro_status_t faro_ofi_finalize(void *module, bool orderly)
{
    faro_ofi_t *ofi = module;
    const faro_status_t status = orderly ? await_peers(ofi) : FARO_OK;
    faro_bootstrap_close(ofi->bootstrap);
    faro_ofi_endpoint_stop(ofi);
    if (ofi->is_exposed) {
        return status; /* its buffers must stay, and the base keeps registrations too */
    }
    faro_ofi_requests_free(ofi);
    faro_ofi_endpoint_close(ofi);
    free(ofi->peers);
    free(ofi);
    return status;
}

void faro_ofi_abort(void *module, int exit_code, const char *reason)
{
    const faro_ofi_t *ofi = module;
    faro_bootstrap_abort(ofi->bootstrap, exit_code, reason);
}

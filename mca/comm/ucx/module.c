/* The life of one engine: the order in which its parts are made and taken apart. */
#include "request.h"

#include <stdlib.h>

/* Below what any transport, or one system call, can move at once. */
#define MAX_TRANSFER ((size_t)1 << 30)

enum { MAX_DISCONNECT_ROUNDS = 4096 };

static faro_status_t make_peers(faro_ucx_t *ucx)
{
    ucx->peers = calloc((size_t)ucx->size, sizeof *ucx->peers);
    if (ucx->peers == NULL) {
        return faro_fail_no_memory("the peers of comm/ucx");
    }
    for (int rank = 0; rank < ucx->size; rank++) {
        ucx->peers[rank].ucx = ucx;
    }
    return FARO_OK;
}

static void describe_engine(const faro_ucx_t *ucx, faro_comm_info_t *info)
{
    info->rank = ucx->rank;
    info->size = ucx->size;
    info->max_packet_data = MAX_TRANSFER;
    info->max_transfer_size = MAX_TRANSFER;
    info->eager_size = ucx->config.eager_size;
    info->transports = ucx->transports;
    if (ucx->has_rdma && faro_ucx_may_use_rma(ucx)) {
        info->capabilities |= FARO_COMM_CAP_ONE_SIDED;
    }
    if (ucx->config.survive) {
        info->capabilities |= FARO_COMM_CAP_SURVIVES;
    }
    faro_plugin_log(ucx->plugin, FARO_LOG_STEP, "UCX %s, over %s", ucp_get_version_string(),
                    ucx->size > 1 ? ucx->transports : "nothing: there is no peer");
}

faro_status_t faro_ucx_init(faro_plugin_t *plugin, faro_comm_base_t *base, faro_comm_info_t *info,
                            void **module)
{
    faro_ucx_t *ucx = calloc(1, sizeof *ucx);
    if (ucx == NULL) {
        return faro_fail_no_memory("comm/ucx");
    }
    ucx->plugin = plugin;
    ucx->base = base;
    ucx->config = *(const faro_ucx_config_t *)faro_plugin_config(plugin);

    faro_status_t status = faro_bootstrap_open(plugin, &ucx->bootstrap);
    if (status != FARO_OK) {
        free(ucx);
        return status;
    }
    ucx->rank = faro_bootstrap_rank(ucx->bootstrap);
    ucx->size = faro_bootstrap_size(ucx->bootstrap);
    ucx->config.survive |= faro_bootstrap_must_survive(ucx->bootstrap);

    status = make_peers(ucx);
    if (status == FARO_OK) {
        status = faro_ucx_worker_open(ucx, info);
    }
    if (status == FARO_OK) {
        status = faro_ucx_copier_create(&ucx->copier);
    }
    status = faro_ucx_connect(ucx, status);
    if (status != FARO_OK) {
        (void)faro_ucx_finalize(ucx, false);
        return status;
    }
    faro_bootstrap_watch(ucx->bootstrap, faro_ucx_alert, ucx);
    faro_ucx_alert(ucx); /* for what was reported before */
    describe_engine(ucx, info);
    *module = ucx;
    return FARO_OK;
}

static void stop_endpoints(faro_ucx_t *ucx)
{
    /* On the program's worker, only a forced close stops what has begun. */
    const bool stops_all = !ucx->is_adopted || ucx->config.survive ||
                           !faro_ucx_requests_borrow(ucx, FARO_UCX_ANY_PEER);
    for (int rank = 0; rank < ucx->size; rank++) {
        if (stops_all) {
            faro_ucx_send_disconnect(ucx, &ucx->peers[rank]);
        }
        faro_ucx_hang_up(ucx, &ucx->peers[rank]);
    }
    /* A forced close is local, but UCX finishes it in its progress. */
    for (int round = 0; ucx->config.survive && round < MAX_DISCONNECT_ROUNDS &&
                        ucp_worker_progress(ucx->worker) > 0;
         round++) {
    }
}

bool faro_ucx_halt(void *module)
{
    faro_ucx_t *ucx = module;
    /* With single copy a peer reads or writes by itself, and needs nothing of our worker. */
    const bool is_exposed =
        !ucx->config.survive && faro_ucx_requests_borrow(ucx, FARO_UCX_PEER_NOT_LOST);
    if (ucx->worker != NULL && !ucx->is_halted) {
        ucx->is_halted = true;
        stop_endpoints(ucx);
    }
    faro_ucx_requests_detach(ucx);
    /* A worker of our own is not driven again, but an adapter needs no driving. */
    return !is_exposed && !faro_ucx_requests_borrow(ucx, ucx->is_adopted ? FARO_UCX_ANY_PEER
                                                                         : FARO_UCX_PEER_ON_RDMA);
}

faro_status_t faro_ucx_finalize(void *module, bool orderly)
{
    faro_ucx_t *ucx = module;
    faro_ucx_drop_idle_keys(ucx);
    const faro_status_t status = orderly ? faro_ucx_disconnect(ucx) : FARO_OK;
    (void)faro_ucx_halt(ucx); /* twice does no harm */
    if (!ucx->is_adopted) {
        faro_ucx_requests_drop_keys(ucx);
    }
    faro_ucx_drop_idle_keys(ucx);
    faro_ucx_worker_close(ucx);
    faro_ucx_requests_free(ucx);
    /* Sends that are left on the program's worker still need their datatype. */
    if (ucx->copier != 0 && ucx->active_requests == NULL) {
        ucp_dt_destroy(ucx->copier);
    }
    faro_bootstrap_close(ucx->bootstrap);
    for (int rank = 0; ucx->peers != NULL && rank < ucx->size; rank++) {
        free(ucx->peers[rank].address);
    }
    free(ucx->peers);
    /* Otherwise the base, which is then kept too, leads a leak checker to UCX's context. */
    if (ucx->num_registrations == 0) {
        free(ucx);
    }
    return status;
}

void faro_ucx_abort(void *module, int exit_code, const char *reason)
{
    faro_ucx_t *ucx = module;
    faro_bootstrap_abort(ucx->bootstrap, exit_code, reason);
}

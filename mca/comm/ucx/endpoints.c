/*
 * Making and closing the endpoints.
 *
 *     init       publish my address -> fence -> keep each peer's -> connect the neighbours
 *     later      connect any other peer on its first use
 *     finalize   fence -> close the endpoints -> fence, with UCX progressing all the while
 *
 * Closing needs the peer's worker, so the last fence keeps each worker alive for the others.
 */
#include "module.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char address_key[] = "ucx.address";

/* The worker's address follows. */
typedef struct rank_info {
    uint16_t am_id;
    uint16_t survives;
} rank_info_t;

/* A close needs a round trip with a peer that is known to be progressing. */
enum { NAP_NS = 50 * 1000, MAX_CLOSE_NAPS = 200 * 1000 };

/* The caller frees `*info`. */
static faro_status_t describe_rank(const faro_ucx_t *ucx, rank_info_t **info, size_t *size)
{
    ucp_address_t *address;
    size_t address_size;
    const ucs_status_t code = ucp_worker_get_address(ucx->worker, &address, &address_size);
    if (code != UCS_OK) {
        return faro_ucx_fail(code, "ucp_worker_get_address");
    }
    *size = sizeof **info + address_size;
    *info = malloc(*size);
    if (*info != NULL) {
        **info = (rank_info_t){(uint16_t)ucx->config.am_id, ucx->config.survive};
        memcpy(*info + 1, address, address_size);
    }
    ucp_worker_release_address(ucx->worker, address);
    return *info != NULL ? FARO_OK : faro_fail_no_memory("the worker's address");
}

static void on_endpoint_error(void *peer, ucp_ep_h ep, ucs_status_t code)
{
    (void)ep;
    faro_ucx_peer_failed(peer, code);
}

static faro_status_t make_endpoint(faro_ucx_t *ucx, faro_ucx_peer_t *peer)
{
    const ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = peer->address,
        .err_mode = ucx->config.survive ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE,
        .err_handler = {.cb = on_endpoint_error, .arg = peer}};
    const ucs_status_t code = ucp_ep_create(ucx->worker, &params, &peer->ep);
    free(peer->address);
    peer->address = NULL;
    if (code != UCS_OK) {
        peer->ep = NULL;
        return faro_ucx_fail_to_open(code, "ucp_ep_create",
                                     "; either the peer has gone, or UCX_TLS and UCX_NET_DEVICES "
                                     "leave the two ranks no transport in common");
    }
    const faro_status_t status = faro_ucx_survey_endpoint(ucx, peer);
    peer->is_open = status == FARO_OK;
    return status;
}

faro_status_t faro_ucx_open(faro_ucx_peer_t *peer)
{
    faro_ucx_t *ucx = peer->ucx;
    const int rank = (int)(peer - ucx->peers);
    if (peer->is_lost || peer->address == NULL) {
        return faro_fail(FARO_ERR_PEER_LOST, "rank %d was lost", rank);
    }
    faro_plugin_log(ucx->plugin, FARO_LOG_DETAIL, "connecting to rank %d on first use", rank);
    const faro_status_t status = make_endpoint(ucx, peer);
    if (status != FARO_OK) {
        faro_ucx_peer_failed(peer, UCS_ERR_UNREACHABLE);
    }
    faro_ucx_rouse(ucx);
    return status;
}

static faro_status_t keep_address(faro_ucx_t *ucx, int rank)
{
    const void *value;
    size_t size;
    const faro_status_t status =
        faro_comm_find_address(ucx->bootstrap, rank, address_key, &value, &size);
    if (status != FARO_OK) {
        return status;
    }
    rank_info_t info;
    if (size <= sizeof info) {
        return faro_fail(FARO_ERR_CORRUPT, "its address has only %zu bytes", size);
    }
    memcpy(&info, value, sizeof info);
    if ((info.survives != 0) != ucx->config.survive) {
        return faro_fail(FARO_ERR_MISMATCH, "comm_ucx_survive is %d there and %d here",
                         info.survives, ucx->config.survive);
    }
    faro_ucx_peer_t *peer = &ucx->peers[rank];
    peer->am_id = info.am_id;
    peer->address = malloc(size - sizeof info);
    if (peer->address == NULL) {
        return faro_fail_no_memory("a peer's address");
    }
    memcpy(peer->address, (const char *)value + sizeof info, size - sizeof info);
    return FARO_OK;
}

/* UCX pairs the endpoints of two workers in the order of their making. On the program's worker, one
 * that only the peer had made would be paired with a later one of the program's. */
static faro_status_t add_peer(faro_ucx_t *ucx, int rank)
{
    const faro_status_t status = keep_address(ucx, rank);
    if (status != FARO_OK ||
        (!ucx->is_adopted && !faro_comm_is_neighbour(ucx->rank, ucx->size, rank))) {
        return status;
    }
    faro_plugin_log(ucx->plugin, FARO_LOG_DETAIL, "connecting to rank %d at start-up", rank);
    return make_endpoint(ucx, &ucx->peers[rank]);
}

static faro_status_t add_peers(faro_ucx_t *ucx)
{
    int *order = malloc((size_t)ucx->size * sizeof *order);
    if (order == NULL) {
        return faro_fail_no_memory("the order of peers");
    }
    faro_comm_peer_order(ucx->rank, ucx->size, order);
    faro_status_t status = FARO_OK;
    for (int i = 0; i < ucx->size - 1 && status == FARO_OK; i++) {
        status = add_peer(ucx, order[i]);
        if (status != FARO_OK) {
            faro_error_prefix("cannot connect to rank %d (peer %d of %d in this rank's order)",
                              order[i], i + 1, ucx->size - 1);
        }
    }
    free(order);
    return status;
}

faro_status_t faro_ucx_connect(faro_ucx_t *ucx, faro_status_t status)
{
    rank_info_t *info = NULL;
    size_t size = 0;
    if (status == FARO_OK) {
        status = describe_rank(ucx, &info, &size);
    }
    status = faro_comm_publish_address(ucx->bootstrap, address_key, status, info, size);
    free(info);
    return status == FARO_OK ? add_peers(ucx) : status;
}

/* Returns UCX's request, or NULL if the endpoint is gone already. An error only says that the
 * peer's side went first. */
static void *start_close(faro_ucx_peer_t *peer, bool force)
{
    if (peer->ep == NULL) {
        return NULL;
    }
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = force ? UCP_EP_CLOSE_FLAG_FORCE : 0};
    ucs_status_ptr_t result = ucp_ep_close_nbx(peer->ep, &param);
    peer->ep = NULL;
    peer->is_open = false;
    return UCS_PTR_IS_PTR(result) ? result : NULL;
}

void faro_ucx_hang_up(faro_ucx_t *ucx, faro_ucx_peer_t *peer)
{
    /* UCX allows force only on an endpoint that handles errors. Any other close would wait for the
     * peer, so our own worker takes such endpoints with it. */
    if (ucx->config.survive || ucx->is_adopted) {
        void *request = start_close(peer, ucx->config.survive);
        if (request != NULL) {
            ucp_request_free(request);
        }
    }
}

/* Returns whether it slept. */
static bool progress_or_nap(faro_ucx_t *ucx)
{
    if (ucp_worker_progress(ucx->worker) > 0) {
        return false;
    }
    (void)nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    return true;
}

/* A peer whose finalize has failed at its last packet never comes. It tells the others, and each
 * rank that hears of it here disconnects in turn. */
static faro_status_t fence_with_progress(faro_ucx_t *ucx)
{
    faro_status_t status = faro_bootstrap_barrier_start(ucx->bootstrap);
    if (status != FARO_OK) {
        return status;
    }
    while ((status = faro_bootstrap_fence_test(ucx->bootstrap)) == FARO_ERR_AGAIN) {
        const faro_ucx_peer_t *gone = atomic_load(&ucx->failed_peer);
        if (gone != NULL) {
            return faro_fail(FARO_ERR_PEER_LOST, "rank %td has left the job during finalize",
                             gone - ucx->peers);
        }
        (void)progress_or_nap(ucx);
    }
    return status;
}

static faro_status_t await_close(faro_ucx_t *ucx, int rank, void *request)
{
    int naps = 0;
    int lost;
    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        if (faro_bootstrap_next_lost(ucx->bootstrap, &lost)) {
            return faro_fail(FARO_ERR_PEER_LOST, "the launcher says that rank %d has died", lost);
        }
        if (progress_or_nap(ucx) && ++naps == MAX_CLOSE_NAPS) {
            return faro_fail(FARO_ERR_TIMEOUT, "rank %d does not answer the close of its endpoint",
                             rank);
        }
    }
    return FARO_OK;
}

static faro_status_t close_all(faro_ucx_t *ucx)
{
    void **requests = malloc((size_t)ucx->size * sizeof *requests);
    if (requests == NULL) {
        return faro_fail_no_memory("closing the endpoints");
    }
    const int size = ucx->size;
    for (int rank = 0; rank < size; rank++) {
        requests[rank] = start_close(&ucx->peers[rank], false);
    }
    faro_status_t status = FARO_OK;
    for (int rank = 0; rank < size; rank++) {
        if (requests[rank] != NULL) {
            status = status == FARO_OK ? await_close(ucx, rank, requests[rank]) : status;
            ucp_request_free(requests[rank]);
        }
    }
    free(requests);
    return status;
}

faro_status_t faro_ucx_disconnect(faro_ucx_t *ucx)
{
    atomic_store(&ucx->is_closing, true);
    const faro_status_t status = fence_with_progress(ucx);
    if (status != FARO_OK) {
        return status;
    }
    /* With its endpoints closed, a rank could not tell the others that it skips the last fence. */
    faro_failure_t failure = {.status = FARO_OK};
    faro_failure_keep_first(&failure, close_all(ucx));
    faro_failure_keep_first(&failure, fence_with_progress(ucx));
    return faro_failure_raise(&failure);
}

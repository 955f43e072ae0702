/*
 * Making and closing the endpoints.
 *
 *     put my card -> fence -> get each peer's card and connect, in this rank's own order
 *     fence -> close the endpoints -> fence, with UCX progressing all the while
 *
 * Closing needs the peer's worker, so the last fence keeps each worker alive for the others.
 */
#include "module.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char card_key[] = "ucx.card";

/* The worker's address follows or, if `status` is a failure, its message. */
typedef struct card {
    int32_t status;
    uint16_t am_id;
    uint16_t survives;
} card_t;

/* A close needs a round trip with a peer that is known to be progressing. */
enum { NAP_NS = 50 * 1000, MAX_CLOSE_NAPS = 200 * 1000 };

static faro_status_t put_card(faro_ucx_t *ucx, faro_status_t status, const void *tail, size_t size)
{
    card_t *card = malloc(sizeof *card + size);
    if (card == NULL) {
        return faro_fail_no_memory("the worker's address");
    }
    *card = (card_t){
        .status = status, .am_id = (uint16_t)ucx->config.am_id, .survives = ucx->config.survive};
    memcpy(card + 1, tail, size);
    status = faro_bootstrap_put(ucx->bootstrap, card_key, card, sizeof *card + size);
    free(card);
    return status;
}

static faro_status_t publish_address(faro_ucx_t *ucx)
{
    ucp_address_t *address;
    size_t size;
    const ucs_status_t code = ucp_worker_get_address(ucx->worker, &address, &size);
    if (code != UCS_OK) {
        return faro_ucx_fail(code, "ucp_worker_get_address");
    }
    const faro_status_t status = put_card(ucx, FARO_OK, address, size);
    ucp_worker_release_address(ucx->worker, address);
    return status;
}

static faro_status_t publish_failure(faro_ucx_t *ucx, faro_status_t status)
{
    char message[512];
    (void)snprintf(message, sizeof message, "%s", faro_error_message());
    if (put_card(ucx, status, message, strlen(message)) == FARO_OK) {
        (void)faro_bootstrap_fence(ucx->bootstrap); /* our own failure is the one to report */
    }
    return faro_fail(status, "%s", message);
}

static void on_endpoint_error(void *peer, ucp_ep_h ep, ucs_status_t code)
{
    (void)ep;
    faro_ucx_peer_failed(peer, code);
}

static faro_status_t make_endpoint(faro_ucx_t *ucx, faro_ucx_peer_t *peer, const void *address)
{
    const ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = address,
        .err_mode = ucx->config.survive ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE,
        .err_handler = {.cb = on_endpoint_error, .arg = peer}};
    const ucs_status_t code = ucp_ep_create(ucx->worker, &params, &peer->ep);
    if (code != UCS_OK) {
        peer->ep = NULL;
        return faro_fail(FARO_ERR_TRANSPORT,
                         "ucp_ep_create failed: %s; UCX_TLS and UCX_NET_DEVICES must leave the two "
                         "ranks a transport in common",
                         ucs_status_string(code));
    }
    return faro_ucx_note_transports(ucx, peer);
}

static faro_status_t connect_to(faro_ucx_t *ucx, int rank)
{
    const void *value;
    size_t size;
    const faro_status_t status = faro_bootstrap_get(ucx->bootstrap, rank, card_key, &value, &size);
    if (status != FARO_OK) {
        return status;
    }
    card_t card;
    if (size <= sizeof card) {
        return faro_fail(FARO_ERR_CORRUPT, "its address has only %zu bytes", size);
    }
    memcpy(&card, value, sizeof card);
    const char *tail = (const char *)value + sizeof card;
    if (card.status != FARO_OK) {
        return faro_fail(FARO_ERR_TRANSPORT, "it could not start: %.*s", (int)(size - sizeof card),
                         tail);
    }
    if ((card.survives != 0) != ucx->config.survive) {
        return faro_fail(FARO_ERR_MISMATCH, "comm_ucx_survive is %d there and %d here",
                         card.survives, ucx->config.survive);
    }
    ucx->peers[rank].am_id = card.am_id;
    return make_endpoint(ucx, &ucx->peers[rank], tail);
}

static faro_status_t connect_all(faro_ucx_t *ucx)
{
    int *order = malloc((size_t)ucx->size * sizeof *order);
    if (order == NULL) {
        return faro_fail_no_memory("the order of peers");
    }
    faro_comm_peer_order(ucx->rank, ucx->size, order);
    faro_status_t status = FARO_OK;
    for (int i = 0; i < ucx->size - 1 && status == FARO_OK; i++) {
        status = connect_to(ucx, order[i]);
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
    if (status == FARO_OK) {
        status = publish_address(ucx);
    }
    if (status != FARO_OK) {
        return publish_failure(ucx, status);
    }
    status = faro_bootstrap_fence(ucx->bootstrap);
    return status == FARO_OK ? connect_all(ucx) : status;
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

static faro_status_t fence_with_progress(faro_ucx_t *ucx)
{
    faro_status_t status = faro_bootstrap_barrier_start(ucx->bootstrap);
    if (status != FARO_OK) {
        return status;
    }
    while ((status = faro_bootstrap_fence_test(ucx->bootstrap)) == FARO_ERR_AGAIN) {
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
    faro_status_t status = fence_with_progress(ucx);
    if (status == FARO_OK) {
        status = close_all(ucx);
    }
    return status == FARO_OK ? fence_with_progress(ucx) : status;
}

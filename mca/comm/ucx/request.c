/* The life of a request: the pool, the list of those under way, and their completion. */
#include "request.h"

#include <stdlib.h>

static const char *const operation_names[] = {
    [FARO_UCX_SEND] = "a send to",         [FARO_UCX_COPIED_SEND] = "a send to",
    [FARO_UCX_RECEIVE] = "a receive from", [FARO_UCX_GET] = "a get from",
    [FARO_UCX_PUT] = "a put to",
};

static faro_status_t describe(const faro_ucx_request_t *request, ucs_status_t code)
{
    const faro_ucx_peer_t *peer = request->peer;
    const int rank = (int)(peer - peer->ucx->peers);
    if (peer->is_lost) {
        return faro_fail(FARO_ERR_PEER_LOST, "%s rank %d failed, since that rank was lost",
                         operation_names[request->kind], rank);
    }
    return faro_fail(code == UCS_ERR_NO_MEMORY ? FARO_ERR_NO_MEMORY : FARO_ERR_PEER_LOST,
                     "UCX reports that %s rank %d failed: %s", operation_names[request->kind], rank,
                     ucs_status_string(code));
}

faro_status_t faro_ucx_request_get(faro_ucx_peer_t *peer, faro_ucx_request_kind_t kind,
                                   faro_comm_op_t *op, faro_ucx_request_t **result)
{
    faro_ucx_t *ucx = peer->ucx;
    const faro_status_t status = FARO_UCX_RARELY(!peer->is_open) ? faro_ucx_open(peer) : FARO_OK;
    if (status != FARO_OK) {
        return status;
    }
    if (peer->in_flight >= ucx->config.max_in_flight && kind != FARO_UCX_RECEIVE) {
        return FARO_ERR_AGAIN;
    }
    faro_ucx_request_t *request = ucx->spare_requests;
    if (request != NULL) {
        ucx->spare_requests = request->next;
    } else if ((request = malloc(sizeof *request)) == NULL) {
        return faro_fail_no_memory("a request of comm/ucx");
    }
    request->kind = kind;
    request->peer = peer;
    request->op = op;
    request->key = NULL;
    request->heap_data = NULL;
    *result = request;
    return FARO_OK;
}

static void drop_key(faro_ucx_request_t *request)
{
    if (request->key != NULL) {
        faro_ucx_remote_release(request->peer->ucx, request->key);
        request->key = NULL;
    }
}

void faro_ucx_request_put(faro_ucx_request_t *request)
{
    faro_ucx_t *ucx = request->peer->ucx;
    drop_key(request);
    if (request->heap_data != NULL) {
        free(request->heap_data);
        request->heap_data = NULL;
    }
    request->next = ucx->spare_requests;
    ucx->spare_requests = request;
}

static void on_end(void *handle, ucs_status_t code, void *arg)
{
    (void)handle;
    faro_ucx_request_t *request = arg;
    faro_ucx_t *ucx = request->peer->ucx;
    request->code = code;
    faro_ucx_mailbox_post(&ucx->ended_requests, &request->letter);
    if (!faro_ucx_is_progressing(ucx)) {
        faro_comm_wake(ucx->base);
    }
}

static void on_receive_end(void *handle, ucs_status_t code, size_t size, void *arg)
{
    (void)size;
    on_end(handle, code, arg);
}

ucp_request_param_t faro_ucx_request_param(faro_ucx_request_t *request)
{
    ucp_request_param_t param = {.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send = on_end,
                                 .user_data = request};
    if (request->kind == FARO_UCX_RECEIVE) {
        param.cb.recv_am = on_receive_end;
    }
    return param;
}

static void activate(faro_ucx_t *ucx, faro_ucx_request_t *request)
{
    request->previous = NULL;
    request->next = ucx->active_requests;
    if (request->next != NULL) {
        request->next->previous = request;
    }
    ucx->active_requests = request;
    request->peer->in_flight++;
    ucx->num_landing += request->kind == FARO_UCX_RECEIVE;
    ucx->num_copied_sends += request->kind == FARO_UCX_COPIED_SEND;
}

static void deactivate(faro_ucx_t *ucx, faro_ucx_request_t *request)
{
    *(request->previous != NULL ? &request->previous->next : &ucx->active_requests) = request->next;
    if (request->next != NULL) {
        request->next->previous = request->previous;
    }
    request->peer->in_flight--;
    ucx->num_landing -= request->kind == FARO_UCX_RECEIVE;
    ucx->num_copied_sends -= request->kind == FARO_UCX_COPIED_SEND;
}

faro_status_t faro_ucx_request_track(faro_ucx_request_t *request, ucs_status_ptr_t result)
{
    if (result == NULL && request->op == NULL) {
        faro_ucx_request_put(request);
        return FARO_OK;
    }
    if (UCS_PTR_IS_ERR(result)) {
        const faro_status_t status = describe(request, UCS_PTR_STATUS(result));
        faro_ucx_request_put(request);
        return status;
    }
    faro_ucx_t *ucx = request->peer->ucx;
    request->handle = result;
    activate(ucx, request);
    if (result == NULL) {
        request->code = UCS_OK;
        faro_ucx_mailbox_post(&ucx->ended_requests, &request->letter);
    }
    faro_ucx_rouse(ucx);
    return FARO_OK;
}

static void retire(faro_ucx_t *ucx, faro_ucx_request_t *request)
{
    if (request->handle != NULL) {
        ucp_request_free(request->handle);
    }
    deactivate(ucx, request);
    faro_ucx_request_put(request);
}

unsigned faro_ucx_requests_reap(faro_ucx_t *ucx)
{
    unsigned count = 0;
    for (faro_ucx_letter_t *letter = faro_ucx_mailbox_take(&ucx->ended_requests); letter != NULL;
         count++) {
        faro_ucx_request_t *request = (faro_ucx_request_t *)letter;
        letter = letter->next;

        faro_comm_op_t *op = request->op;
        faro_status_t status = FARO_OK;
        if (request->code != UCS_OK) {
            faro_ucx_peer_failed(request->peer, request->code);
            status = describe(request, request->code);
        }
        retire(ucx, request);
        if (op != NULL) {
            faro_comm_complete(op, status);
        }
    }
    return count;
}

/* Whether an adapter may be at the request's memory. A rendezvous receive is a read of its own. */
static bool is_with_adapter(const faro_ucx_request_t *request)
{
    return faro_ucx_has(request->peer, FARO_UCX_PINS) && request->kind != FARO_UCX_SEND &&
           request->kind != FARO_UCX_COPIED_SEND;
}

/* A completion may start requests, but those go to the front of the list. */
void faro_ucx_requests_abandon(faro_ucx_t *ucx, const faro_ucx_peer_t *peer)
{
    for (faro_ucx_request_t *request = ucx->active_requests; request != NULL;
         request = request->next) {
        if (request->peer != peer || is_with_adapter(request)) {
            continue;
        }
        if (request->kind == FARO_UCX_COPIED_SEND) {
            request->kind = FARO_UCX_SEND;
            ucx->num_copied_sends--;
        }
        faro_comm_op_t *op = request->op;
        if (op != NULL) {
            request->op = NULL;
            faro_comm_complete(op, describe(request, UCS_ERR_CANCELED));
        }
    }
}

void faro_ucx_requests_detach(faro_ucx_t *ucx)
{
    for (faro_ucx_request_t *request = ucx->active_requests; request != NULL;
         request = request->next) {
        request->op = NULL;
        if (request->handle != NULL) {
            ucp_request_free(request->handle);
            request->handle = NULL;
        }
    }
    (void)faro_ucx_requests_reap(ucx);
}

bool faro_ucx_requests_borrow(const faro_ucx_t *ucx, faro_ucx_peers_t peers)
{
    for (const faro_ucx_request_t *request = ucx->active_requests; request != NULL;
         request = request->next) {
        const bool counts = peers == FARO_UCX_PEER_ON_RDMA
                                ? is_with_adapter(request)
                                : peers == FARO_UCX_ANY_PEER || !request->peer->is_lost;
        if (counts && request->kind != FARO_UCX_COPIED_SEND) {
            return true;
        }
    }
    return false;
}

void faro_ucx_requests_drop_keys(faro_ucx_t *ucx)
{
    for (faro_ucx_request_t *request = ucx->active_requests; request != NULL;
         request = request->next) {
        drop_key(request);
    }
}

void faro_ucx_requests_free(faro_ucx_t *ucx)
{
    /* A worker that lives on may still read the headers of unfinished sends: those are left. */
    while (ucx->active_requests != NULL && !ucx->is_adopted) {
        retire(ucx, ucx->active_requests);
    }
    while (ucx->spare_requests != NULL) {
        faro_ucx_request_t *request = ucx->spare_requests;
        ucx->spare_requests = request->next;
        free(request);
    }
}

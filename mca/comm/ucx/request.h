/*
 * Our record of one UCP operation. However and wherever the operation ends, its record goes through
 * a mailbox to the progress slot, which tells the base.
 *
 *     get -> ucp_..._nbx -> track -> (UCX's callback) -> reap
 *         \-> put, if nothing is left to wait for or to tell
 */
#ifndef FARO_COMM_UCX_REQUEST_H
#define FARO_COMM_UCX_REQUEST_H

#include "module.h"

typedef enum faro_ucx_request_kind {
    FARO_UCX_SEND,
    FARO_UCX_COPIED_SEND,
    FARO_UCX_RECEIVE,
    FARO_UCX_GET,
    FARO_UCX_PUT
} faro_ucx_request_kind_t;

/* The header of every UCP active message. Only the used part of `packet` is sent. */
typedef struct faro_ucx_header {
    uint64_t source;
    unsigned char packet[FARO_COMM_MAX_PACKET_HEADER];
} faro_ucx_header_t;

enum { FARO_UCX_INLINE_DATA = 512 };

struct faro_ucx_request {
    faro_ucx_letter_t letter;
    faro_ucx_request_t *next;
    faro_ucx_request_t *previous;
    faro_ucx_request_kind_t kind;
    faro_ucx_peer_t *peer;
    faro_comm_op_t *op; /* or NULL */
    void *handle;       /* UCX's, or NULL */
    ucs_status_t code;
    faro_ucx_key_t *key; /* or NULL; UCX uses it until the request ends */

    /* UCX reads a send's header and data until it ends. */
    faro_ucx_bytes_t data;
    void *heap_data;
    faro_ucx_header_t header;
    unsigned char inline_data[FARO_UCX_INLINE_DATA];
};

/* Connects to the peer if need be. FARO_ERR_AGAIN while too much is under way to the peer, which
 * never holds back a receive. */
faro_status_t faro_ucx_request_get(faro_ucx_peer_t *peer, faro_ucx_request_kind_t kind,
                                   faro_comm_op_t *op, faro_ucx_request_t **result);
void faro_ucx_request_put(faro_ucx_request_t *request);

/* The parameters that make UCX call back for this request. */
ucp_request_param_t faro_ucx_request_param(faro_ucx_request_t *request);
/* Takes what the UCP call returned. On a failure the request is gone, and its `op` untouched. */
faro_status_t faro_ucx_request_track(faro_ucx_request_t *request, ucs_status_ptr_t result);

/* Completes the operations that have ended, and counts them. */
unsigned faro_ucx_requests_reap(faro_ucx_t *ucx);
/* Fails the operations with a dead peer that UCX itself will never end. It does end those of an
 * adapter, which goes on with them meanwhile. */
void faro_ucx_requests_abandon(faro_ucx_t *ucx, const faro_ucx_peer_t *peer);
/* Ends UCX's callbacks for what is still under way, and completes nothing. */
void faro_ucx_requests_detach(faro_ucx_t *ucx);
/* Whether one that is under way with such a peer has bytes of the base's. */
typedef enum faro_ucx_peers {
    FARO_UCX_ANY_PEER,
    FARO_UCX_PEER_NOT_LOST,
    FARO_UCX_PEER_ON_RDMA
} faro_ucx_peers_t;
bool faro_ucx_requests_borrow(const faro_ucx_t *ucx, faro_ucx_peers_t peers);
/* Call it just before closing a worker of our own, which owns their keys. */
void faro_ucx_requests_drop_keys(faro_ucx_t *ucx);
/* Call it after closing the worker. */
void faro_ucx_requests_free(faro_ucx_t *ucx);

#endif

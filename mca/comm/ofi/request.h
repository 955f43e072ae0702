/* Our record of one libfabric operation. Each has a buffer for a packet. */
#ifndef FARO_COMM_OFI_REQUEST_H
#define FARO_COMM_OFI_REQUEST_H

#include "module.h"

typedef enum faro_ofi_request_kind {
    FARO_OFI_RECEIVE,
    FARO_OFI_SEND,
    FARO_OFI_TRANSFER,
    FARO_OFI_ORPHAN,   /* a transfer whose peer is lost */
    FARO_OFI_ABANDONED /* the base has been told that it failed, and the provider still has it */
} faro_ofi_request_kind_t;

struct faro_ofi_request {
    struct fi_context2 context; /* first: the provider's, and its name for the operation */
    LIST_ENTRY(faro_ofi_request) link;
    faro_ofi_request_kind_t kind;
    int peer;
    faro_comm_op_t *op; /* or NULL */
    bool has_failed;    /* the provider has ended it, and it waits for its peer to be reported */
    char *buffer;
    void *descriptor; /* of the buffer's registration */
};

/* Adds `count` requests to `list`. */
faro_status_t faro_ofi_requests_create(faro_ofi_t *ofi, size_t count,
                                       struct faro_ofi_requests *list);
/* Call it once the endpoint has stopped. */
void faro_ofi_requests_free(faro_ofi_t *ofi);

/* A spare request, which stays one until it has been started. FARO_ERR_AGAIN while too much is
 * under way. */
faro_status_t faro_ofi_request_get(faro_ofi_t *ofi, faro_ofi_request_kind_t kind, int rank,
                                   faro_comm_op_t *op, faro_ofi_request_t **request);
/* Takes what the libfabric call returned, and returns as the slot `send` does. */
faro_status_t faro_ofi_request_started(faro_ofi_t *ofi, faro_ofi_request_t *request, ssize_t code,
                                       const char *call);
/* The provider has ended a send or a transfer. `error` is 0 or positive. */
void faro_ofi_request_ended(faro_ofi_t *ofi, faro_ofi_request_t *request, int error);

/* Fails those of a peer that has just been lost, but for the transfers, which become orphans. */
void faro_ofi_requests_fail(faro_ofi_t *ofi, faro_ofi_peer_t *peer);
/* Fails an orphan, though the provider still has it. */
void faro_ofi_request_abandon(faro_ofi_request_t *request);

#endif

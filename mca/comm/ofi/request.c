/* The life of a request: the pool, those under way with each peer, and their completion. */
#include "request.h"

#include <stdlib.h>

/* The second bounds the send buffers, whatever the size of the job. */
enum { SLAB_REQUESTS = 16, MAX_IN_FLIGHT = 256, BUFFER_ALIGNMENT = 64 };

/* Requests whose buffers share one registration. */
struct faro_ofi_slab {
    struct faro_ofi_slab *next;
    void *buffers;
    struct fid_mr *mr; /* NULL if the provider needs none */
    faro_ofi_request_t requests[];
};

static void slab_free(const faro_ofi_t *ofi, struct faro_ofi_slab *slab)
{
    faro_ofi_close(ofi, slab->mr);
    free(slab->buffers);
    free(slab);
}

faro_status_t faro_ofi_requests_create(faro_ofi_t *ofi, size_t count,
                                       struct faro_ofi_requests *list)
{
    const size_t stride =
        (ofi->config.packet_size + BUFFER_ALIGNMENT - 1) / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT;
    struct faro_ofi_slab *slab = calloc(1, sizeof *slab + count * sizeof slab->requests[0]);
    if (slab == NULL || (slab->buffers = aligned_alloc(BUFFER_ALIGNMENT, count * stride)) == NULL) {
        free(slab);
        return faro_fail_no_memory("the buffers of comm/ofi");
    }
    if ((ofi->info->domain_attr->mr_mode & FI_MR_LOCAL) != 0) {
        const faro_status_t status =
            faro_ofi_register(ofi, slab->buffers, count * stride, FI_SEND | FI_RECV, &slab->mr);
        if (status != FARO_OK) {
            slab_free(ofi, slab);
            return status;
        }
    }
    for (size_t i = 0; i < count; i++) {
        slab->requests[i].buffer = (char *)slab->buffers + i * stride;
        slab->requests[i].descriptor = slab->mr != NULL ? fi_mr_desc(slab->mr) : NULL;
        LIST_INSERT_HEAD(list, &slab->requests[i], link);
    }
    slab->next = ofi->slabs;
    ofi->slabs = slab;
    return FARO_OK;
}

void faro_ofi_requests_free(faro_ofi_t *ofi)
{
    for (struct faro_ofi_slab *slab; (slab = ofi->slabs) != NULL; slab_free(ofi, slab)) {
        ofi->slabs = slab->next;
    }
}

faro_status_t faro_ofi_request_get(faro_ofi_t *ofi, faro_ofi_request_kind_t kind, int rank,
                                   faro_comm_op_t *op, faro_ofi_request_t **request)
{
    const faro_ofi_peer_t *peer = &ofi->peers[rank];
    if (peer->is_lost) {
        return faro_fail(FARO_ERR_PEER_LOST, "rank %d was lost", rank);
    }
    /* A peer that has nothing under way is never kept waiting by others that stand still. */
    if (peer->error != 0 || peer->in_flight >= ofi->config.max_in_flight ||
        (peer->in_flight > 0 && ofi->in_flight >= MAX_IN_FLIGHT)) {
        return FARO_ERR_AGAIN;
    }
    if (LIST_EMPTY(&ofi->spare)) {
        const faro_status_t status = faro_ofi_requests_create(ofi, SLAB_REQUESTS, &ofi->spare);
        if (status != FARO_OK) {
            return ofi->in_flight > 0 ? FARO_ERR_AGAIN : status;
        }
    }
    *request = LIST_FIRST(&ofi->spare);
    (*request)->kind = kind;
    (*request)->peer = rank;
    (*request)->op = op;
    (*request)->has_failed = false;
    return FARO_OK;
}

static void move_to(struct faro_ofi_requests *list, faro_ofi_request_t *request)
{
    LIST_REMOVE(request, link);
    LIST_INSERT_HEAD(list, request, link);
}

faro_status_t faro_ofi_request_started(faro_ofi_t *ofi, faro_ofi_request_t *request, ssize_t code,
                                       const char *call)
{
    if (code != 0) {
        return code == -FI_EAGAIN ? FARO_ERR_AGAIN : faro_ofi_fail(ofi, code, call);
    }
    faro_ofi_peer_t *peer = &ofi->peers[request->peer];
    move_to(&peer->requests, request);
    peer->is_known = true;
    peer->in_flight++;
    ofi->in_flight++;
    ofi->num_copied_sends += request->op == NULL;
    return FARO_OK;
}

static void count_out(faro_ofi_t *ofi, const faro_ofi_request_t *request)
{
    ofi->peers[request->peer].in_flight--;
    ofi->in_flight--;
    ofi->num_copied_sends -= request->op == NULL;
}

static void fail(const faro_ofi_request_t *request)
{
    if (request->op != NULL) {
        faro_comm_complete(request->op,
                           faro_fail(FARO_ERR_PEER_LOST, "rank %d was lost", request->peer));
    }
}

void faro_ofi_request_ended(faro_ofi_t *ofi, faro_ofi_request_t *request, int error)
{
    if (request->kind == FARO_OFI_ABANDONED) {
        LIST_INSERT_HEAD(&ofi->spare, request, link);
        return;
    }
    if (request->kind == FARO_OFI_ORPHAN) {
        move_to(&ofi->spare, request);
        fail(request);
        return;
    }
    if (error != 0) {
        /* What has arrived from the peer may say why it went, so that is read first. */
        request->has_failed = true;
        faro_ofi_peer_failed(ofi, request->peer, error);
        return;
    }
    count_out(ofi, request);
    move_to(&ofi->spare, request);
    if (request->op != NULL) {
        faro_comm_complete(request->op, FARO_OK);
    }
}

void faro_ofi_request_abandon(faro_ofi_request_t *request)
{
    LIST_REMOVE(request, link);
    request->kind = FARO_OFI_ABANDONED;
    fail(request);
}

void faro_ofi_requests_fail(faro_ofi_t *ofi, faro_ofi_peer_t *peer)
{
    for (faro_ofi_request_t *request; (request = LIST_FIRST(&peer->requests)) != NULL;) {
        count_out(ofi, request);
        if (request->has_failed) {
            move_to(&ofi->spare, request);
            fail(request);
        } else if (request->kind == FARO_OFI_SEND) {
            faro_ofi_request_abandon(request); /* the provider has only our copy */
        } else {
            request->kind = FARO_OFI_ORPHAN;
            move_to(&ofi->orphans, request);
        }
    }
}

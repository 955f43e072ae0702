/* The progress slot, which reads the completion queue, and sleeping on that queue's descriptor. */
#include "request.h"

#include <rdma/fi_eq.h>
#include <time.h>

/* The bounds keep a flood from holding the caller. */
enum { BATCH = 16, MAX_DRAIN_ROUNDS = 4096, NAP_NS = 50 * 1000 };

typedef void (*completion_fn)(faro_ofi_t *ofi, faro_ofi_request_t *request, size_t size, int error);

/* A queue that cannot be read may have lost a packet of any peer. */
static void fail_all(faro_ofi_t *ofi, int error)
{
    for (int rank = 0; rank < ofi->size; rank++) {
        if (rank != ofi->rank) {
            faro_ofi_peer_failed(ofi, rank, error);
        }
    }
}

static unsigned read_error(faro_ofi_t *ofi, completion_fn complete)
{
    struct fi_cq_err_entry entry = {0};
    if (fi_cq_readerr(ofi->cq, &entry, 0) != 1) {
        return 0;
    }
    if (entry.op_context != NULL) {
        complete(ofi, entry.op_context, 0, entry.err > 0 ? entry.err : FI_EOTHER);
    } else {
        faro_plugin_log(ofi->plugin, FARO_LOG_STEP, "libfabric reports: %s",
                        ofi->library.strerror(entry.err));
    }
    return 1;
}

static unsigned read_queue(faro_ofi_t *ofi, completion_fn complete)
{
    if (ofi->ep == NULL) {
        return 0;
    }
    struct fi_cq_msg_entry entries[BATCH];
    const ssize_t count = fi_cq_read(ofi->cq, entries, BATCH);
    if (count == -FI_EAVAIL) {
        return read_error(ofi, complete);
    }
    if (count < 0 && count != -FI_EAGAIN) {
        fail_all(ofi, (int)-count);
    }
    for (ssize_t i = 0; i < count; i++) {
        complete(ofi, entries[i].op_context, entries[i].len, 0);
    }
    faro_ofi_receives_post(ofi);
    return count > 0 ? (unsigned)count : 0;
}

/* A receive fails when its sender dies halfway, and that death is reported by other means. */
static void tell_base(faro_ofi_t *ofi, faro_ofi_request_t *request, size_t size, int error)
{
    if (request->kind != FARO_OFI_RECEIVE) {
        faro_ofi_request_ended(ofi, request, error);
        return;
    }
    if (error == 0) {
        faro_ofi_deliver(ofi, request, size);
    }
    LIST_INSERT_HEAD(&ofi->unposted, request, link);
}

unsigned faro_ofi_progress(void *module)
{
    faro_ofi_t *ofi = module;
    unsigned count = read_queue(ofi, tell_base);
    if (atomic_load(&ofi->has_failures)) {
        /* What a peer sent before it went still counts, and may name the rank that is to blame. */
        for (int round = 0; round < MAX_DRAIN_ROUNDS && read_queue(ofi, tell_base) > 0; round++) {
        }
        faro_ofi_report_losses(ofi);
        count++;
    }
    return count + faro_ofi_expire_orphans(ofi);
}

static void discard(faro_ofi_t *ofi, faro_ofi_request_t *request, size_t size, int error)
{
    if (request->kind == FARO_OFI_RECEIVE) {
        if (error == 0) {
            faro_ofi_discard(ofi, request, size);
        }
        LIST_INSERT_HEAD(&ofi->unposted, request, link);
    } else if (request->kind == FARO_OFI_SEND && request->op == NULL) {
        ofi->num_copied_sends--;
    }
}

void faro_ofi_progress_quietly(faro_ofi_t *ofi)
{
    if (read_queue(ofi, discard) == 0) {
        (void)nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
}

faro_status_t faro_ofi_arm(void *module, int *fd)
{
    faro_ofi_t *ofi = module;
    if (atomic_load(&ofi->has_failures)) {
        return FARO_ERR_AGAIN;
    }
    if (ofi->ep == NULL || ofi->wait_fd < 0 || !LIST_EMPTY(&ofi->orphans) ||
        !LIST_EMPTY(&ofi->unposted)) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    struct fid *queue = &ofi->cq->fid;
    const int code = fi_trywait(ofi->fabric, &queue, 1);
    if (code != 0) {
        return code == -FI_EAGAIN ? FARO_ERR_AGAIN : FARO_ERR_NOT_SUPPORTED;
    }
    *fd = ofi->wait_fd;
    return FARO_OK;
}

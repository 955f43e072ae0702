/* Registration, keys, get and put. */
#include "request.h"

#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

typedef struct registration {
    struct fid_mr *mr;
    faro_ofi_key_t key;
} registration_t;

static bool has_mode(const faro_ofi_t *ofi, int mode)
{
    return (ofi->info->domain_attr->mr_mode & mode) != 0;
}

/* Any failure but a shortage is about the memory, such as pages that are read-only. */
static faro_status_t fail_to_register(const faro_ofi_t *ofi, int code, const char *call)
{
    (void)faro_ofi_fail(ofi, code, call);
    const bool is_shortage =
        code == -FI_ENOMEM || code == -FI_ENOSPC || code == -FI_ENOKEY || code == -FI_EAGAIN;
    return is_shortage ? FARO_ERR_NO_MEMORY : FARO_ERR_TRANSPORT;
}

faro_status_t faro_ofi_register(faro_ofi_t *ofi, void *address, size_t size, uint64_t access,
                                struct fid_mr **mr)
{
    /* The provider may leave the choice of a key to us, and may have only 32 bits for it. */
    const uint64_t key = (uint32_t)++ofi->next_key;
    struct fid_mr *made;
    int code = fi_mr_reg(ofi->domain, address, size, access, 0, key, 0, &made, NULL);
    if (code != 0) {
        return fail_to_register(ofi, code, "fi_mr_reg");
    }
    if (has_mode(ofi, FI_MR_ENDPOINT) &&
        ((code = fi_mr_bind(made, &ofi->ep->fid, 0)) != 0 || (code = fi_mr_enable(made)) != 0)) {
        faro_ofi_close(ofi, made);
        return fail_to_register(ofi, code, "binding a registration");
    }
    *mr = made;
    return FARO_OK;
}

static uint64_t access_of(uint32_t access)
{
    return (access & FARO_ACCESS_LOCAL_READ ? FI_WRITE : 0) |
           (access & FARO_ACCESS_LOCAL_WRITE ? FI_READ : 0) |
           (access & FARO_ACCESS_REMOTE_READ ? FI_REMOTE_READ : 0) |
           (access & FARO_ACCESS_REMOTE_WRITE ? FI_REMOTE_WRITE : 0);
}

faro_status_t faro_ofi_mem_register_access(void *module, const faro_comm_memory_t *memory,
                                           void **registration)
{
    faro_ofi_t *ofi = module;
    if (ofi->ep == NULL) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    registration_t *made = malloc(sizeof *made);
    if (made == NULL) {
        return FARO_ERR_AGAIN;
    }
    const faro_status_t status =
        faro_ofi_register(ofi, memory->address, memory->size, access_of(memory->access), &made->mr);
    if (status != FARO_OK) {
        free(made);
        faro_plugin_log(ofi->plugin, FARO_LOG_DETAIL, "cannot register %zu bytes: %s", memory->size,
                        faro_error_message());
        return status == FARO_ERR_NO_MEMORY ? FARO_ERR_AGAIN : FARO_ERR_NOT_SUPPORTED;
    }
    made->key.key = fi_mr_key(made->mr);
    made->key.origin = has_mode(ofi, FI_MR_VIRT_ADDR) ? 0 : (uintptr_t)memory->address;
    *registration = made;
    return FARO_OK;
}

faro_status_t faro_ofi_mem_register(void *module, void *address, size_t size,
                                    faro_memory_kind_t kind, void **registration)
{
    return faro_ofi_mem_register_access(
        module,
        &(faro_comm_memory_t){sizeof(faro_comm_memory_t), address, size, kind, FARO_ACCESS_ALL},
        registration);
}

void faro_ofi_mem_unregister(void *module, void *registration)
{
    faro_ofi_close(module, ((registration_t *)registration)->mr);
    free(registration);
}

faro_status_t faro_ofi_mem_pack(void *module, void *registration, void *key, size_t *key_size)
{
    (void)module;
    const registration_t *mine = registration;
    if (mine->key.key == FI_KEY_NOTAVAIL) {
        return FARO_ERR_NOT_SUPPORTED; /* it has more than 64 bits */
    }
    *(faro_ofi_key_t *)key = mine->key;
    *key_size = sizeof mine->key;
    return FARO_OK;
}

faro_status_t faro_ofi_mem_unpack(void *module, int peer, const void *key, size_t key_size,
                                  void **remote_key)
{
    (void)module;
    if (key_size != sizeof(faro_ofi_key_t)) {
        return faro_fail(FARO_ERR_CORRUPT, "a key of rank %d has %zu bytes", peer, key_size);
    }
    faro_ofi_key_t *copy = malloc(sizeof *copy);
    if (copy == NULL) {
        return FARO_ERR_NOT_SUPPORTED; /* packets need no key */
    }
    *copy = *(const faro_ofi_key_t *)key;
    *remote_key = copy;
    return FARO_OK;
}

void faro_ofi_remote_release(void *module, void *remote_key)
{
    (void)module;
    free(remote_key);
}

static faro_status_t transfer(faro_ofi_t *ofi, const faro_rma_t *rma, faro_comm_op_t *op,
                              bool is_put)
{
    const registration_t *local = rma->local_registration;
    if (local == NULL && has_mode(ofi, FI_MR_LOCAL)) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    faro_ofi_request_t *request;
    const faro_status_t status =
        faro_ofi_request_get(ofi, FARO_OFI_TRANSFER, rma->peer, op, &request);
    if (status != FARO_OK) {
        return status;
    }
    const faro_ofi_key_t *key = rma->remote_key;
    void *descriptor = local != NULL ? fi_mr_desc(local->mr) : NULL;
    const struct iovec here = {rma->local_address, rma->size};
    const struct fi_rma_iov there = {rma->remote_address - key->origin, rma->size, key->key};
    const struct fi_msg_rma message = {.msg_iov = &here,
                                       .desc = &descriptor,
                                       .iov_count = 1,
                                       .addr = ofi->peers[rma->peer].address,
                                       .rma_iov = &there,
                                       .rma_iov_count = 1,
                                       .context = &request->context};
    if (is_put) {
        /* By default a write completes as soon as its source may be reused. */
        const ssize_t code = fi_writemsg(ofi->ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
        return faro_ofi_request_started(ofi, request, code, "fi_writemsg");
    }
    return faro_ofi_request_started(ofi, request, fi_readmsg(ofi->ep, &message, FI_COMPLETION),
                                    "fi_readmsg");
}

faro_status_t faro_ofi_get(void *module, const faro_rma_t *rma, faro_comm_op_t *op)
{
    /* The tcp provider of libfabric 1.17 crashes if a connection is closed halfway through a read,
     * so ranks that must survive each other get in packets. */
    const faro_ofi_t *ofi = module;
    if (faro_bootstrap_must_survive(ofi->bootstrap) && faro_ofi_is_provider(ofi->info, "tcp")) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    return transfer(module, rma, op, false);
}

faro_status_t faro_ofi_put(void *module, const faro_rma_t *rma, faro_comm_op_t *op)
{
    return transfer(module, rma, op, true);
}

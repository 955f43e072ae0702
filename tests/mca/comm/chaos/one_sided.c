/* The get and put of comm/chaos, between ranks of one host. A region's key is its process's id. */
#include "chaos.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

faro_status_t faro_chaos_mem_register(void *module, void *address, size_t size,
                                      faro_memory_kind_t kind, void **registration)
{
    const chaos_t *chaos = module;
    (void)size;
    (void)kind;
    *registration = address;
    return chaos->config->one_sided ? FARO_OK : FARO_ERR_NOT_SUPPORTED;
}

void faro_chaos_mem_unregister(void *module, void *registration)
{
    (void)module;
    (void)registration;
}

faro_status_t faro_chaos_mem_pack(void *module, void *registration, void *key, size_t *key_size)
{
    const pid_t process = getpid();
    (void)module;
    (void)registration;
    memcpy(key, &process, sizeof process);
    *key_size = sizeof process;
    return FARO_OK;
}

faro_status_t faro_chaos_mem_unpack(void *module, int peer, const void *key, size_t key_size,
                                    void **remote_key)
{
    (void)module;
    if (key_size != sizeof(pid_t)) {
        return faro_fail(FARO_ERR_CORRUPT, "the key of rank %d has %zu bytes", peer, key_size);
    }
    pid_t *process = malloc(sizeof *process);
    if (process == NULL) {
        return faro_fail_no_memory("a key");
    }
    *remote_key = memcpy(process, key, sizeof *process);
    return FARO_OK;
}

void faro_chaos_remote_release(void *module, void *remote_key)
{
    (void)module;
    free(remote_key);
}

typedef ssize_t (*copy_fn)(pid_t, const struct iovec *, unsigned long, const struct iovec *,
                           unsigned long, unsigned long);

static faro_status_t transfer(chaos_t *chaos, const faro_rma_t *rma, faro_comm_op_t *op,
                              copy_fn copy)
{
    if (chaos->config->max_transfer > 0 && rma->size > chaos->config->max_transfer) {
        return faro_fail(FARO_ERR_LIMIT, "comm/chaos was given a transfer of %zu bytes", rma->size);
    }
    if (faro_chaos_happens(chaos, chaos->config->again)) {
        return FARO_ERR_AGAIN;
    }
    const struct iovec local = {rma->local_address, rma->size};
    const struct iovec remote = {(void *)(uintptr_t)rma->remote_address, rma->size};
    const ssize_t copied = copy(*(const pid_t *)rma->remote_key, &local, 1, &remote, 1, 0);
    if (copied < 0 && errno != EPERM && errno != ENOSYS) {
        return faro_fail_errno(errno, "cannot reach the memory of rank %d", rma->peer);
    }
    if (copied != (ssize_t)rma->size) {
        return FARO_ERR_NOT_SUPPORTED; /* forbidden here, or more than the kernel does at once */
    }
    faro_comm_complete(op, FARO_OK);
    return FARO_OK;
}

faro_status_t faro_chaos_get(void *module, const faro_rma_t *rma, faro_comm_op_t *op)
{
    return transfer(module, rma, op, process_vm_readv);
}

faro_status_t faro_chaos_put(void *module, const faro_rma_t *rma, faro_comm_op_t *op)
{
    return transfer(module, rma, op, process_vm_writev);
}

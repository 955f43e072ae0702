/* The get and put of comm/chaos, between ranks of one host. */
#include "chaos.h"

#include "tests/mca/accelerator/mock/mock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* A registration points to one of these: how far a region's bytes lie from their addresses. */
static size_t host_shift = 0;
static size_t device_shift = MOCK_ALIAS;

typedef struct region_key {
    int64_t process;
    uint64_t shift;
} region_key_t;

faro_status_t faro_chaos_mem_register(void *module, void *address, size_t size,
                                      faro_memory_kind_t kind, void **registration)
{
    const chaos_t *chaos = module;
    (void)size;
    (void)address;
    *registration = kind == FARO_MEMORY_DEVICE ? &device_shift : &host_shift;
    return chaos->config->one_sided ? FARO_OK : FARO_ERR_NOT_SUPPORTED;
}

void faro_chaos_mem_unregister(void *module, void *registration)
{
    (void)module;
    (void)registration;
}

faro_status_t faro_chaos_mem_pack(void *module, void *registration, void *key, size_t *key_size)
{
    const region_key_t packed = {getpid(), *(const size_t *)registration};
    (void)module;
    memcpy(key, &packed, sizeof packed);
    *key_size = sizeof packed;
    return FARO_OK;
}

faro_status_t faro_chaos_mem_unpack(void *module, int peer, const void *key, size_t key_size,
                                    void **remote_key)
{
    (void)module;
    if (key_size != sizeof(region_key_t)) {
        return faro_fail(FARO_ERR_CORRUPT, "the key of rank %d has %zu bytes", peer, key_size);
    }
    region_key_t *unpacked = malloc(sizeof *unpacked);
    if (unpacked == NULL) {
        return faro_fail_no_memory("a key");
    }
    *remote_key = memcpy(unpacked, key, sizeof *unpacked);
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
    if (rma->struct_size != sizeof *rma) {
        return faro_fail(FARO_ERR_INVALID, "comm/chaos was given a transfer without its size");
    }
    if (chaos->config->max_transfer > 0 && rma->size > chaos->config->max_transfer) {
        return faro_fail(FARO_ERR_LIMIT, "comm/chaos was given a transfer of %zu bytes", rma->size);
    }
    if (faro_chaos_happens(chaos, chaos->config->again)) {
        return FARO_ERR_AGAIN;
    }
    const region_key_t *key = rma->remote_key;
    struct iovec local = {rma->local_address, rma->size};
    const struct iovec remote = {(void *)(uintptr_t)(rma->remote_address + key->shift), rma->size};
    ssize_t copied = copy((pid_t)key->process, &local, 1, &remote, 1, 0);
    /* The local side may have no registration to tell its kind by. */
    if (copied < 0 && errno == EFAULT && chaos->config->device_memory) {
        local.iov_base = (char *)rma->local_address + MOCK_ALIAS;
        copied = copy((pid_t)key->process, &local, 1, &remote, 1, 0);
    }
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

/*
 * The get and put of comm/chaos, between ranks of one host. It is as strict as an RDMA adapter:
 * both sides of a transfer must be registered with the right access, and registrations can run out.
 */
#include "chaos.h"

#include "tests/mca/accelerator/mock/mock.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

FARO_API chaos_counts_t faro_chaos_counts;

/* It is also the key. */
typedef struct registration {
    int64_t process;
    uint64_t address;
    uint64_t size;
    uint64_t shift; /* how far the bytes lie from their addresses */
    uint64_t access;
} registration_t;

/* A put that has completed, and whose data is still here. */
typedef struct late_put {
    struct late_put *next;
    pid_t process;
    struct iovec remote;
    char bytes[];
} late_put_t;

static void demand(bool holds, const char *breach)
{
    if (!holds) {
        (void)fprintf(stderr, "comm/chaos: %s\n", breach);
        abort();
    }
}

faro_status_t faro_chaos_mem_register_access(void *module, const faro_comm_memory_t *memory,
                                             void **registration)
{
    chaos_t *chaos = module;
    if (!chaos->config->one_sided) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    if (chaos->config->max_registrations > 0 &&
        chaos->registrations == chaos->config->max_registrations) {
        faro_chaos_counts.refusals++;
        return FARO_ERR_AGAIN;
    }
    registration_t *made = malloc(sizeof *made);
    if (made == NULL) {
        return faro_fail_no_memory("a registration");
    }
    *made = (registration_t){getpid(), (uintptr_t)memory->address, memory->size,
                             memory->kind == FARO_MEMORY_DEVICE ? MOCK_ALIAS : 0, memory->access};
    chaos->registrations++;
    faro_chaos_counts.registrations++;
    faro_chaos_counts.writable_by_peers += (memory->access & FARO_ACCESS_REMOTE_WRITE) != 0;
    *registration = made;
    return FARO_OK;
}

faro_status_t faro_chaos_mem_register(void *module, void *address, size_t size,
                                      faro_memory_kind_t kind, void **registration)
{
    const faro_comm_memory_t memory = {sizeof memory, address, size, kind, FARO_ACCESS_ALL};
    return faro_chaos_mem_register_access(module, &memory, registration);
}

void faro_chaos_mem_unregister(void *module, void *registration)
{
    chaos_t *chaos = module;
    const registration_t *ended = registration;
    const uintptr_t page = ended->address - ended->address % (uintptr_t)getpagesize();
    /* A program may free its own memory first, if it leaves the region to faro_finalize. */
    demand(ended->access == FARO_ACCESS_ALL || msync((void *)page, 1, MS_ASYNC) == 0,
           "a buffer was unmapped before its registration ended");
    chaos->registrations--;
    if (!chaos->config->leaks) {
        free(registration);
    }
}

faro_status_t faro_chaos_mem_pack(void *module, void *registration, void *key, size_t *key_size)
{
    (void)module;
    demand(*key_size >= sizeof(registration_t), "there is no room for a key");
    memcpy(key, registration, sizeof(registration_t));
    *key_size = sizeof(registration_t);
    return FARO_OK;
}

faro_status_t faro_chaos_mem_unpack(void *module, int peer, const void *key, size_t key_size,
                                    void **remote_key)
{
    (void)module;
    if (key_size != sizeof(registration_t)) {
        return faro_fail(FARO_ERR_CORRUPT, "the key of rank %d has %zu bytes", peer, key_size);
    }
    registration_t *unpacked = malloc(sizeof *unpacked);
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

static bool allows(const registration_t *registration, uint64_t address, size_t size,
                   faro_access_t access)
{
    return registration != NULL && (registration->access & access) != 0 &&
           address >= registration->address &&
           address + size <= registration->address + registration->size;
}

static faro_status_t put_later(chaos_t *chaos, pid_t process, struct iovec local,
                               struct iovec remote, faro_comm_op_t *op)
{
    late_put_t *put = malloc(sizeof *put + local.iov_len);
    if (put == NULL) {
        return faro_fail_no_memory("a put");
    }
    *put = (late_put_t){chaos->late_puts, process, remote};
    memcpy(put->bytes, local.iov_base, local.iov_len);
    chaos->late_puts = put;
    faro_comm_complete(op, FARO_OK);
    return FARO_OK;
}

void faro_chaos_write_late_puts(chaos_t *chaos)
{
    for (late_put_t *put; (put = chaos->late_puts) != NULL; free(put)) {
        chaos->late_puts = put->next;
        const struct iovec local = {put->bytes, put->remote.iov_len};
        demand(process_vm_writev(put->process, &local, 1, &put->remote, 1, 0) >= 0,
               "a late put failed");
    }
}

static faro_status_t transfer(chaos_t *chaos, const faro_rma_t *rma, faro_comm_op_t *op,
                              bool is_get)
{
    const registration_t *mine = rma->local_registration;
    const registration_t *key = rma->remote_key;
    demand(rma->struct_size == sizeof *rma, "a transfer came without its size");
    demand(chaos->config->max_transfer == 0 || rma->size <= chaos->config->max_transfer,
           "a transfer is over the limit");
    demand(allows(mine, (uintptr_t)rma->local_address, rma->size,
                  is_get ? FARO_ACCESS_LOCAL_WRITE : FARO_ACCESS_LOCAL_READ),
           "the local side of a transfer is not registered for it");
    demand(allows(key, rma->remote_address, rma->size,
                  is_get ? FARO_ACCESS_REMOTE_READ : FARO_ACCESS_REMOTE_WRITE),
           "the remote side of a transfer is not registered for it");
    if (faro_chaos_happens(chaos, chaos->config->again)) {
        return FARO_ERR_AGAIN;
    }
    const pid_t process = (pid_t)key->process;
    const struct iovec local = {(char *)rma->local_address + mine->shift, rma->size};
    const struct iovec remote = {(void *)(uintptr_t)(rma->remote_address + key->shift), rma->size};
    if (!is_get && chaos->config->early_put) {
        return put_later(chaos, process, local, remote, op);
    }
    const ssize_t copied = is_get ? process_vm_readv(process, &local, 1, &remote, 1, 0)
                                  : process_vm_writev(process, &local, 1, &remote, 1, 0);
    if (copied < 0 && errno != EPERM && errno != ENOSYS) {
        return faro_fail_errno(errno, "cannot reach the memory of rank %d", rma->peer);
    }
    if (copied != (ssize_t)rma->size) {
        return FARO_ERR_NOT_SUPPORTED; /* forbidden here, or more than the kernel does at once */
    }
    faro_chaos_counts.transfers++;
    faro_comm_complete(op, FARO_OK);
    return FARO_OK;
}

faro_status_t faro_chaos_get(void *module, const faro_rma_t *rma, faro_comm_op_t *op)
{
    return transfer(module, rma, op, true);
}

faro_status_t faro_chaos_put(void *module, const faro_rma_t *rma, faro_comm_op_t *op)
{
    return transfer(module, rma, op, false);
}

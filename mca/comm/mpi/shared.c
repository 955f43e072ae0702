/*
 * Memory from mem_allocate, which the ranks of a host map and copy for themselves.
 *
 * An MPI window cannot serve, since making one is collective. Whatever cannot be shared, mapped or
 * copied by the processor is declined, and the base moves it in packets.
 */
#include "comm_mpi.h"

#include <faro/segment.h>

#include <stdlib.h>
#include <string.h>

enum {
    /* For less, mapping costs more than it saves. */
    LEAST_SHARED = 64 << 10,
    /* Each takes one of the process's file descriptors. */
    MAX_SHARED = 64,
    /* On some AMD processors, glibc's memcpy is a sixth slower for 1 MiB than for this much. */
    LARGEST_COPY = 256 << 10
};

typedef struct shared_key {
    faro_segment_address_t address;
    uint64_t start; /* in the owner */
} shared_key_t;

/* A region of this rank's or of a peer's, as it is mapped here. */
typedef struct mapping {
    faro_segment_t segment;
    shared_key_t key;
} mapping_t;

static void unmap(mapping_t *mapping)
{
    faro_segment_close(&mapping->segment);
    free(mapping);
}

static faro_status_t decline(const faro_mpi_t *mpi, mapping_t *mapping)
{
    faro_plugin_log(mpi->plugin, FARO_LOG_DETAIL, "a region's data goes through MPI: %s",
                    faro_error_message());
    unmap(mapping);
    return FARO_ERR_NOT_SUPPORTED;
}

faro_status_t faro_mpi_mem_allocate(void *module, size_t size, void **address, void **registration)
{
    faro_mpi_t *mpi = module;
    if (size < LEAST_SHARED || size > mpi->shared_room || mpi->num_shared == MAX_SHARED) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    mapping_t *own = calloc(1, sizeof *own);
    if (own == NULL) {
        return faro_fail_no_memory("a region");
    }
    if (faro_segment_create(size, &own->segment, &own->key.address) != FARO_OK ||
        faro_segment_populate(&own->segment, 0, size) != FARO_OK) {
        return decline(mpi, own);
    }
    own->key.start = (uintptr_t)own->segment.start;
    mpi->shared_room -= size;
    mpi->num_shared++;
    *address = own->segment.start;
    *registration = own;
    return FARO_OK;
}

faro_status_t faro_mpi_mem_register(void *module, void *address, size_t size,
                                    faro_memory_kind_t kind, void **registration)
{
    (void)module, (void)address, (void)size, (void)kind, (void)registration;
    return FARO_ERR_NOT_SUPPORTED;
}

void faro_mpi_mem_unregister(void *module, void *registration)
{
    faro_mpi_t *mpi = module;
    mapping_t *own = registration;
    mpi->shared_room += own->segment.size;
    mpi->num_shared--;
    /* Or a peer's mapping would keep the pages. */
    faro_segment_evict(&own->segment, 0, own->segment.size);
    unmap(own);
}

faro_status_t faro_mpi_mem_pack(void *module, void *registration, void *key, size_t *key_size)
{
    (void)module;
    const mapping_t *own = registration;
    memcpy(key, &own->key, sizeof own->key);
    *key_size = sizeof own->key;
    return FARO_OK;
}

faro_status_t faro_mpi_mem_unpack(void *module, int peer, const void *key, size_t key_size,
                                  void **remote_key)
{
    const faro_mpi_t *mpi = module;
    if (key_size != sizeof(shared_key_t)) {
        return faro_fail(FARO_ERR_CORRUPT, "a key of rank %d has %zu bytes", peer, key_size);
    }
    if (!mpi->may_share) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    mapping_t *theirs = calloc(1, sizeof *theirs);
    if (theirs == NULL) {
        return faro_fail_no_memory("a remote key");
    }
    memcpy(&theirs->key, key, sizeof theirs->key);
    const faro_segment_address_t *address = &theirs->key.address;
    if (faro_segment_attach(address, address->size, true, &theirs->segment) != FARO_OK) {
        return decline(mpi, theirs);
    }
    *remote_key = theirs;
    return FARO_OK;
}

void faro_mpi_remote_release(void *module, void *remote_key)
{
    (void)module;
    unmap(remote_key);
}

static char *remote_bytes(const faro_rma_t *rma)
{
    const mapping_t *theirs = rma->remote_key;
    return theirs->segment.start + (rma->remote_address - theirs->key.start);
}

static void copy_in_pieces(char *target, const char *source, size_t size)
{
    for (size_t at = 0; at < size; at += LARGEST_COPY) {
        memcpy(target + at, source + at, size - at < LARGEST_COPY ? size - at : LARGEST_COPY);
    }
}

faro_status_t faro_mpi_get(void *module, const faro_rma_t *rma, faro_comm_op_t *op)
{
    (void)module;
    if (rma->local_kind == FARO_MEMORY_DEVICE) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    copy_in_pieces(rma->local_address, remote_bytes(rma), rma->size);
    faro_comm_complete(op, FARO_OK);
    return FARO_OK;
}

faro_status_t faro_mpi_put(void *module, const faro_rma_t *rma, faro_comm_op_t *op)
{
    (void)module;
    if (rma->local_kind == FARO_MEMORY_DEVICE) {
        return FARO_ERR_NOT_SUPPORTED;
    }
    copy_in_pieces(remote_bytes(rma), rma->local_address, rma->size);
    faro_comm_complete(op, FARO_OK);
    return FARO_OK;
}

/* Registered memory: this rank's regions, and peers' as they are known here. */
#ifndef FARO_MCA_COMM_REGION_H
#define FARO_MCA_COMM_REGION_H

#include "mca/comm/base/engine.h"

typedef struct faro_cached_registration faro_cached_registration_t;

struct faro_region {
    faro_entry_t entry; /* its id names it to peers; on the retired list at the end */
    char *address;
    size_t size;
    size_t count;
    faro_datatype_t *type; /* FARO_BYTE if it was registered by size */
    faro_memory_kind_t kind;
    bool contiguous;
    bool registered;       /* its owner has not unregistered it */
    bool owns_memory;      /* from the heap */
    unsigned users;        /* its owner, and requests */
    unsigned access;       /* faro_access_t bits */
    faro_buffer_t *buffer; /* in which it lies, or NULL */

    /* The component's: see registration.h. */
    void *registration;
    bool has_registration;
    bool is_declined;
    bool has_given_key;                 /* so a peer may be at its bytes, unseen */
    faro_cached_registration_t *cached; /* or NULL if the registration is the region's own */

    faro_release_fn release;
    void *release_arg;
};

/* A packed handle starts with this. The component's key follows, padded to whole words. */
typedef struct faro_handle {
    uint64_t check;
    uint64_t region;
    uint64_t address;
    uint64_t size;
    int32_t owner;
    uint16_t key_size;
    uint8_t flags; /* the faro_wire_flag_t of data that goes there */
    uint8_t has_key;
} faro_handle_t;

struct faro_remote {
    faro_entry_t entry; /* on the retired list at the end */
    faro_handle_t handle;
    bool held; /* the program has not released it */
    bool unpacked;
    unsigned users;
    void *remote_key;
    uint64_t key[FARO_COMM_MAX_KEY / sizeof(uint64_t)];
};

void faro_regions_init(faro_comm_rma_t *rma);
void faro_region_slots(comm_engine_t *table);

/* Makes a region like `model`, with one user. An `access` of 0 is all. */
faro_status_t faro_region_add(faro_comm_base_t *base, faro_region_t model, faro_region_t **region);

/* The region that a peer names, if it has these bytes. */
faro_refusal_t faro_region_find(const faro_comm_base_t *base, uint64_t id, uint64_t offset,
                                uint64_t size, faro_region_t **region);
/* The faro_wire_flag_t of data that goes to the region. */
unsigned faro_region_flags(const faro_region_t *region);

/* Copies between two regions of host memory, whose offsets count bytes in packed order. */
void faro_region_copy(const faro_region_t *target, size_t target_offset,
                      const faro_region_t *source, size_t source_offset, size_t size);

/* Each drops one user. */
void faro_region_release(faro_comm_base_t *base, faro_region_t *region);
void faro_remote_release(faro_comm_base_t *base, faro_remote_t *remote);

/* Frees what threads that may not enter the component have let go of. */
void faro_regions_free_retired(faro_comm_base_t *base);
/* Takes all that is left back from the component, before it is finalized. Unless it
 * `has_let_go` of their bytes, it keeps those that operations use. */
void faro_regions_deregister(faro_comm_base_t *base, bool has_let_go);
/* Gives up their memory, once the component can no longer touch it. */
void faro_regions_cleanup(faro_comm_base_t *base);

/* handle.c */
void faro_handle_slots(comm_engine_t *table);
size_t faro_handle_max_size(const faro_comm_base_t *base);
void faro_remote_free(faro_comm_base_t *base, faro_remote_t *remote);
faro_status_t faro_region_check(const faro_comm_base_t *base, const faro_region_t *region);

#endif

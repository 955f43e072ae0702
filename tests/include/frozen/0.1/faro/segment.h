/*
 * For plugins: a file of shared memory that one process makes and others map. It has no name: it is
 * reached through the owner's /proc entry, which only its user can open, and goes with its last
 * mapping.
 */
#ifndef FARO_SEGMENT_H
#define FARO_SEGMENT_H

#include <faro/status.h>

FARO_BEGIN_DECLS

typedef struct faro_segment {
    char *start; /* NULL if there is none */
    size_t size;
    int fd; /* the owner's; -1 in the others */
    uint64_t reserved[2];
} faro_segment_t;

/* What another process needs to attach. Send it as bytes. */
typedef struct faro_segment_address {
    uint64_t size;
    uint64_t opaque[23];
} faro_segment_address_t;

/* It takes no memory until it is populated. */
FARO_API faro_status_t faro_segment_create(size_t size, faro_segment_t *segment,
                                           faro_segment_address_t *address);
/* Maps the first `size` bytes. FARO_ERR_NOT_SUPPORTED if the owner is on another host. */
FARO_API faro_status_t faro_segment_attach(const faro_segment_address_t *address, size_t size,
                                           bool writable, faro_segment_t *segment);
FARO_API void faro_segment_close(faro_segment_t *segment);

/* For the owner. Once it has succeeded, touching the range cannot raise a bus error. */
FARO_API faro_status_t faro_segment_populate(const faro_segment_t *segment, size_t offset,
                                             size_t size);
/* The range stops being resident in this process. In the owner its contents are gone, too. */
FARO_API void faro_segment_evict(const faro_segment_t *segment, size_t offset, size_t size);

FARO_END_DECLS

#endif

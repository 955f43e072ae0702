/*
 * A context's spill space: one file with no name, which only its user can open and which is gone
 * however the process ends. Every call may come from any thread.
 *
 * Whoever spills has an area. An area takes space from the file in zones of a few MiB. A zone is
 * free again once all that was put in it has been freed, or when its area is cleared.
 */
#ifndef FARO_OPAL_DISK_H
#define FARO_OPAL_DISK_H

#include <faro/status.h>

typedef struct faro_disk faro_disk_t;

/* It starts as zeros but for `disk`. The other fields are the disk's. */
typedef struct faro_disk_area {
    faro_disk_t *disk;
    /* What is left of its newest zone. */
    uint64_t next;
    uint64_t end;
} faro_disk_area_t;

/* A place in the file. One of size 0 is nowhere. */
typedef struct faro_extent {
    uint64_t offset;
    uint64_t size;
} faro_extent_t;

/* An empty `directory` is the first of $TMPDIR, /var/tmp and /tmp that does not lie in memory.
 * Nothing in it is touched until the first write. */
faro_status_t faro_disk_create(const char *directory, faro_disk_t **disk);
/* Every area has been cleared. NULL is ignored. */
void faro_disk_destroy(faro_disk_t *disk);

/* `notify` is told, under the disk's lock, when faro_disk_reclaim has something to do. */
void faro_disk_on_freed(faro_disk_t *disk, void (*notify)(void *arg), void *arg);
/* Gives free zones back to the file system, which can take long. */
void faro_disk_reclaim(faro_disk_t *disk);

/* Whether a directory that was named is one, and can be written to. It makes no file. */
faro_status_t faro_disk_check(const faro_disk_t *disk);

/* Finds a place for `size` bytes, which is not 0. */
faro_status_t faro_disk_reserve(faro_disk_area_t *area, size_t size, faro_extent_t *extent);
/* Fills a place. It may be filled again. */
faro_status_t faro_disk_write(faro_disk_t *disk, faro_extent_t extent, const void *data);
/* Reserves and writes. */
faro_status_t faro_disk_append(faro_disk_area_t *area, const void *data, size_t size,
                               faro_extent_t *extent);

/* FARO_ERR_CORRUPT if the bytes are not those that were written. */
faro_status_t faro_disk_read(faro_disk_t *disk, faro_extent_t extent, void *data);
/* Starts reading in the background. */
void faro_disk_prefetch(faro_disk_t *disk, faro_extent_t extent);

/* These three do no I/O. */
void faro_disk_free(faro_disk_t *disk, faro_extent_t extent);
/* Frees all of the area's extents. */
void faro_disk_clear(faro_disk_area_t *area);
/* Makes all of `other`'s extents the area's. */
void faro_disk_absorb(faro_disk_area_t *area, faro_disk_area_t *other);

#endif

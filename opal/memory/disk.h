/*
 * A context's spill space: files with no name, which only their user can open and which are gone
 * however the process ends. Every call may come from any thread, and does I/O.
 */
#ifndef FARO_OPAL_DISK_H
#define FARO_OPAL_DISK_H

#include <faro/status.h>

typedef struct faro_disk faro_disk_t;

enum { FARO_DISK_MAX_ITEMS = 256 };

/* Two stretches of memory, either of which may be empty, that are stored back to back. */
typedef struct faro_disk_item {
    void *head;
    size_t head_size;
    void *tail;
    size_t tail_size;
} faro_disk_item_t;

/* Where an item lies. Its `file` is NULL while it lies nowhere. */
typedef struct faro_extent {
    struct faro_spill_file *file;
    uint64_t offset;
    size_t head_size;
    size_t tail_size;
    uint64_t checksum;
} faro_extent_t;

/* Touches nothing in `directory` until the first write. */
faro_status_t faro_disk_create(const char *directory, faro_disk_t **disk);
/* Every extent has been freed. */
void faro_disk_destroy(faro_disk_t *disk);

/* Whether the directory is one, and can be written to. It makes no file. */
faro_status_t faro_disk_check(const faro_disk_t *disk);

/* Stores up to FARO_DISK_MAX_ITEMS items in one sequential write, or none of them. */
faro_status_t faro_disk_write(faro_disk_t *disk, const faro_disk_item_t *items, size_t count,
                              faro_extent_t *extents);

/* FARO_ERR_CORRUPT if the bytes are not those that were written. */
faro_status_t faro_disk_read(const faro_extent_t *extent, void *data);
/* Starts reading in the background. */
void faro_disk_prefetch(const faro_extent_t *extent);
/* Gives the space back, if the extent has any. */
void faro_disk_free(faro_extent_t *extent);

#endif

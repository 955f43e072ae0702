/* One chunk in a box: what it costs in memory, and how it goes to disk whole. */
#ifndef FARO_SHUFFLER_STORED_H
#define FARO_SHUFFLER_STORED_H

#include "shuffler/format/log.h"
#include "shuffler/store/box.h"

typedef struct faro_stored {
    faro_link_t link;
    faro_link_t on_device;
    faro_sealed_t chunk;
    size_t bookkeeping; /* charged to the budget */
    size_t cost;        /* what it counts for in the box's `resident` */
    /* The inbox's. */
    uint64_t unread_runs;
    bool is_leaving;
} faro_stored_t;

static inline faro_stored_t *faro_stored_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_stored_t, link);
}

/* The calls from here to faro_stored_write need the box's lock. */

/* Takes the chunk's buffers, whatever it returns. */
faro_status_t faro_stored_create(faro_box_t *box, faro_sealed_t *chunk, faro_stored_t **stored);
/* An empty log with room for the first of `records`. `former` is how much the last one held. */
faro_status_t faro_stored_create_log(faro_box_t *box, const faro_records_t *records, size_t former,
                                     bool is_broadcast, faro_stored_t **stored);
/* It also leaves its list. */
void faro_stored_destroy(faro_box_t *box, faro_stored_t *stored);
/* Has it count for `size` bytes of bookkeeping beside its own record. */
void faro_stored_set_bookkeeping(faro_box_t *box, faro_stored_t *stored, size_t size);
/* Takes the reference to `payload`. */
void faro_stored_replace_external(faro_box_t *box, faro_stored_t *stored, faro_buffer_t *payload);
/* If its body has been recalled, puts a copy in its place and returns its size. */
size_t faro_stored_give_back(faro_box_t *box, faro_stored_t *stored);

/* A chunk that lies on disk whole. */
typedef struct faro_spilled_chunk {
    faro_chunk_header_t header;
    faro_extent_t body;
    faro_extent_t external;
} faro_spilled_chunk_t;

/* With no lock held. */
faro_status_t faro_stored_write(faro_box_t *box, const faro_sealed_t *chunk,
                                faro_spilled_chunk_t *spilled);
faro_status_t faro_stored_read(const faro_store_t *store, const faro_spilled_chunk_t *spilled,
                               faro_sealed_t *chunk);
/* Into a new buffer of at least `capacity` bytes. */
faro_status_t faro_stored_read_extent(const faro_store_t *store, faro_extent_t extent,
                                      size_t capacity, faro_need_t need, faro_buffer_t **buffer);
void faro_stored_free(const faro_store_t *store, const faro_spilled_chunk_t *spilled);

#endif

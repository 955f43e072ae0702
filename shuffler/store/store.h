/*
 * Where a shuffler keeps sealed chunks: an outbox for each peer, and an inbox with a shelf for each
 * local lane. Chunks in either can spill.
 *
 * One lock guards it. Spilling takes that lock, so nothing allocates a buffer while holding it.
 * The shuffler and each reader hold a reference.
 */
#ifndef FARO_SHUFFLER_STORE_H
#define FARO_SHUFFLER_STORE_H

#include "shuffler/format/chunk.h"
#include "shuffler/routes.h"
#include "shuffler/runtime/context.h"

/* A chunk that is in memory, on disk, or (having been read back) both. */
typedef struct faro_part {
    faro_link_t link; /* in the list that says when it leaves memory */
    faro_sealed_t chunk;
    faro_extent_t body_extent;
    faro_extent_t annex_extent;
    uint32_t unread_runs;
    uint32_t readers;
} faro_part_t;

/* A chunk as it came. One of many partitions is split as it spills, so that reading a partition
 * back does not take the whole of every chunk. */
typedef struct faro_stored {
    faro_link_t in_outbox;
    faro_link_t on_device;
    faro_part_t *parts; /* `whole`, or the pieces by ascending partition */
    uint32_t num_parts;
    uint32_t unread_parts;
    faro_part_t whole;
} faro_stored_t;

typedef struct faro_shelf {
    /* In reading order after faro_store_sort. NULL where a chunk has been read. */
    faro_stored_t **chunks;
    size_t count;
    size_t capacity;
    faro_link_t unspilled;
    uint32_t unread; /* partitions that have messages, and that no reader is done with */
    uint32_t readers;
} faro_shelf_t;

typedef struct faro_outbox {
    faro_link_t link; /* in the store's `waiting`, while it has chunks and nobody is sending them */
    faro_link_t chunks;
    bool is_listed;
} faro_outbox_t;

typedef struct faro_tally {
    uint64_t messages;
    uint64_t bytes : 63;
    uint64_t is_extracted : 1;
} faro_tally_t;

typedef struct faro_store {
    faro_context_t *ctx;
    pthread_mutex_t lock;
    size_t references;
    bool is_closed; /* it takes no more chunks, and gives no more readers */

    /* Told of a failure to spill, under the lock, until the store is closed. */
    void (*on_failure)(void *arg, faro_status_t status);
    void *arg;

    faro_outbox_t *outboxes; /* by rank */
    faro_link_t waiting;
    size_t num_waiting;
    faro_link_t outgoing_unspilled;

    faro_shelf_t *shelves;
    uint32_t num_shelves;
    faro_tally_t *tallies; /* by local partition */
    faro_link_t on_device; /* chunks whose annexes are, oldest first */
    faro_link_t read_back; /* parts in memory that are on disk too, least recently used first */

    faro_meter_t *meter; /* the shuffle's, which its readers need too; or NULL */
} faro_store_t;

faro_status_t faro_store_create(faro_context_t *ctx, const faro_routes_t *routes,
                                void (*on_failure)(void *arg, faro_status_t status), void *arg,
                                faro_store_t **store);
/* Drops all that no reader is using. It may be called again. */
void faro_store_close(faro_store_t *store);
void faro_store_release(faro_store_t *store);

/* Puts a chunk in the inbox or its owner's outbox. All of its partitions are in one lane. The store
 * takes the buffers, whatever it returns. */
faro_status_t faro_store_add(faro_store_t *store, const faro_routes_t *routes,
                             faro_sealed_t *chunk);

/* Puts the inbox in reading order. FARO_ERR_CORRUPT if a chunk is there twice. */
faro_status_t faro_store_sort(faro_store_t *store);

/* Sending, for one thread at a time. Take a peer whose outbox has chunks (-1 if there is none),
 * take some of them, and give the peer back. */
size_t faro_store_num_waiting(faro_store_t *store);
int faro_store_take_peer(faro_store_t *store);
bool faro_store_peek_outgoing(faro_store_t *store, int peer, faro_chunk_header_t *header);
/* Only after a peek has succeeded. Reads the chunk back if need be. */
faro_status_t faro_store_take_outgoing(faro_store_t *store, int peer, faro_sealed_t *chunk);
void faro_store_return_peer(faro_store_t *store, int peer);

/* Frees about `amount` bytes of memory. */
faro_status_t faro_store_spill(faro_store_t *store, size_t amount, size_t *freed);

static inline void faro_store_count(const faro_store_t *store, faro_direction_t direction, int peer,
                                    faro_path_t path, const faro_chunk_header_t *header)
{
    faro_count_chunk(store->meter, direction, peer, path, header->messages, header->bytes);
}

/* For the store's own files. */

/* As faro_memory_add_holder wants it. */
bool faro_store_give_back(void *store);

/* With no lock held: reads a spilled part into new buffers. */
faro_status_t faro_part_read(const faro_store_t *store, const faro_part_t *part,
                             faro_sealed_t *chunk);
void faro_part_prefetch(const faro_part_t *part);

/* Under the lock. */
/* If the part's body has been recalled, puts a copy in its place and returns its size. */
size_t faro_part_give_back(const faro_store_t *store, faro_part_t *part);
void faro_part_drop(faro_part_t *part);
void faro_stored_destroy(faro_stored_t *stored);
void faro_shelf_clear(faro_shelf_t *shelf);

#endif

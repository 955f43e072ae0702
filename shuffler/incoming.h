/* The messages that have reached this rank: their inbox, the sizes of their partitions, and in a
 * stream whether they can be taken. Every call may come from any thread. */
#ifndef FARO_SHUFFLER_INCOMING_H
#define FARO_SHUFFLER_INCOMING_H

#include "shuffler/format/routes.h"
#include "shuffler/store/inbox.h"

#include <faro/reader.h>

#include <pthread.h>
#include <stdatomic.h>

typedef struct faro_tally {
    uint64_t messages;
    uint64_t bytes : 63;
    uint64_t is_extracted : 1;
} faro_tally_t;

/* What a stream still lacks of one rank's chunks, up to the latest that has come. */
typedef struct faro_gap {
    uint32_t next_sequence; /* after that chunk */
    uint32_t chunks;
    uint64_t fragment_bytes;
    uint64_t swaps; /* how often the inbox had been swapped when the gap opened */
} faro_gap_t;

typedef struct faro_incoming {
    const faro_routes_t *routes;
    faro_store_t *store;

    pthread_mutex_t lock;
    faro_inbox_t *inbox;
    faro_tally_t *tallies; /* by local index */
    bool has_extracted;
    bool is_closed;
    _Atomic faro_status_t loss; /* why a take has dropped its messages */

    faro_gap_t *gaps; /* by rank; NULL if it is no stream */
    size_t num_open_gaps;
    uint64_t swaps;
    /* An inbox that has been swapped out, but waits for so many ranks to close their gaps. */
    faro_inbox_t *older;
    size_t num_awaited;
    atomic_bool can_take; /* a take would swap the inbox, or give the older one */
    bool is_empty;
    /* Held while the inbox is sealed or replaced, which may wait for the spiller. */
    pthread_mutex_t reading_lock;
} faro_incoming_t;

/* `stream_ranks` is the size of the job, or 0 if it is no stream. Call faro_incoming_cleanup
 * whatever this returns. */
faro_status_t faro_incoming_init(faro_incoming_t *incoming, const faro_routes_t *routes,
                                 faro_store_t *store, int stream_ranks);
/* All zeros is ignored. */
void faro_incoming_cleanup(faro_incoming_t *incoming);

/* As faro_inbox_add and faro_inbox_log. The partitions are local. */
faro_status_t faro_incoming_add(faro_incoming_t *incoming, faro_sealed_t *chunk, bool is_from_peer);
faro_status_t faro_incoming_log(faro_incoming_t *incoming, const faro_records_t *records,
                                bool is_broadcast);

/* After the last message, or after a failure. */
faro_status_t faro_incoming_seal(faro_incoming_t *incoming);
void faro_incoming_close(faro_incoming_t *incoming);

faro_status_t faro_incoming_spill(faro_incoming_t *incoming, faro_memory_kind_t kind, size_t amount,
                                  size_t *freed);
faro_tally_t faro_incoming_tally(faro_incoming_t *incoming, uint32_t partition);

/* Once they are sealed, and once for each partition. */
faro_status_t faro_incoming_extract(faro_incoming_t *incoming, uint32_t partition,
                                    faro_memory_kind_t kind, faro_stream_t stream,
                                    faro_reader_t **reader);
/* A reader of what a stream has, or FARO_ERR_AGAIN if nothing can be taken. */
faro_status_t faro_incoming_take(faro_incoming_t *incoming, faro_reader_t **reader);

#endif

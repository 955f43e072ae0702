/*
 * Putting messages into a shuffler.
 *
 * Messages go through a writer, which one thread uses at a time, with no lock and no allocation for
 * each message. The faro_shuffler_* calls use the calling thread's own writer. Numbered writers
 * make the order reproducible when several threads insert: they read back in ascending order, and
 * the threads' own writers after them, in the order of first use.
 *
 * Insertion never waits for another rank's program: it spills. What cannot fit even then is refused
 * with FARO_ERR_LIMIT, and the shuffle goes on.
 */
#ifndef FARO_WRITER_H
#define FARO_WRITER_H

#include <faro/shuffler.h>

FARO_BEGIN_DECLS

#define FARO_MAX_METADATA_SIZE ((UINT64_C(1) << 27) - 1)
#define FARO_MAX_PAYLOAD_SIZE ((UINT64_C(1) << 36) - 1)
#define FARO_MAX_WRITER ((UINT32_C(1) << 31) - 1)

typedef struct faro_writer faro_writer_t;

/* Room for one message, to be filled and then committed or discarded. Needs no initialising.
 * A payload is 8-byte aligned, and 64-byte aligned from 4 KiB up. */
typedef struct faro_slot {
    void *metadata;
    void *payload;
    size_t metadata_size;
    size_t payload_size;
    void *internal[6];
    void *reserved[2];
} faro_slot_t;

/* One message of a batch. Later versions may append fields, in which zero is the old behaviour: so
 * fill it with an initialiser, and give sizeof(faro_batch_item_t) as a batch's `item_size`. */
typedef struct faro_batch_item {
    uint32_t partition;
    const void *metadata;
    size_t metadata_size;
    const void *payload;
    size_t payload_size;
} faro_batch_item_t;

/* Copies a message in. */
FARO_HOT_API faro_status_t faro_shuffler_insert(faro_shuffler_t *shuffler, uint32_t partition,
                                                const void *metadata, size_t metadata_size,
                                                const void *payload, size_t payload_size);

/* Or write it in place: fill slot->metadata and slot->payload, then commit. A writer may hold one
 * open slot for each partition. */
FARO_HOT_API faro_status_t faro_shuffler_reserve(faro_shuffler_t *shuffler, uint32_t partition,
                                                 size_t metadata_size, size_t payload_size,
                                                 faro_slot_t *slot);
/* These three take a slot of any of the shuffler's writers, and count as a use of that writer. */
FARO_HOT_API faro_status_t faro_shuffler_commit(faro_shuffler_t *shuffler, faro_slot_t *slot);
/* Commits only the first `payload_size` bytes of the payload, which is at most what was reserved.
 */
FARO_API faro_status_t faro_shuffler_commit_partial(faro_shuffler_t *shuffler, faro_slot_t *slot,
                                                    size_t payload_size);
FARO_API faro_status_t faro_shuffler_discard(faro_shuffler_t *shuffler, faro_slot_t *slot);

/* The writer with this number, made on first use, or the calling thread's own. The shuffler owns
 * its writers. */
FARO_API faro_status_t faro_shuffler_writer(faro_shuffler_t *shuffler, uint32_t number,
                                            faro_writer_t **writer);
FARO_API faro_status_t faro_shuffler_thread_writer(faro_shuffler_t *shuffler,
                                                   faro_writer_t **writer);

FARO_HOT_API faro_status_t faro_writer_insert(faro_writer_t *writer, uint32_t partition,
                                              const void *metadata, size_t metadata_size,
                                              const void *payload, size_t payload_size);
FARO_HOT_API faro_status_t faro_writer_reserve(faro_writer_t *writer, uint32_t partition,
                                               size_t metadata_size, size_t payload_size,
                                               faro_slot_t *slot);

/* Checks every item, then copies them in, in order. `inserted` (or NULL) is always written: only a
 * lack of memory or a failed shuffle stops a batch half-way. */
FARO_API faro_status_t faro_writer_insert_batch(faro_writer_t *writer,
                                                const faro_batch_item_t *items, size_t count,
                                                size_t item_size, size_t *inserted);

/* Hands over a payload: the shuffler takes a reference of its own, and the bytes must not change
 * from then on. A payload of 4 KiB or more, 64-byte aligned, is not copied. It may be of any kind,
 * and a stream may still be writing it (faro_buffer_set_ready); such a buffer, or one on the
 * device, is copied below 64 KiB. */
FARO_API faro_status_t faro_writer_insert_buffer(faro_writer_t *writer, uint32_t partition,
                                                 const void *metadata, size_t metadata_size,
                                                 faro_buffer_t *payload);

/* As faro_writer_insert_batch, for payloads in device memory; metadata is on the host. The copies
 * are queued on `stream` in batches, so work queued on it earlier may write the payloads, and work
 * queued later may reuse their memory. */
FARO_API faro_status_t faro_writer_insert_device(faro_writer_t *writer,
                                                 const faro_batch_item_t *items, size_t count,
                                                 size_t item_size, faro_stream_t stream,
                                                 size_t *inserted);

/* As faro_writer_reserve, with the payload in memory of `kind`. Unless that is FARO_MEMORY_HOST,
 * the payload may be written by work that is queued on `stream` before the commit. */
FARO_API faro_status_t faro_writer_reserve_in(faro_writer_t *writer, uint32_t partition,
                                              size_t metadata_size, size_t payload_size,
                                              faro_memory_kind_t kind, faro_stream_t stream,
                                              faro_slot_t *slot);

/* Seals what the writer has committed, so that it can be sent or spilled. In a streaming shuffle
 * that is how a message arrives before its block is full. The memory limit needs no flush. */
FARO_API faro_status_t faro_writer_flush(faro_writer_t *writer);

FARO_END_DECLS

#endif

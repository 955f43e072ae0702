/*
 * Payloads that streams write and read. They lie in annexes, so that records stay on the host.
 *
 *     writer --gather--> annex on the device --engine that reads it-------------> device --> reader
 *                                            \--stage--> pinned ~~~> pinned --upload--/
 *
 * An annex has an event until its bytes are there. It changes its kind of memory by being swapped
 * for a copy, which has an event in its turn.
 */
#ifndef FARO_SHUFFLER_DEVICE_H
#define FARO_SHUFFLER_DEVICE_H

#include "mca/accelerator/base/base.h"
#include "shuffler/write/writer.h"

/* Whether the host can read the bytes now. NULL has none to read. */
static inline bool faro_buffer_is_plain(const faro_buffer_t *buffer)
{
    return buffer == NULL || (buffer->kind != FARO_MEMORY_DEVICE && buffer->ready == NULL);
}

/* insert.c */

/* For a message that has been checked, and a buffer that is not plain. */
faro_status_t faro_device_insert_buffer(faro_writer_t *writer, const faro_batch_item_t *item,
                                        faro_buffer_t *payload);
/* Ends a slot in the state FARO_WAY_ON_STREAM. */
faro_status_t faro_device_close_slot(faro_slot_t *slot, bool discard);

/* store.c */

/* Moves about `amount` bytes of annexes off the device, and waits for that. */
faro_status_t faro_store_spill_device(faro_store_t *store, size_t amount, size_t *freed);
/* Under the store's lock, for a spill to disk. The second blocks until the annex is plain. */
bool faro_part_is_worth_spilling(const faro_store_t *store, const faro_part_t *part);
faro_status_t faro_part_make_plain(faro_store_t *store, faro_part_t *part);

/* For the pump. These two give FARO_ERR_AGAIN, and schedule it later, until a chunk can leave. The
 * first looks at the peer's next chunks, and stages those that the exchange cannot read. */
faro_status_t faro_device_prepare_outgoing(faro_shuffler_t *shuffler, int peer);
faro_status_t faro_device_check_annex(faro_shuffler_t *shuffler, const faro_buffer_t *annex);
/* Starts an annex that came from a device on its way to this one, if there is room to spare. */
faro_status_t faro_device_upload(const faro_store_t *store, faro_sealed_t *chunk);

#endif

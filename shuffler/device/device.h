/*
 * Payloads that streams write and read. They are external, so that records stay on the host.
 *
 *     writer --gather--> buffer on the device --engine that reads it------------> device --> reader
 *                                             \--loan, within a process (loan.h)------/
 *                                             \--stage--> pinned ~~~> pinned --upload--/
 *
 * A buffer has an event until its bytes are there. It changes its kind of memory by being swapped
 * for a copy, which has an event in its turn.
 */
#ifndef FARO_SHUFFLER_DEVICE_H
#define FARO_SHUFFLER_DEVICE_H

#include "opal/memory/memory.h"
#include "shuffler/store/outbox.h"

#include <faro/accelerator.h>

/* Whether the host can read the bytes now. NULL has none to read. */
static inline bool faro_buffer_is_plain(const faro_buffer_t *buffer)
{
    return buffer == NULL || (buffer->kind != FARO_MEMORY_DEVICE && buffer->ready == NULL);
}

/* For the spiller. */
extern const faro_device_ops_t faro_device_ops;

/* Starts the accelerator for memory of a kind that a program has named. */
faro_status_t faro_device_start(const faro_services_t *services, faro_memory_kind_t kind);
bool faro_device_is_started(const faro_services_t *services);

/* Both wait: until the buffer is ready, and until bytes that are ready have been copied. */
faro_status_t faro_device_await(const faro_services_t *services, faro_buffer_t *buffer);
faro_status_t faro_device_copy_to_host(const faro_services_t *services, faro_meter_t *meter,
                                       void *target, const void *source, size_t size);

/* For the pump. */

/* Starts the payloads of the queue's next few chunks on their way to the host. */
faro_status_t faro_device_stage(faro_outbox_t *outbox, int key);
/* FARO_ERR_AGAIN until the payloads can be sent, which an event then tells. */
faro_status_t faro_device_check_outgoing(const faro_services_t *services,
                                         const faro_buffer_t *payload, bool may_be_on_device);
/* Starts payloads that came from a device on their way to this one, if there is room to spare. */
faro_status_t faro_device_upload(const faro_store_t *store, faro_sealed_t *chunk);
/* Starts a copy of another rank's device memory, which is ready: on this rank's device if that has
 * room, or else on the host. `owner` is that rank's. May spill. */
faro_status_t faro_device_fetch(const faro_store_t *store, faro_accelerator_t *owner,
                                faro_buffer_t *source, size_t size, faro_buffer_t **copy);

#endif

/*
 * Where sealed chunks wait, in memory or on disk.
 *
 *     spiller     one for each context: decides whose chunks leave memory
 *      +- store   one for each shuffle: what its boxes share
 *          +- outbox   chunks to send, first in and first out (outbox.h)
 *          +- inbox    chunks to read, by partition (inbox.h)
 *
 * Each box has a lock of its own. It is never held across a disk access, a wait for a device, or an
 * allocation that may spill. shuffler/shuffler.h states the order of all locks.
 */
#ifndef FARO_SHUFFLER_STORE_H
#define FARO_SHUFFLER_STORE_H

#include "opal/stats/meter.h"
#include "opal/util/services.h"
#include "shuffler/format/chunk.h"

typedef struct faro_spiller faro_spiller_t;
typedef struct faro_store faro_store_t;
/* What an inbox and an outbox have in common. */
typedef struct faro_box faro_box_t;

/* How the store deals with external payloads that the host cannot simply read. */
typedef struct faro_device_ops {
    /* Waits until the first `size` bytes can be read, and gives a reference to host memory that
     * holds them. It does not spill. */
    faro_status_t (*make_plain)(const faro_store_t *store, faro_buffer_t *payload, size_t size,
                                faro_buffer_t **plain);
    /* Moves about `amount` bytes of the box's payloads off the device, and adds them to `freed`. */
    faro_status_t (*evict)(faro_box_t *box, size_t amount, size_t *freed);
} faro_device_ops_t;

faro_status_t faro_spiller_create(const faro_services_t *services, const faro_device_ops_t *device,
                                  faro_spiller_t **spiller);
/* After the buffer manager has gone, which is after the last store. NULL is ignored. */
void faro_spiller_destroy(faro_spiller_t *spiller);

/* Told of a failure to spill, which this thread's message describes. It must not spill. */
typedef void (*faro_store_failure_fn)(void *arg, faro_status_t status);

/* The store takes `meter`, which may be NULL, whatever this returns. */
faro_status_t faro_store_create(faro_spiller_t *spiller, faro_meter_t *meter,
                                faro_store_failure_fn on_failure, void *arg, faro_store_t **store);
/* No failure is told after this. The store lasts as long as its boxes. NULL is ignored. */
void faro_store_close(faro_store_t *store);

const faro_services_t *faro_store_services(const faro_store_t *store);
faro_meter_t *faro_store_meter(const faro_store_t *store);

const faro_store_t *faro_box_store(const faro_box_t *box);
/* Frees about `amount` bytes of the box's memory of `kind`, and adds them to `freed`. */
faro_status_t faro_box_spill(faro_box_t *box, faro_memory_kind_t kind, size_t amount,
                             size_t *freed);

/* A reference to the box's oldest external payloads on the device, or NULL. */
faro_buffer_t *faro_box_oldest_on_device(faro_box_t *box, size_t *size);
/* Has a chunk that holds `payload` on the device hold `copy` instead. False if none does. */
bool faro_box_replace_on_device(faro_box_t *box, const faro_buffer_t *payload, faro_buffer_t *copy);

#endif

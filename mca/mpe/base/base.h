/* The mpe framework, as the layers above it see it. */
#ifndef FARO_MCA_MPE_BASE_H
#define FARO_MCA_MPE_BASE_H

#include "mca/base/base.h"

#include <faro/comm.h>
#include <faro/mpe.h>

extern const faro_framework_t faro_mpe_framework;

/* The engine calls the exchange from now on, so no progress may follow faro_mpe_destroy. */
faro_status_t faro_mpe_create(faro_mca_t *mca, comm_engine_t *engine, faro_exchange_t **exchange);
/* Selects and initialises the components. It waits for no peer. */
faro_status_t faro_mpe_start(faro_exchange_t *exchange, faro_mca_t *mca);

/* This rank will open no more channels, so it fails those that it has heard of, or hears of while
 * the engine is finalized. */
void faro_mpe_leave(faro_exchange_t *exchange);

/* The engine has been finalized, or will run no callback. */
void faro_mpe_destroy(faro_exchange_t *exchange);

/* Whether payloads may be in device memory. */
bool faro_mpe_carries_device_memory(const faro_exchange_t *exchange);

/* Whether a selected component shares memory within a host. */
bool faro_mpe_shares_memory(const faro_exchange_t *exchange);

/* Whether a chunk that was given to `send` has yet to leave. If so, `notify` follows when all have.
 */
bool faro_mpe_is_sending(faro_exchange_t *exchange, faro_channel_t *channel);

/* Appends ", mpe/shm, mpe/tag". */
void faro_mpe_append_components(const faro_exchange_t *exchange, size_t size, char *text);

#endif

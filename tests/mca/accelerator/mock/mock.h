/*
 * accelerator/mock: a device for tests, never installed, that forgives nothing.
 *
 * The host faults when it touches device memory, whose bytes really lie MOCK_ALIAS further on. No
 * address is used twice, so a stream faults too when it touches what has been freed. A stream does
 * its work at the last moment: no sooner than accelerator_mock_delay after it was queued, and only
 * when somebody asks about an event behind it. So a missing wait gives wrong bytes every time.
 */
#ifndef FARO_TESTS_MOCK_H
#define FARO_TESTS_MOCK_H

#include "ledger.h"

#include <faro/accelerator_plugin.h>

#include <pthread.h>

#define MOCK_ALIAS ((size_t)128 << 30)

typedef struct mock_config {
    int64_t delay_us;
    int64_t fail_after;
    size_t memory_size;
    int64_t devices;
} mock_config_t;

typedef struct mock {
    const mock_config_t *config;
    int device;
    pthread_mutex_t lock;
    struct mock_stream *default_stream;
    struct mock_stream *streams;
    int64_t batches;
    bool has_failed;
} mock_t;

/* memory.c */
faro_status_t faro_mock_allocate(void *module, faro_memory_kind_t kind, size_t size, void **data);
void faro_mock_free(void *module, faro_memory_kind_t kind, void *data, size_t size);
/* Where the bytes at an address of any kind really are. */
void *faro_mock_resolve(const void *address);
/* The device that has this address, or -1. */
int faro_mock_device_of(const void *address);

/* streams.c */
faro_status_t faro_mock_stream_create(void *module, faro_stream_t *stream);
void faro_mock_stream_destroy(void *module, faro_stream_t stream);
void faro_mock_free_streams(mock_t *mock);
faro_status_t faro_mock_copy(void *module, faro_stream_t stream, const faro_copies_t *copies);
faro_status_t faro_mock_event_create(void *module, void **event);
void faro_mock_event_destroy(void *module, void *event);
faro_status_t faro_mock_event_record(void *module, void *event, faro_stream_t stream);
faro_status_t faro_mock_event_query(void *module, void *event);
faro_status_t faro_mock_stream_wait(void *module, faro_stream_t stream, void *event);

#endif

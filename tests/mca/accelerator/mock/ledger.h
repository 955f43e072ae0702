/* What accelerator/mock has been asked to do, by all contexts of the process. */
#ifndef FARO_TESTS_MOCK_LEDGER_H
#define FARO_TESTS_MOCK_LEDGER_H

#include <faro/status.h>

#include <stdatomic.h>

enum { MOCK_MOST_DEVICES = 2 };

typedef struct mock_ledger {
    /* What each device has given out. A test adds what other users of the device take. */
    atomic_size_t used[MOCK_MOST_DEVICES];

    /* The rest only grows, and a test may clear it. */
    atomic_size_t device_allocations;
    atomic_size_t failed_allocations;
    atomic_size_t batches;
    atomic_size_t copies;
    atomic_size_t bytes_within_a_device;
    atomic_size_t bytes_between_devices;
    atomic_size_t bytes_with_the_host; /* to or from a device */
} mock_ledger_t;

FARO_API extern mock_ledger_t faro_mock_ledger;

#endif

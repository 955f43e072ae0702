/*
 * Tests of the device path, and the workloads of workload.h written and read by streams.
 *
 * A DEVICE_TEST runs three times: on accelerator/mock with staging, on accelerator/mock with an
 * engine that reads its memory, and on accelerator/cuda, where it skips without a GPU.
 */
#ifndef FARO_TESTS_DEVICE_RIG_H
#define FARO_TESTS_DEVICE_RIG_H

#include "tests/mca/accelerator/mock/ledger.h"
#include "tests/shuffler/workload.h"

typedef enum bench { ON_MOCK, ON_MOCK_DIRECT, ON_CUDA } bench_t;

typedef struct rig {
    bench_t bench;
    faro_context_t *ctx;
    faro_buffer_manager_t *buffers;
    faro_accelerator_t *accelerator;
    faro_stream_t stream;
} rig_t;

/* `settings` may be NULL. */
void rig_run(bench_t bench, const faro_setting_t *settings, void (*body)(const rig_t *rig));

mock_ledger_t *rig_ledger(void);

#define RIG_TEST(name, bench, body, counts, list)                                                  \
    JOB_TEST_AS(name, .ranks = (counts))                                                           \
    {                                                                                              \
        rig_run(bench, list, body);                                                                \
    }

/* For what only the mock can show. */
#define MOCK_TEST(sentence, counts, list)                                                          \
    static void sentence##_body(const rig_t *rig);                                                 \
    RIG_TEST(sentence, ON_MOCK, sentence##_body, counts, list)                                     \
    RIG_TEST(sentence##_without_staging, ON_MOCK_DIRECT, sentence##_body, counts, list)            \
    static void sentence##_body(const rig_t *rig)

/* For ranks that are threads, and so share the mock's ledger. */
#define THREADS_TEST(sentence, counts, list)                                                       \
    static void sentence##_body(const rig_t *rig);                                                 \
    JOB_TEST_AS(sentence, .engines = "self", .ranks = (counts))                                    \
    {                                                                                              \
        rig_run(ON_MOCK, list, sentence##_body);                                                   \
    }                                                                                              \
    static void sentence##_body(const rig_t *rig)

#define DEVICE_TEST(sentence, counts, list)                                                        \
    static void sentence##_body(const rig_t *rig);                                                 \
    RIG_TEST(sentence##_on_cuda, ON_CUDA, sentence##_body, counts, list)                           \
    MOCK_TEST(sentence, counts, list)

/* The ways in. Each message takes one of those that are allowed. */
typedef enum way {
    BY_HOST_COPY = 1 << 0,
    BY_DEVICE_BATCH = 1 << 1,
    BY_DEVICE_BUFFER = 1 << 2,
    BY_DEVICE_SLOT = 1 << 3,
    BY_PINNED_BUFFER = 1 << 4,
    BY_PINNED_SLOT = 1 << 5,
    BY_DEVICE = BY_DEVICE_BATCH | BY_DEVICE_BUFFER | BY_DEVICE_SLOT,
    BY_ANY_WAY = (1 << 6) - 1
} way_t;

/* Inserts, and finishes. No stream is waited for before the finish. */
faro_status_t rig_shuffle(const rig_t *rig, const workload_t *workload, unsigned ways,
                          faro_shuffler_t *shuffler);
/* Reads every local partition in memory of `kind`. No stream is waited for before its end. */
void rig_verify(const rig_t *rig, const workload_t *workload, faro_memory_kind_t kind,
                faro_shuffler_t *shuffler);
/* Creates, shuffles, verifies and destroys. */
void rig_round(const rig_t *rig, const workload_t *workload, unsigned ways,
               faro_memory_kind_t kind);

/* A device buffer that the rig's stream has yet to fill from `bytes`. */
faro_buffer_t *rig_upload(const rig_t *rig, const void *bytes, size_t size);

#endif

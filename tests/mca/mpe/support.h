/* Driving a channel of the context's exchange by hand, and waiting for what a peer brings about. */
#ifndef FARO_TESTS_MPE_SUPPORT_H
#define FARO_TESTS_MPE_SUPPORT_H

#include "tests/shuffler/wrapper.h"

/* The test's own timeout ends a wait that would never end. */
#define PROGRESS_UNTIL(ctx, condition)                                                             \
    while (!(condition)) {                                                                         \
        test_sleep_ms(faro_progress(ctx) == 0);                                                    \
    }

typedef struct lane {
    faro_context_t *ctx;
    faro_exchange_t *exchange;
    faro_channel_t *channel;
    atomic_int notices;
} lane_t;

void lane_open(faro_context_t *ctx, uint32_t id, lane_t *lane);
bool lane_can_send(lane_t *lane, int peer, size_t size);
/* Sends `number` as the metadata, and `payload` (or NULL) whole. */
faro_status_t lane_try_send(lane_t *lane, int peer, uint64_t number, faro_buffer_t *payload);
/* Waits for credit, and sends `size` bytes that follow from `number`. */
void lane_send(lane_t *lane, int peer, uint64_t number, size_t size);
/* Waits for a chunk of lane_send's, checks it, and returns its number. */
uint64_t lane_receive(lane_t *lane, size_t size, faro_path_t path);
/* Finishes, expects no further chunk, waits until the channel is idle, and closes it. */
void lane_end(lane_t *lane);

/* Returns once mpe/shm has had its answer from each peer that it has invited. */
void await_invitations(faro_context_t *ctx);

/* A shape: rank 0 alone inserts, at full size, and all for partition 1. */
bool from_0_to_1(const workload_t *workload, plan_t *plan);

/* A shuffler that has finished, with nothing extracted. */
faro_shuffler_t *shuffle_counted(faro_context_t *ctx, const workload_t *workload,
                                 wrapper_t *wrapper);
/* Verifies every local partition, and destroys the shuffler. */
void verify_and_destroy(faro_context_t *ctx, const workload_t *workload, faro_shuffler_t *shuffler);

size_t memory_used(faro_context_t *ctx);

#endif

/*
 * The promises of get and put that show only while the target makes no progress. Rank 0 works on
 * the memory of rank 1, which stands still and watches it.
 */
#include "window.h"

#include <string.h>
#include <time.h>

#include <faro/collective.h>

enum { ORIGIN = 0, TARGET = 1, SIZE = 4096, ROUNDS = 3 };
enum { NS_PER_MS = 1000 * 1000, STALL_MS = 120, SETTLE_MS = 20 };

static int64_t now_ms(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / NS_PER_MS;
}

static void stand_still(int64_t milliseconds)
{
    const struct timespec tick = {.tv_nsec = NS_PER_MS};
    for (const int64_t end = now_ms() + milliseconds; now_ms() <= end;) {
        nanosleep(&tick, NULL);
    }
}

/* The transport may be writing the byte. */
__attribute__((no_sanitize("thread"))) static bool has_arrived(const volatile char *bytes)
{
    return bytes[SIZE - 1] != 0;
}

/* The target says that it is about to stand still, and the origin gives it time to. */
static void let_target_stop(probe_t *probe, const atomic_size_t *messages, size_t round)
{
    if (probe->rank == ORIGIN) {
        tell(probe, TARGET, NULL, 0);
        await(probe, "a message", messages, round + 1);
        stand_still(SETTLE_MS);
    } else if (probe->rank == TARGET) {
        await(probe, "a message", messages, round + 1);
        tell(probe, ORIGIN, NULL, 0);
        awaiting(probe, "a flush", NULL, 0);
        must(probe, faro_comm_flush(probe->engine), "flush");
    }
}

static void move(probe_t *probe, transfer_fn start, faro_region_t *local, const window_t *window,
                 size_t offset)
{
    faro_transfer_t transfer = transfer_of(local, window, SIZE, operation(probe, NULL, NULL));
    transfer.remote_offset = offset;
    run_transfer(probe, start, &transfer);
}

/* A message that follows a put may be kept behind it by the network, and so proves nothing. Here
 * the put is seen to complete before the target's stall can have ended, though its data is missing
 * afterwards. A slow machine can hide a breach, but cannot feign one. */
void check_put_is_not_early(probe_t *probe)
{
    char *bytes = scratch(probe, (size_t)ROUNDS * SIZE);
    faro_region_t *local = register_bytes(probe, filled(probe, SIZE, 1), SIZE);
    const atomic_size_t *messages = listen_for(probe, NULL, NULL);
    window_t window = window_open(probe, register_bytes(probe, bytes, (size_t)ROUNDS * SIZE));

    for (size_t round = 0; round < ROUNDS; round++) {
        const int64_t start_ms = now_ms();
        int32_t signs = 0;
        let_target_stop(probe, messages, round);
        if (probe->rank == ORIGIN) {
            move(probe, probe->engine->put, local, &window, round * SIZE);
            signs = now_ms() - start_ms < STALL_MS - SETTLE_MS;
            stand_still(signs ? STALL_MS : 0);
        } else if (probe->rank == TARGET) {
            stand_still(STALL_MS);
            signs = !has_arrived(bytes + round * SIZE);
        }
        awaiting(probe, "an allreduce", NULL, 0);
        must(probe,
             faro_comm_allreduce(probe->engine, &signs, &signs, 1, FARO_INT32, FARO_REDUCE_SUM),
             "allreduce");
        expect(probe, signs < 2, "a put completed too early: its data had not reached rank %d",
               TARGET);
    }
    window_close(probe, &window);
    unregister(probe, local);
}

void check_one_sided(probe_t *probe)
{
    comm_engine_t *engine = probe->engine;
    uint64_t claims = engine->attributes(engine)->capabilities & FARO_COMM_CAP_ONE_SIDED;
    awaiting(probe, "an allreduce", NULL, 0);
    must(probe, faro_comm_allreduce(engine, &claims, &claims, 1, FARO_UINT64, FARO_REDUCE_MIN),
         "allreduce");
    if (claims == 0) {
        skip(probe, "the engine does not claim it");
        return;
    }
    faro_region_t *region;
    void *address;
    must(probe, engine->mem_allocate(engine, (size_t)(ROUNDS + 1) * SIZE, &region), "mem_allocate");
    must(probe, engine->mem_query(engine, region, &address, NULL, NULL, NULL), "mem_query");
    char *bytes = memset(address, 0, (size_t)ROUNDS * SIZE);
    fill(bytes + (size_t)ROUNDS * SIZE, SIZE, 1, 0);
    faro_region_t *local = register_bytes(probe, scratch(probe, SIZE), SIZE);
    const atomic_size_t *messages = listen_for(probe, NULL, NULL);
    window_t window = window_open(probe, region);

    /* Setting up a connection may need the target. */
    move(probe, engine->get, local, &window, 0);
    for (size_t round = 0; round < ROUNDS; round++) {
        let_target_stop(probe, messages, round);
        if (probe->rank == ORIGIN) {
            /* The target has more to say, so it speaks first. */
            probe->patience = PATIENCE_FOR_PEERS;
            move(probe, engine->get, local, &window, (size_t)ROUNDS * SIZE);
            move(probe, engine->put, local, &window, round * SIZE);
        } else if (probe->rank == TARGET) {
            awaiting(probe, "a get and a put that need no progress here", NULL, 0);
            while (!has_arrived(bytes + round * SIZE)) {
                stand_still(0);
            }
        }
    }
    window_close(probe, &window);
    unregister(probe, local);
}

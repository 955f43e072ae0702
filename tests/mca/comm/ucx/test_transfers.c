/* What is particular to comm/ucx's sends, gets and puts. The engine's own suite holds the rest. */
#include "tests/mca/comm/base/support.h"

#include <string.h>

#define UCX_TEST(sentence, ...)                                                                    \
    RANK_TEST_AS(sentence, .engines = "ucx", .ranks = "2", SETTINGS(__VA_ARGS__))

enum { REGION_SIZE = 300 * 1000 };

static void expect_filled(const void *bytes, size_t size, int value)
{
    for (size_t i = 0; i < size; i++) {
        ck_assert_int_eq(((const unsigned char *)bytes)[i], value & 0xff);
    }
}

static void check_and_count(comm_engine_t *engine, const faro_am_t *message, void *count)
{
    (void)engine;
    expect_filled(message->data, message->data_size, (int)message->data_size);
    ++*(int *)count;
}

/* Each message is written over the last, so UCX must not be left reading the caller's bytes. */
static void flood_with_copies(faro_context_t *ctx, size_t first_size, int count)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    unsigned char *data = malloc(first_size + (size_t)count);
    ASSERT(data != NULL);
    int received = 0;
    ASSERT_OK(engine->tag_register(engine, 0, check_and_count, &received));
    for (size_t size = first_size; size < first_size + (size_t)count; size++) {
        memset(data, (int)size, size);
        ASSERT_OK(engine->send(engine, 1 - faro_rank(ctx), 0, NULL, 0, data, size, NULL, NULL));
    }
    free(data);
    await(engine, &received, count);
    ASSERT_OK(faro_barrier(ctx));
    ck_assert_int_eq(received, count);
    ASSERT_OK(engine->tag_unregister(engine, 0));
}

UCX_TEST(copied_sends_survive_a_full_queue, {"comm_ucx_max_in_flight", "1000"})
{
    flood_with_copies(ctx, 0, 1500);
}

UCX_TEST(sizes_around_the_eager_limit_arrive_one_at_a_time, {"comm_ucx_max_in_flight", "1"})
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    flood_with_copies(ctx, engine->attributes(engine)->eager_size - 100, 200);
}

UCX_TEST(eager_messages_of_several_segments_arrive_whole, {"comm_ucx_eager_size", "64K"})
{
    flood_with_copies(ctx, 65500, 70);
}

static void move(comm_engine_t *engine, bool is_put, void *bytes, faro_remote_t *remote)
{
    int count = 0;
    faro_transfer_t transfer = {.struct_size = sizeof transfer,
                                .remote = remote,
                                .size = REGION_SIZE,
                                .done = count_success,
                                .arg = &count};
    ASSERT_OK(engine->mem_register(engine, bytes, REGION_SIZE, FARO_MEMORY_HOST, &transfer.local));
    ASSERT_OK((is_put ? engine->put : engine->get)(engine, &transfer));
    await(engine, &count, 1);
    ASSERT_OK(engine->mem_unregister(engine, transfer.local));
}

static faro_region_t *allocate(comm_engine_t *engine, void **address)
{
    faro_region_t *region;
    ASSERT_OK(engine->mem_allocate(engine, REGION_SIZE, &region));
    ASSERT_OK(engine->mem_query(engine, region, address, NULL, NULL, NULL));
    return region;
}

/* Each round's region is new, though it may have the last one's address. */
static void get_and_put_rounds(faro_context_t *ctx, bool is_allocated)
{
    static unsigned char ordinary[REGION_SIZE];
    static unsigned char local[REGION_SIZE];
    comm_engine_t *engine = faro_comm_engine(ctx);
    const int rank = faro_rank(ctx);
    for (int round = 0; round < 4; round++) {
        void *address = ordinary;
        faro_region_t *region;
        if (is_allocated) {
            region = allocate(engine, &address);
        } else {
            ASSERT_OK(
                engine->mem_register(engine, address, REGION_SIZE, FARO_MEMORY_HOST, &region));
        }
        memset(address, 10 * round + rank, REGION_SIZE);
        faro_remote_t *remote = share(engine, region, right_of(engine));
        move(engine, false, local, remote);
        expect_filled(local, REGION_SIZE, 10 * round + 1 - rank);
        engine->remote_release(engine, remote);

        remote = share(engine, region, right_of(engine));
        memset(local, 100 + round, REGION_SIZE);
        move(engine, true, local, remote);
        engine->remote_release(engine, remote);
        ASSERT_OK(faro_barrier(ctx));
        expect_filled(address, REGION_SIZE, 100 + round);
        ASSERT_OK(engine->mem_unregister(engine, region));
    }
}

UCX_TEST(a_cached_key_is_never_taken_for_a_new_region, {"comm_ucx_key_cache_size", "700K"})
{
    get_and_put_rounds(ctx, true);
}

UCX_TEST(ordinary_memory_moves_by_ucx_rma_when_forced, {"comm_ucx_rma", "always"})
{
    get_and_put_rounds(ctx, false);
}

UCX_TEST(allocated_memory_moves_in_messages_when_forced, {"comm_ucx_rma", "never"})
{
    get_and_put_rounds(ctx, true);
}

UCX_TEST(allocated_memory_moves_in_survival_mode, {"comm_ucx_survive", "1"})
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    ASSERT((engine->attributes(engine)->capabilities & FARO_COMM_CAP_SURVIVES) != 0);
    get_and_put_rounds(ctx, true);
}

UCX_TEST(a_put_to_allocated_memory_needs_no_progress_of_the_target, {"progress_thread", "0"})
{
    static unsigned char local[REGION_SIZE];
    comm_engine_t *engine = faro_comm_engine(ctx);
    const char *transports = engine->attributes(engine)->transports;
    if (strstr(transports, "posix") == NULL && strstr(transports, "sysv") == NULL) {
        SKIP("UCX uses no shared memory here");
    }
    void *address;
    faro_region_t *region = allocate(engine, &address);
    memset(address, 0, REGION_SIZE);
    faro_remote_t *remote = share(engine, region, right_of(engine));
    ASSERT_OK(faro_barrier(ctx));
    if (faro_rank(ctx) == 0) {
        test_sleep_ms(50); /* so that the target has left the barrier */
        memset(local, 1, REGION_SIZE);
        move(engine, true, local, remote);
    } else {
        while (((volatile unsigned char *)address)[REGION_SIZE - 1] == 0) {
            test_sleep_ms(1);
        }
    }
    engine->remote_release(engine, remote);
    ASSERT_OK(faro_barrier(ctx));
    ASSERT_OK(engine->mem_unregister(engine, region));
}

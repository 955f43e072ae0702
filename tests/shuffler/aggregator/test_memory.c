/* An aggregator's memory does not grow with its items, whatever the consumer does. */
#include "tests/shuffler/aggregator/traffic.h"

#include <signal.h>
#include <sys/resource.h>

enum { BATCH = 4096 };

/* Items are the numbers from 0, from each source in each round. */
typedef struct sink {
    faro_context_t *ctx;
    faro_aggregator_t *aggregator;
    uint64_t next[TRAFFIC_MAX_RANKS];
    uint64_t calls;
    /* It sleeps in every so many calls, for longer than a push waits. */
    uint64_t nap_period;
    /* It pushes so many items to each rank when it is next called. */
    uint64_t flood;
} sink_t;

static faro_status_t push_numbers(const sink_t *sink, int rank, uint64_t count)
{
    uint64_t items[BATCH];
    int ranks[BATCH];
    faro_status_t status = FARO_OK;
    for (uint64_t first = 0; first < count && status == FARO_OK; first += BATCH) {
        for (size_t i = 0; i < BATCH; i++) {
            items[i] = first + i;
            ranks[i] = rank;
        }
        status =
            faro_aggregator_push(sink->aggregator, items, ranks, faro_min(BATCH, count - first));
    }
    return status;
}

static faro_status_t on_numbers(int source, const void *items, size_t count, void *arg)
{
    sink_t *sink = arg;
    for (size_t i = 0; i < count; i++) {
        ASSERT(((const uint64_t *)items)[i] == sink->next[source]++);
    }
    if (sink->nap_period > 0 && ++sink->calls % sink->nap_period == 0) {
        test_sleep_ms(30);
    }
    faro_status_t status = FARO_OK;
    for (int rank = 0; rank < faro_size(sink->ctx) && status == FARO_OK; rank++) {
        status = push_numbers(sink, rank, sink->flood);
    }
    sink->flood = 0;
    return status;
}

static void create_sink(faro_context_t *ctx, sink_t *sink)
{
    sink->ctx = ctx;
    ASSERT_OK(faro_aggregator_create(ctx, 0, sizeof(uint64_t), on_numbers, sink, NULL,
                                     &sink->aggregator));
}

static void end_round_with(sink_t *sink, uint64_t expected)
{
    uint64_t total;
    ASSERT_OK(faro_aggregator_end_round(sink->aggregator, &total));
    ck_assert_uint_eq(total, expected);
}

static void destroy_within(const sink_t *sink, size_t peak)
{
    const faro_buffer_manager_t *buffers = faro_buffer_manager(sink->ctx);
    ASSERT_OK(faro_aggregator_destroy(sink->aggregator));
    ck_assert_uint_le(faro_memory_peak(buffers, FARO_MEMORY_HOST), peak);
    while (faro_memory_used(buffers, FARO_MEMORY_HOST) > 0) {
        faro_progress(sink->ctx);
    }
}

/* All the others push `bytes` to rank 0, which is in a barrier meanwhile, or slow. */
static void flood_rank_0(faro_context_t *ctx, size_t bytes, bool is_absent, size_t peak)
{
    const uint64_t count = bytes / sizeof(uint64_t);
    sink_t sink = {.nap_period = is_absent ? 0 : 500};
    create_sink(ctx, &sink);
    for (int round = 0; round < 4; round++) {
        end_round_with(&sink, 0);
    }
    ASSERT_OK(push_numbers(&sink, 0, faro_rank(ctx) > 0 ? count : 0));
    if (is_absent) {
        ASSERT_OK(faro_barrier(ctx));
    }
    end_round_with(&sink, count * (uint64_t)(faro_size(ctx) - 1));
    for (int source = 1; source < faro_size(ctx) && faro_rank(ctx) == 0; source++) {
        ck_assert_uint_eq(sink.next[source], count);
    }
    destroy_within(&sink, peak);
}

RANK_TEST_AS(ten_times_the_limit_can_go_to_a_rank_that_is_in_a_barrier, .ranks = "3",
             SETTINGS({"memory_limit", "2M"}))
{
    flood_rank_0(ctx, 20 * FARO_MIB, true, 2 * FARO_MIB);
}

RANK_TEST_AS(the_same_with_no_shared_memory_or_progress_thread, .ranks = "3",
             SETTINGS({"memory_limit", "2M"}, {"mpe", "tag"}, {"progress_thread", "0"}))
{
    flood_rank_0(ctx, 20 * FARO_MIB, true, 2 * FARO_MIB);
}

RANK_TEST_AS(under_a_large_limit_an_absent_consumer_takes_little_of_it, .ranks = "2",
             SETTINGS({"memory_limit", "1G"}))
{
    flood_rank_0(ctx, 96 * FARO_MIB, true, 48 * FARO_MIB);
}

RANK_TEST_AS(under_a_large_limit_a_slow_consumer_takes_little_of_it, .ranks = "2",
             SETTINGS({"memory_limit", "1G"}))
{
    flood_rank_0(ctx, 96 * FARO_MIB, false, 48 * FARO_MIB);
}

RANK_TEST_AS(what_on_items_pushes_counts_against_the_limit_and_spills, .ranks = "1 3",
             SETTINGS({"memory_limit", "2M"}))
{
    const uint64_t ranks = (uint64_t)faro_size(ctx);
    const uint64_t count = 20 * FARO_MIB / sizeof(uint64_t) / ranks;
    sink_t sink = {.flood = count};
    create_sink(ctx, &sink);
    ASSERT_OK(push_numbers(&sink, faro_rank(ctx), 1));
    end_round_with(&sink, ranks);
    sink.next[faro_rank(ctx)] = 0;
    end_round_with(&sink, count * ranks * ranks);
    for (int source = 0; source < faro_size(ctx); source++) {
        ck_assert_uint_eq(sink.next[source], count);
    }
    ck_assert_uint_gt(faro_memory_peak(faro_buffer_manager(ctx), FARO_MEMORY_HOST), FARO_MIB);
    destroy_within(&sink, 2 * FARO_MIB);
}

RANK_TEST_AS(a_spill_that_fails_fails_every_rank, .engines = "self", .ranks = "2",
             SETTINGS({"memory_limit", "1M"}))
{
    const struct rlimit small = {4096, 4096};
    ASSERT(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && setrlimit(RLIMIT_FSIZE, &small) == 0);
    sink_t sink = {0};
    create_sink(ctx, &sink);
    if (faro_rank(ctx) == 1) {
        ASSERT_STATUS(FARO_ERR_SYSTEM, push_numbers(&sink, 0, 4 * FARO_MIB));
    }
    ASSERT_OK(faro_barrier(ctx));
    ASSERT_FAILS(FARO_ERR_SYSTEM, faro_aggregator_end_round(sink.aggregator, NULL), "rank 1",
                 "spill");
    ASSERT_OK(faro_aggregator_destroy(sink.aggregator));
}

/* The figures that a program reads, against those of a known workload. */
#include "tests/shuffler/workload.h"

#include <stdlib.h>

#define COUNTED                                                                                    \
    {                                                                                              \
        "statistics_collect", "1"                                                                  \
    }

static const workload_t mixed = {.id = 1,
                                 .partitions = 13,
                                 .writers = 2,
                                 .messages = 300,
                                 .max_metadata = 20,
                                 .max_payload = 3000};

static faro_statistics_t *of_shuffler(faro_shuffler_t *shuffler)
{
    faro_statistics_t *statistics;
    ASSERT_OK(faro_shuffler_statistics(shuffler, &statistics));
    return statistics;
}

static faro_statistics_t *of_context(faro_context_t *ctx)
{
    faro_statistics_t *statistics;
    ASSERT_OK(faro_context_statistics(ctx, &statistics));
    return statistics;
}

static faro_traffic_t traffic(const faro_statistics_t *statistics, faro_direction_t direction,
                              int peer, int path)
{
    faro_traffic_t result;
    ASSERT_OK(faro_statistics_traffic(statistics, direction, peer, path, &result));
    return result;
}

static uint64_t counter(const faro_statistics_t *statistics, faro_counter_t which)
{
    uint64_t value;
    ASSERT_OK(faro_statistics_counter(statistics, which, &value));
    return value;
}

static faro_timing_t timing(const faro_statistics_t *statistics, faro_timer_t timer)
{
    faro_timing_t result;
    ASSERT_OK(faro_statistics_timer(statistics, timer, &result));
    return result;
}

/* What the workload has `source` insert for `target`, with the default owners. */
static faro_traffic_t planned(const workload_t *workload, int source, int target, int size)
{
    faro_traffic_t sum = {0};
    for (uint32_t writer = 0; writer < faro_max(workload->writers, 1); writer++) {
        for (uint32_t index = 0; index < workload->messages; index++) {
            plan_t plan;
            if (workload_plan(workload, source, writer, index, &plan) &&
                (int)(plan.partition % (uint32_t)size) == target) {
                sum.messages++;
                sum.bytes += plan.metadata_size + plan.payload_size;
            }
        }
    }
    return sum;
}

/* All of `times` such workloads went by `path` (which may be FARO_ALL), or else stayed here. */
static void expect_traffic(faro_context_t *ctx, const faro_statistics_t *statistics,
                           const workload_t *workload, int path, uint64_t times)
{
    const int rank = faro_rank(ctx);
    const int size = faro_size(ctx);
    for (faro_direction_t way = FARO_SENT; way <= FARO_RECEIVED; way++) {
        uint64_t bytes = 0;
        for (int peer = 0; peer < size; peer++) {
            test_note("direction %d, peer %d", way, peer);
            const faro_traffic_t plan = way == FARO_SENT ? planned(workload, rank, peer, size)
                                                         : planned(workload, peer, rank, size);
            const int paths[] = {peer == rank ? FARO_PATH_LOCAL : path, FARO_ALL};
            for (size_t i = 0; i < FARO_ARRAY_SIZE(paths); i++) {
                const faro_traffic_t counted = traffic(statistics, way, peer, paths[i]);
                ck_assert_uint_eq(counted.messages, times * plan.messages);
                ck_assert_uint_eq(counted.bytes, times * plan.bytes);
            }
            bytes += times * plan.bytes;
        }
        ck_assert_uint_eq(traffic(statistics, way, FARO_ALL, FARO_ALL).bytes, bytes);
    }
}

/* What each rank says that it sent to this one by each path is what this one received by it. */
static void expect_both_ends_agree(faro_context_t *ctx, const faro_statistics_t *statistics)
{
    const int size = faro_size(ctx);
    faro_traffic_t *sent = calloc((size_t)size, sizeof *sent);
    ASSERT(sent != NULL);
    for (int path = 0; faro_path_name((faro_path_t)path) != NULL; path++) {
        for (int peer = 0; peer < size; peer++) {
            sent[peer] = traffic(statistics, FARO_SENT, peer, path);
        }
        faro_gathered_t *all;
        ASSERT_OK(
            faro_comm_allgather(faro_comm_engine(ctx), sent, (size_t)size * sizeof *sent, &all));
        for (int peer = 0; peer < size; peer++) {
            const faro_traffic_t received = traffic(statistics, FARO_RECEIVED, peer, path);
            const char *claim = (const char *)all->data + all->offsets[peer] +
                                (size_t)faro_rank(ctx) * sizeof received;
            ck_assert_mem_eq(claim, &received, sizeof received);
        }
        faro_gathered_free(all);
    }
    free(sent);
}

/* Runs and reads the workload, and checks its traffic. */
static faro_statistics_t *count_shuffle(faro_context_t *ctx, const workload_t *workload, int path)
{
    faro_shuffler_t *shuffler = workload_shuffled(ctx, workload);
    ASSERT_OK(workload_verify(ctx, workload, shuffler));
    faro_statistics_t *statistics = of_shuffler(shuffler);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    expect_traffic(ctx, statistics, workload, path, 1);
    expect_both_ends_agree(ctx, statistics);
    return statistics;
}

RANK_TEST_WITH(eager_traffic_adds_up_to_the_workload_for_each_peer, COUNTED, {"mpe", "tag"},
               {"mpe_tag_eager_size", "1M"})
{
    faro_statistics_free(count_shuffle(ctx, &mixed, FARO_PATH_EAGER));
}

RANK_TEST_WITH(rendezvous_traffic_adds_up_to_the_workload_for_each_peer, COUNTED, {"mpe", "tag"},
               {"mpe_tag_eager_size", "1"})
{
    faro_statistics_free(count_shuffle(ctx, &mixed, FARO_PATH_RENDEZVOUS));
}

RANK_TEST_WITH(traffic_in_place_adds_up_to_the_workload_for_each_peer, COUNTED, {"mpe", "shm,tag"},
               {"mpe_shm_threshold", "0"}, {"mpe_shm_slab_size", "2M"}, {"memory_limit", "512M"})
{
    /* Blocks are copied until every peer has answered the offer of shared memory. */
    uint64_t copied = 1;
    for (int round = 0; round < 100 && copied > 0; round++) {
        faro_statistics_t *statistics = count_shuffle(ctx, &mixed, FARO_ALL);
        copied = traffic(statistics, FARO_SENT, FARO_ALL, FARO_PATH_EAGER).chunks +
                 traffic(statistics, FARO_SENT, FARO_ALL, FARO_PATH_RENDEZVOUS).chunks;
        faro_statistics_free(statistics);
        ASSERT_OK(faro_comm_allreduce(faro_comm_engine(ctx), &copied, &copied, 1, FARO_UINT64,
                                      FARO_REDUCE_SUM));
    }
    faro_statistics_free(count_shuffle(ctx, &mixed, FARO_PATH_IN_PLACE));
}

/* Empty messages, and some that go to other ranks in fragments. */
static bool empty_to_huge(const workload_t *workload, plan_t *plan)
{
    (void)workload;
    if (plan->index % 100 == 0) {
        plan->payload_size = 300 * FARO_KIB;
    } else if (plan->index % 7 == 0) {
        plan->metadata_size = plan->payload_size = 0;
    }
    return true;
}

RANK_TEST_WITH(traffic_adds_up_when_it_spills_and_travels_in_fragments, COUNTED,
               {"memory_limit", "1M"})
{
    const workload_t workload = {.partitions = 300,
                                 .messages = 1000,
                                 .max_metadata = 9,
                                 .max_payload = 6000,
                                 .shape = empty_to_huge};
    faro_statistics_t *statistics = count_shuffle(ctx, &workload, FARO_ALL);
    const uint64_t spilled = counter(statistics, FARO_COUNTER_SPILLED_BYTES);
    const uint64_t received = traffic(statistics, FARO_RECEIVED, FARO_ALL, FARO_ALL).bytes;
    ck_assert_uint_ge(spilled + FARO_MIB, received);
    ck_assert_uint_ge(counter(statistics, FARO_COUNTER_READ_BACK_BYTES) + FARO_MIB, received);
    faro_statistics_free(statistics);
}

RANK_TEST_WITH(spilled_and_read_back_bytes_are_the_messages_with_their_size_words_and_index,
               COUNTED)
{
    const workload_t workload = {.partitions = (uint32_t)faro_size(ctx),
                                 .messages = 2000,
                                 .max_metadata = 16,
                                 .max_payload = 200,
                                 .shape = workload_full_size};
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &workload);
    ASSERT_OK(faro_shuffler_spill(shuffler, SIZE_MAX, NULL));
    faro_statistics_t *before = of_shuffler(shuffler);
    const uint64_t bytes =
        traffic(before, FARO_RECEIVED, FARO_ALL, FARO_ALL).messages * (8 + 16 + 200);
    const uint64_t spilled = counter(before, FARO_COUNTER_SPILLED_BYTES);
    ck_assert_uint_gt(spilled, bytes);
    ck_assert_uint_lt(spilled, bytes + bytes / 100);
    ck_assert_uint_eq(counter(before, FARO_COUNTER_READ_BACK_BYTES), 0);
    ck_assert_uint_gt(timing(before, FARO_TIMER_SPILL).count, 0);

    /* A reader counts for the context even when its shuffler has gone. */
    const uint32_t partition = (uint32_t)faro_rank(ctx);
    faro_reader_t *reader;
    ASSERT_OK(faro_shuffler_extract(shuffler, partition, &reader));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ASSERT_OK(workload_read(ctx, &workload, partition, reader));
    faro_reader_close(reader);
    faro_statistics_t *after = of_context(ctx);
    ck_assert_uint_eq(counter(after, FARO_COUNTER_READ_BACK_BYTES), spilled);
    ck_assert_uint_gt(timing(after, FARO_TIMER_READ_BACK).count, 0);
    faro_statistics_free(before);
    faro_statistics_free(after);
}

RANK_TEST_WITH(the_context_has_the_sum_of_its_shufflers, COUNTED)
{
    faro_statistics_t *first = count_shuffle(ctx, &mixed, FARO_ALL);
    faro_statistics_t *second = count_shuffle(ctx, &mixed, FARO_ALL);
    faro_statistics_t *both = of_context(ctx);
    expect_traffic(ctx, both, &mixed, FARO_ALL, 2);
    for (faro_timer_t timer = 0; faro_timer_name(timer) != NULL; timer++) {
        ck_assert_uint_eq(timing(both, timer).nanoseconds,
                          timing(first, timer).nanoseconds + timing(second, timer).nanoseconds);
    }
    ck_assert_uint_eq(timing(both, FARO_TIMER_SHUFFLE).count, 2);
    faro_statistics_free(first);
    faro_statistics_free(second);
    faro_statistics_free(both);
}

RANK_TEST_AS(the_phases_are_timed_and_lie_within_the_shuffle, .min_ranks = 2, SETTINGS(COUNTED))
{
    faro_statistics_t *statistics = count_shuffle(ctx, &mixed, FARO_ALL);
    uint64_t inner = 0;
    for (faro_timer_t timer = FARO_TIMER_RECEIVE_METADATA;
         timer <= FARO_TIMER_COMPLETE_DATA_TRANSFERS; timer++) {
        ck_assert_uint_gt(timing(statistics, timer).count, 0);
        inner += timing(statistics, timer).nanoseconds;
    }
    const uint64_t progress = timing(statistics, FARO_TIMER_PROGRESS).nanoseconds;
    const uint64_t sending = timing(statistics, FARO_TIMER_SEND_MESSAGES).nanoseconds;
    ck_assert_uint_gt(sending, 0);
    ck_assert_uint_le(inner, progress);
    ck_assert_uint_le(progress + sending, timing(statistics, FARO_TIMER_SHUFFLE).nanoseconds);
    ck_assert_uint_eq(timing(statistics, FARO_TIMER_COMPLETE_DATA_TRANSFERS).count,
                      traffic(statistics, FARO_RECEIVED, FARO_ALL, FARO_ALL).chunks -
                          traffic(statistics, FARO_RECEIVED, FARO_ALL, FARO_PATH_LOCAL).chunks);
    faro_statistics_free(statistics);
}

RANK_TEST_AS(a_peer_that_grants_no_credit_stalls_the_sender, .ranks = "2",
             SETTINGS(COUNTED, {"progress_thread", "0"}))
{
    enum { DELAY_MS = 30 };
    const workload_t workload = {
        .partitions = 2, .messages = 10, .max_payload = 100, .shape = workload_all_to_first};
    const bool sends = faro_rank(ctx) == 1;
    if (!sends) {
        ASSERT_OK(faro_barrier(ctx));
        test_sleep_ms(DELAY_MS);
    }
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    ASSERT_OK(workload_insert(ctx, &workload, shuffler));
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    if (sends) {
        faro_progress(ctx);
        ASSERT_OK(faro_barrier(ctx));
    }
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));

    faro_statistics_t *statistics = of_shuffler(shuffler);
    const faro_timing_t stall = timing(statistics, FARO_TIMER_CREDIT_STALL);
    ck_assert_uint_eq(stall.count, sends);
    ck_assert_uint_ge(stall.nanoseconds, sends ? DELAY_MS * FARO_NS_PER_MS : 0);
    faro_statistics_free(statistics);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

static void hold_briefly(faro_context_t *ctx, size_t host, size_t pinned, size_t device)
{
    const size_t sizes[] = {host, pinned, device};
    for (faro_memory_kind_t kind = FARO_MEMORY_HOST; kind <= FARO_MEMORY_DEVICE; kind++) {
        ASSERT_OK(faro_memory_reserve(faro_buffer_manager(ctx), kind, sizes[kind]));
    }
    for (faro_memory_kind_t kind = FARO_MEMORY_HOST; kind <= FARO_MEMORY_DEVICE; kind++) {
        ASSERT_OK(faro_memory_release(faro_buffer_manager(ctx), kind, sizes[kind]));
    }
}

RANK_TEST_AS(each_kind_of_memory_has_a_peak_of_its_own, .ranks = "1", SETTINGS(COUNTED))
{
    hold_briefly(ctx, 5000, 100, 70);
    hold_briefly(ctx, 1000, 3000, 10);
    faro_statistics_t *statistics = of_context(ctx);
    ck_assert_uint_eq(counter(statistics, FARO_COUNTER_PEAK_HOST_BYTES), 5000);
    ck_assert_uint_eq(counter(statistics, FARO_COUNTER_PEAK_PINNED_BYTES), 3000);
    ck_assert_uint_eq(counter(statistics, FARO_COUNTER_PEAK_DEVICE_BYTES), 70);
    faro_statistics_free(statistics);
}

RANK_TEST_AS(reading_statistics_that_are_off_names_the_parameter, .ranks = "1")
{
    faro_statistics_t *statistics;
    ASSERT_FAILS(FARO_ERR_STATE, faro_context_statistics(ctx, &statistics), "statistics_collect");
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &mixed);
    ASSERT_FAILS(FARO_ERR_STATE, faro_shuffler_statistics(shuffler, &statistics),
                 "statistics_collect");
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_AS(a_figure_that_does_not_exist_is_refused, .ranks = "1", SETTINGS(COUNTED))
{
    faro_statistics_t *all = of_context(ctx);
    faro_traffic_t flow;
    faro_timing_t time;
    uint64_t value;
    ASSERT_FAILS(FARO_ERR_INVALID, faro_statistics_traffic(all, FARO_SENT, 1, 0, &flow), "rank 1");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_statistics_traffic(all, FARO_SENT, 0, 4, &flow), "path 4");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_statistics_traffic(all, 2, 0, 0, &flow), "direction 2");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_statistics_counter(all, 99, &value), "counter 99");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_statistics_timer(all, 99, &time), "timer 99");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_statistics_timer(NULL, FARO_TIMER_WAIT, &time), "NULL");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_context_statistics(ctx, NULL), "NULL");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_context_statistics(NULL, &all), "NULL");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_statistics(NULL, &all), "NULL");
    faro_statistics_free(all);
}

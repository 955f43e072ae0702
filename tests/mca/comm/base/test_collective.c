/* Collectives, and the order of peers. */
#include "tests/mca/comm/base/support.h"

#include <faro/comm_plugin.h>

RANK_TEST(a_barrier_waits_for_the_last_rank)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    const int last = faro_size(ctx) - 1;
    if (faro_rank(ctx) == last) {
        test_sleep_ms(20);
    }
    int64_t last_entry = faro_now_ns(); /* all ranks share one host's clock */
    ASSERT_OK(faro_comm_barrier(engine));
    const int64_t left_at = faro_now_ns();
    ASSERT_OK(
        faro_comm_allreduce(engine, &last_entry, &last_entry, 1, FARO_INT64, FARO_REDUCE_MAX));
    ck_assert_int_ge(left_at, last_entry);
}

static int64_t contribution(int rank, size_t index)
{
    return (rank * 7 + (int)index * 5) % 11 - 4;
}

static int64_t serial_reduction(faro_reduce_op_t op, int num_ranks, size_t index)
{
    int64_t result = contribution(0, index);
    for (int rank = 1; rank < num_ranks; rank++) {
        const int64_t value = contribution(rank, index);
        const int64_t results[] = {[FARO_REDUCE_SUM] = result + value,
                                   [FARO_REDUCE_MIN] = value < result ? value : result,
                                   [FARO_REDUCE_MAX] = value > result ? value : result,
                                   [FARO_REDUCE_BAND] = result & value,
                                   [FARO_REDUCE_BOR] = result | value,
                                   [FARO_REDUCE_BXOR] = result ^ value};
        result = results[op];
    }
    return result;
}

/* Unsigned elements are shifted up, so that they keep the order of the contributions. */
#define CHECK_REDUCTION(type, scalar, op, shift)                                                   \
    do {                                                                                           \
        type values[5];                                                                            \
        for (size_t i = 0; i < FARO_ARRAY_SIZE(values); i++) {                                     \
            values[i] = (type)(contribution(faro_rank(ctx), i) + (shift));                         \
        }                                                                                          \
        ASSERT_OK(faro_comm_allreduce(engine, values, values, 5, scalar, op));                     \
        for (size_t i = 0; i < FARO_ARRAY_SIZE(values); i++) {                                     \
            ASSERT(values[i] == (type)(serial_reduction(op, faro_size(ctx), i) + (shift)));        \
        }                                                                                          \
    } while (0)

RANK_TEST(every_reduction_of_every_scalar_matches_a_serial_one)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    const faro_reduce_op_t ops[] = {FARO_REDUCE_SUM,  FARO_REDUCE_MIN, FARO_REDUCE_MAX,
                                    FARO_REDUCE_BAND, FARO_REDUCE_BOR, FARO_REDUCE_BXOR};
    for (size_t n = 0; n < FARO_ARRAY_SIZE(ops); n++) {
        const faro_reduce_op_t op = ops[n];
        const int shift = op == FARO_REDUCE_MIN || op == FARO_REDUCE_MAX ? 125 : 0;
        CHECK_REDUCTION(int8_t, FARO_INT8, op, 0);
        CHECK_REDUCTION(int16_t, FARO_INT16, op, 0);
        CHECK_REDUCTION(int32_t, FARO_INT32, op, 0);
        CHECK_REDUCTION(int64_t, FARO_INT64, op, 0);
        CHECK_REDUCTION(uint8_t, FARO_UINT8, op, shift);
        CHECK_REDUCTION(uint16_t, FARO_UINT16, op, shift);
        CHECK_REDUCTION(uint32_t, FARO_UINT32, op, shift);
        CHECK_REDUCTION(uint64_t, FARO_UINT64, op, shift);
        if (op < FARO_REDUCE_BAND) {
            CHECK_REDUCTION(float, FARO_FLOAT, op, 0);
            CHECK_REDUCTION(double, FARO_DOUBLE, op, 0);
        }
    }
}

RANK_TEST(minloc_and_maxloc_give_a_tie_to_the_lowest_location)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    const int rank = faro_rank(ctx);
    const int last = faro_size(ctx) - 1;
    faro_int64_loc_t least = {.value = rank % 2, .location = 100 - rank};
    faro_double_loc_t most = {.value = rank >= last - 1 ? 2.5 : -1.0, .location = rank};
    ASSERT_OK(faro_comm_allreduce(engine, &least, &least, 1, FARO_INT64, FARO_REDUCE_MINLOC));
    ASSERT_OK(faro_comm_allreduce(engine, &most, &most, 1, FARO_DOUBLE, FARO_REDUCE_MAXLOC));
    ASSERT(least.value == 0 && least.location == 100 - last / 2 * 2);
    ASSERT(most.value == 2.5 && most.location == (last > 0 ? last - 1 : 0));

    ASSERT_STATUS(FARO_ERR_INVALID,
                  faro_comm_allreduce(engine, &most, &most, 1, FARO_INT32, FARO_REDUCE_MINLOC));
    ASSERT_STATUS(FARO_ERR_INVALID,
                  faro_comm_allreduce(engine, &most, &most, 1, FARO_DOUBLE, FARO_REDUCE_BOR));
}

RANK_TEST_AS(a_floating_sum_has_the_same_bits_on_every_rank, .min_ranks = 3)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    double sums[64];
    test_random_t random = test_random((uint64_t)faro_rank(ctx));
    for (size_t i = 0; i < FARO_ARRAY_SIZE(sums); i++) {
        sums[i] = 1.0 / (double)(1 + test_random_below(&random, 1000));
    }
    faro_gathered_t *all = NULL;
    ASSERT_OK(faro_comm_allreduce(engine, sums, sums, 64, FARO_DOUBLE, FARO_REDUCE_SUM));
    ASSERT_OK(faro_comm_allgather(engine, sums, sizeof sums, &all));
    ck_assert_mem_eq(all->data, sums, sizeof sums);
    faro_gathered_free(all);
}

void check_allgather(comm_engine_t *engine, size_t unit)
{
    const size_t rank = (size_t)engine->rank(engine);
    unsigned char *mine = pattern(rank, rank % 3 * unit);
    faro_gathered_t *all = NULL;
    ASSERT_OK(faro_comm_allgather(engine, mine, rank % 3 * unit, &all));
    ck_assert_uint_eq(all->offsets[0], 0);
    for (size_t peer = 0; peer < (size_t)engine->size(engine); peer++) {
        ck_assert_uint_eq(all->offsets[peer + 1] - all->offsets[peer], peer % 3 * unit);
        assert_pattern((const char *)all->data + all->offsets[peer], peer, peer % 3 * unit);
    }
    faro_gathered_free(all);
    free(mine);
}

RANK_TEST(an_allgather_takes_any_size_from_each_rank)
{
    check_allgather(faro_comm_engine(ctx), 0);
    check_allgather(faro_comm_engine(ctx), 3);
    check_allgather(faro_comm_engine(ctx), 100001);
}

RANK_TEST_AS(collectives_work_for_any_number_of_ranks, .engines = "self", .ranks = "6 7 13 64 256")
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    CHECK_REDUCTION(int64_t, FARO_INT64, FARO_REDUCE_SUM, 0);
    check_allgather(engine, 5);
}

RANK_TEST(many_collectives_may_be_under_way_at_once)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    int64_t sums[40];
    int completed = 0;
    for (size_t i = 0; i < FARO_ARRAY_SIZE(sums); i++) {
        const int64_t input = contribution(faro_rank(ctx), i);
        ASSERT_OK(engine->allreduce(engine, &input, &sums[i], 1, FARO_INT64, FARO_REDUCE_SUM,
                                    count_success, &completed));
        ASSERT_OK(engine->barrier(engine, count_success, &completed));
    }
    ck_assert_int_eq(completed, 0);
    await(engine, &completed, 80);
    for (size_t i = 0; i < FARO_ARRAY_SIZE(sums); i++) {
        ck_assert_int_eq(sums[i], serial_reduction(FARO_REDUCE_SUM, faro_size(ctx), i));
    }
}

RANK_TEST_AS(mismatched_collectives_fail_on_every_rank_and_later_ones_work, .min_ranks = 2)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    int64_t values[2] = {0};
    for (int odd_one = 0; odd_one < faro_size(ctx); odd_one++) {
        const bool odd = faro_rank(ctx) == odd_one;
        ASSERT_FAILS(
            FARO_ERR_MISMATCH,
            odd ? faro_comm_barrier(engine)
                : faro_comm_allreduce(engine, values, values, 1, FARO_INT64, FARO_REDUCE_SUM),
            "called barrier", "called allreduce");
        ASSERT_FAILS(
            FARO_ERR_MISMATCH,
            faro_comm_allreduce(engine, values, values, odd ? 2 : 1, FARO_INT64, FARO_REDUCE_SUM),
            "count 1", "count 2");
    }
    ASSERT_OK(faro_comm_barrier(engine));
}

RANK_TEST_AS(a_collective_that_a_finalizing_rank_never_joins_fails, .min_ranks = 2)
{
    for (int i = 0; i < 3 && faro_rank(ctx) != 1; i++) {
        ASSERT_FAILS(FARO_ERR_MISMATCH, faro_comm_barrier(faro_comm_engine(ctx)),
                     "rank 1 called finalize");
    }
}

SERIAL_TEST(each_rank_orders_all_its_peers_in_its_own_way)
{
    enum { SIZE = 256 };
    int times_first[SIZE] = {0};
    for (int rank = 0; rank < SIZE; rank++) {
        int peers[SIZE - 1];
        bool seen[SIZE] = {false};
        faro_comm_peer_order(rank, SIZE, peers);
        for (int i = 0; i < SIZE - 1; i++) {
            ASSERT(peers[i] >= 0 && peers[i] < SIZE && peers[i] != rank && !seen[peers[i]]);
            seen[peers[i]] = true;
        }
        ck_assert_int_le(++times_first[peers[0]], 8);
    }
}

SERIAL_TEST(neighbours_are_few_and_mutual_and_link_the_whole_job)
{
    for (int size = 2; size <= 70; size++) {
        for (int rank = 0; rank < size; rank++) {
            int count = 0;
            int lower = 0;
            for (int peer = 0; peer < size; peer++) {
                const bool is_neighbour = faro_comm_is_neighbour(rank, size, peer);
                ASSERT(is_neighbour == faro_comm_is_neighbour(peer, size, rank));
                count += is_neighbour;
                lower += is_neighbour && peer < rank;
            }
            ASSERT(!faro_comm_is_neighbour(rank, size, rank) && 1 << count <= 2 * size);
            ASSERT(rank == 0 || lower > 0); /* so a path leads to rank 0 */
        }
    }
}

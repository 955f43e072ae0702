/* The owner functions, and a rank's partitions without a shuffler. */
#include "tests/shuffler/workload.h"

SERIAL_TEST(round_robin_deals_partitions_in_turn)
{
    ck_assert_int_eq(faro_owner_round_robin(0, 10, 3, NULL), 0);
    ck_assert_int_eq(faro_owner_round_robin(8, 10, 3, NULL), 2);
    ck_assert_int_eq(faro_owner_round_robin(UINT32_MAX - 1, UINT32_MAX, 7, NULL), 2);
}

SERIAL_TEST(contiguous_ranges_are_consecutive_and_equal_to_within_one)
{
    for (int ranks = 1; ranks <= 9; ranks++) {
        for (uint32_t partitions = 1; partitions <= 40; partitions++) {
            uint32_t next = 0;
            for (int rank = 0; rank < ranks; rank++) {
                const uint32_t first = next;
                while (faro_owner_contiguous(next, partitions, ranks, NULL) == rank) {
                    next++;
                }
                ck_assert_uint_le(next - first - partitions / (uint32_t)ranks, 1);
            }
            ck_assert_uint_eq(next, partitions);
        }
    }
}

SERIAL_TEST(the_contiguous_owner_does_not_overflow_near_2_to_the_32_partitions)
{
    const uint32_t fifth = UINT32_MAX / 5;
    for (uint32_t rank = 0; rank < 5; rank++) {
        ck_assert_int_eq(faro_owner_contiguous(rank * fifth, UINT32_MAX, 5, NULL), rank);
        ck_assert_int_eq(faro_owner_contiguous((rank + 1) * fifth - 1, UINT32_MAX, 5, NULL), rank);
    }
    ck_assert_int_eq(faro_owner_contiguous(UINT32_MAX - 1, UINT32_MAX, INT32_MAX, NULL),
                     INT32_MAX - 1);
}

SERIAL_TEST(owner_functions_give_minus_one_out_of_range)
{
    const faro_owner_fn owners[] = {faro_owner_round_robin, faro_owner_contiguous};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(owners); i++) {
        ck_assert_int_eq(owners[i](4, 4, 2, NULL), -1);
        ck_assert_int_eq(owners[i](0, 0, 2, NULL), -1);
        ck_assert_int_eq(owners[i](0, 4, 0, NULL), -1);
        ck_assert_int_eq(owners[i](0, 4, -3, NULL), -1);
    }
}

static int from_table(uint32_t partition, uint32_t num_partitions, int num_ranks, void *table)
{
    (void)num_partitions, (void)num_ranks;
    return ((const int *)table)[partition];
}

SERIAL_TEST(owned_partitions_are_listed_ascending_up_to_the_capacity)
{
    uint32_t list[] = {99, 99, 99};
    ck_assert_uint_eq(faro_owned_partitions(NULL, NULL, 11, 3, 1, 0, NULL), 4);
    ck_assert_uint_eq(faro_owned_partitions(NULL, NULL, 11, 3, 1, 2, list), 4);
    ASSERT(list[0] == 1 && list[1] == 4 && list[2] == 99);

    ck_assert_uint_eq(faro_owned_partitions(faro_owner_contiguous, NULL, 10, 3, 2, 3, list), 3);
    ASSERT(list[0] == 7 && list[1] == 8 && list[2] == 9);

    int table[] = {1, 0, 0, 1};
    ck_assert_uint_eq(faro_owned_partitions(from_table, table, 4, 3, 1, 3, list), 2);
    ASSERT(list[0] == 0 && list[1] == 3);
    ck_assert_uint_eq(faro_owned_partitions(from_table, table, 4, 3, 2, 3, list), 0);
}

RANK_TEST_AS(the_owner_function_gets_its_argument_and_is_called_only_in_create, .ranks = "2")
{
    int table[] = {1, 1, 0};
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.owner = from_table;
    options.owner_arg = table;
    faro_shuffler_t *shuffler;
    ASSERT_OK(faro_shuffler_create(ctx, 1, 3, &options, &shuffler));
    table[0] = table[1] = table[2] = -1;

    const workload_t workload = {
        .partitions = 3, .messages = 50, .max_payload = 50, .owner = faro_owner_contiguous};
    ASSERT_OK(workload_insert(ctx, &workload, shuffler));
    ASSERT_OK(workload_finish(shuffler));
    uint64_t messages;
    ASSERT_OK(faro_shuffler_partition_size(shuffler, faro_rank(ctx) == 0 ? 2 : 0, &messages, NULL));
    ck_assert_uint_gt(messages, 0);
    ck_assert_uint_eq(faro_shuffler_local_partitions(shuffler, NULL), faro_rank(ctx) == 0 ? 1 : 2);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_AS(an_owner_outside_the_job_is_refused, .ranks = "2")
{
    int table[] = {0, faro_rank(ctx) == 0 ? 2 : -1};
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.owner = from_table;
    options.owner_arg = table;
    faro_shuffler_t *shuffler;
    ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_create(ctx, 1, 2, &options, &shuffler),
                 "partition 1");
    const workload_t workload = workload_small(1);
    ASSERT_OK(workload_run(ctx, &workload));
}

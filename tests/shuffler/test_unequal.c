/* Ranks whose memory limits differ. */
#include "tests/shuffler/workload.h"

#include <faro/bootstrap.h>

enum { SMALL_LIMIT = 256 * 1024 };

/* Rank 0 has the small limit, and the others the default. */
static faro_context_t *init_unequal(void)
{
    faro_launcher_t launcher;
    ASSERT(faro_launcher_detect(&launcher));
    const faro_setting_t limit = {"memory_limit", launcher.rank == 0 ? "256K" : "0"};
    const faro_options_t options = test_options(SETTING_LIST(limit));
    faro_context_t *ctx;
    ASSERT_OK(faro_init(&options, &ctx));
    return ctx;
}

JOB_TEST_AS(a_rank_with_a_small_limit_takes_the_data_of_ranks_with_large_ones, .engines = "mpi ucx",
            .ranks = "3")
{
    faro_context_t *ctx = init_unequal();
    const size_t sizes[] = {500, 20 * FARO_KIB, SMALL_LIMIT / 2};
    for (uint32_t i = 0; i < FARO_ARRAY_SIZE(sizes); i++) {
        test_note("messages of %zu bytes", sizes[i]);
        const workload_t workload = {.id = i,
                                     .partitions = 6,
                                     .messages = (uint32_t)(12 * FARO_MIB / sizes[i]),
                                     .max_payload = sizes[i],
                                     .shape = workload_full_size};
        ASSERT_OK(workload_run(ctx, &workload));
    }
    const faro_buffer_manager_t *buffers = faro_buffer_manager(ctx);
    if (faro_rank(ctx) == 0) {
        /* It has received 12 MiB in each shuffle, and what is on its way may pass the limit. */
        ck_assert_uint_eq(faro_memory_limit(buffers, FARO_MEMORY_HOST), SMALL_LIMIT);
        ck_assert_uint_le(faro_memory_peak(buffers, FARO_MEMORY_HOST), 4 * (size_t)SMALL_LIMIT);
    } else {
        ck_assert_uint_gt(faro_memory_limit(buffers, FARO_MEMORY_HOST), 64 * FARO_MIB);
    }
    ASSERT_OK(faro_finalize(ctx));
}

static bool from_the_large_ranks(const workload_t *workload, plan_t *plan)
{
    return plan->source != 0 && workload_all_to_first(workload, plan);
}

JOB_TEST_AS(a_message_beyond_its_receivers_limit_fails_its_reader, .engines = "mpi ucx",
            .ranks = "2")
{
    faro_context_t *ctx = init_unequal();
    const workload_t workload = {
        .partitions = 2, .messages = 4, .max_payload = 2 * FARO_MIB, .shape = from_the_large_ranks};
    if (faro_rank(ctx) == 0) {
        ASSERT_FAILS(FARO_ERR_LIMIT, workload_run(ctx, &workload), "memory_limit, which is 262144");
    } else {
        ASSERT_OK(workload_run(ctx, &workload));
    }
    ASSERT_OK(faro_finalize(ctx));
}

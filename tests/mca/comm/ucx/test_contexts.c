/* Several contexts on comm/ucx in one process, and ranks that disagree on how to make one. */
#include "tests/support/harness.h"
#include "workload.h"

static void shuffle_on(int index, void *contexts)
{
    ASSERT_OK(workload_run(((faro_context_t **)contexts)[index]));
}

static void finalize_one(int index, void *contexts)
{
    ASSERT_OK(faro_finalize(((faro_context_t **)contexts)[index]));
}

JOB_TEST_AS(two_contexts_shuffle_and_finalize_side_by_side, .engines = "ucx", .ranks = "3",
            .alone = true)
{
    faro_context_t *contexts[2];
    ASSERT_OK(faro_init(NULL, &contexts[0]));
    ASSERT_OK(faro_init(NULL, &contexts[1]));
    test_run_threads(2, shuffle_on, contexts);
    test_run_threads(2, finalize_one, contexts);
}

JOB_TEST_AS(a_context_works_after_the_last_one_has_ended, .engines = "ucx", .ranks = "3",
            .alone = true)
{
    for (int round = 0; round < 3; round++) {
        faro_context_t *ctx;
        ASSERT_OK(faro_init(NULL, &ctx));
        ASSERT_OK(workload_run(ctx));
        ASSERT_OK(faro_finalize(ctx));
    }
}

JOB_TEST_AS(a_later_context_does_not_start_mpi_over_pmix, .engines = "ucx", .ranks = "2",
            .alone = true)
{
    faro_context_t *ctx;
    ASSERT_OK(faro_init(NULL, &ctx));
    ASSERT_OK(faro_finalize(ctx));

    const faro_options_t options = test_options(SETTING_LIST({"comm", "^self"}));
    ASSERT_OK(faro_init(&options, &ctx));
    ASSERT_CONTAINS(faro_components(ctx), "comm/ucx");
    ASSERT_OK(faro_finalize(ctx));
}

RANK_TEST_AS(ranks_that_disagree_on_surviving_are_told_so, .engines = "ucx", .ranks = "2")
{
    const faro_options_t options =
        test_options(SETTING_LIST({"comm_ucx_survive", faro_rank(ctx) == 0 ? "1" : "0"}));
    faro_context_t *other;
    ASSERT_FAILS(FARO_ERR_MISMATCH, faro_init(&options, &other), "comm_ucx_survive",
                 faro_rank(ctx) == 0 ? "rank 1" : "rank 0", "peer 1 of 1");
}

RANK_TEST_AS(ranks_may_take_different_active_message_ids, .engines = "ucx", .ranks = "2")
{
    const faro_options_t options =
        test_options(SETTING_LIST({"comm_ucx_am_id", faro_rank(ctx) == 0 ? "0" : "900"}));
    faro_context_t *other;
    ASSERT_OK(faro_init(&options, &other));
    ASSERT_OK(workload_run(other));
    ASSERT_OK(faro_finalize(other));
}

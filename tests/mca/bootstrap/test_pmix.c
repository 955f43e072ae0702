/* What bootstrap/pmix asks of PMIx. This program exports two of its calls, so that the plugin and
 * the MPI library bind to these. */
#include "tests/support/harness.h"

#include <dlfcn.h>
#include <mpi.h>
#include <pmix.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int num_fences;
static atomic_int num_collecting;
static atomic_int num_listing;
static atomic_bool hangs_up_late;
static atomic_bool loses_fences;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): each PMIx has its own. */

FARO_API pmix_status_t PMIx_Fence_nb(const pmix_proc_t ranks[], size_t num_ranks,
                                     const pmix_info_t info[], size_t num_info,
                                     pmix_op_cbfunc_t done, void *arg)
{
    __typeof__(PMIx_Fence_nb) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "PMIx_Fence_nb");
    num_fences++;
    num_listing += num_ranks > 1;
    for (size_t i = 0; i < num_info; i++) {
        num_collecting += strcmp(info[i].key, PMIX_COLLECT_DATA) == 0;
    }
    return loses_fences && num_ranks > 1 ? PMIX_SUCCESS
                                         : real(ranks, num_ranks, info, num_info, done, arg);
}

FARO_API pmix_status_t PMIx_Finalize(const pmix_info_t info[], size_t num_info)
{
    __typeof__(PMIx_Finalize) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "PMIx_Finalize");
    if (atomic_exchange(&hangs_up_late, false)) {
        test_sleep_ms(300);
    }
    return real(info, num_info);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void come_and_go(void)
{
    faro_context_t *ctx;
    ASSERT_OK(faro_init(NULL, &ctx));
    ASSERT_OK(faro_barrier(ctx));
    ASSERT_OK(faro_finalize(ctx));
}

JOB_TEST_AS(fences_are_on_the_wildcard_and_only_the_first_collects, .engines = "ucx", .ranks = "3",
            .alone = true)
{
    ASSERT(!PMIx_Initialized());
    come_and_go();
    ck_assert_int_gt(num_fences, 1);
    ck_assert_int_eq(num_collecting, 1);
    ck_assert_int_eq(num_listing, 0);
}

JOB_TEST_AS(contexts_that_follow_each_other_share_one_connection, .engines = "ucx", .ranks = "3",
            .alone = true)
{
    come_and_go();
    ASSERT(PMIx_Initialized());
    come_and_go();
    ck_assert_int_eq(num_listing, 0);
}

/* The launcher fails a job whose ranks do not end PMIx. */
static faro_context_t *late_context;

static void finalize_late(void)
{
    if (faro_finalize(late_context) != FARO_OK) {
        _exit(1);
    }
}

JOB_TEST_AS(a_context_may_end_in_the_programs_exit_handler, .engines = "ucx", .ranks = "3",
            .alone = true)
{
    ASSERT(atexit(finalize_late) == 0);
    ASSERT_OK(faro_init(NULL, &late_context));
}

JOB_TEST_AS(a_forked_child_that_exits_leaves_pmix_to_its_parent, .engines = "ucx", .ranks = "3",
            .alone = true)
{
    come_and_go();
    ASSERT(fflush(NULL) == 0);
    const pid_t child = fork();
    if (child == 0) {
        exit(0);
    }
    ASSERT(child > 0 && waitpid(child, NULL, 0) == child);
    come_and_go();
}

static void come_and_go_after_mpi(int late_rank)
{
    int rank;
    int size;
    ASSERT(MPI_Init(NULL, NULL) == MPI_SUCCESS);
    ASSERT(MPI_Comm_rank(MPI_COMM_WORLD, &rank) == MPI_SUCCESS);
    ASSERT(MPI_Comm_size(MPI_COMM_WORLD, &size) == MPI_SUCCESS);
    const bool shares_pmix = size > 1 && PMIx_Initialized();
    hangs_up_late = rank == late_rank;
    ASSERT(MPI_Finalize() == MPI_SUCCESS);
    if (!shares_pmix) {
        SKIP("this MPI does not use this PMIx under this launcher");
    }
    ASSERT(!hangs_up_late);
    come_and_go();
}

JOB_TEST_AS(a_context_starts_while_a_peer_is_still_in_mpi_finalize, .engines = "ucx", .ranks = "3",
            .alone = true)
{
    come_and_go_after_mpi(1);
}

JOB_TEST_AS(a_context_works_if_the_server_completes_no_fence_after_mpi_finalize, .engines = "ucx",
            .ranks = "3", .alone = true)
{
    loses_fences = true;
    come_and_go_after_mpi(-1);
}

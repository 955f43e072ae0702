/* comm/ucx in a program that has its own MPI, and so shares PMIx with it. */
#include "tests/support/harness.h"
#include "workload.h"

#include <mpi.h>
#include <stdlib.h>

/* NULL, with MPI finalized, if this launcher does not serve both libraries. */
static faro_context_t *init_both(void)
{
    int rank;
    int size;
    ASSERT(MPI_Init(NULL, NULL) == MPI_SUCCESS);
    ASSERT(MPI_Comm_rank(MPI_COMM_WORLD, &rank) == MPI_SUCCESS);
    ASSERT(MPI_Comm_size(MPI_COMM_WORLD, &size) == MPI_SUCCESS);
    if (size == 1 || getenv("PMIX_RANK") == NULL) {
        ASSERT(MPI_Finalize() == MPI_SUCCESS);
        return NULL;
    }
    faro_context_t *ctx;
    ASSERT_OK(faro_init(NULL, &ctx));
    ASSERT_CONTAINS(faro_components(ctx), "comm/ucx");
    ASSERT(faro_rank(ctx) == rank && faro_size(ctx) == size);
    return ctx;
}

JOB_TEST_AS(the_programs_mpi_outlives_a_context_on_ucx, .engines = "ucx", .ranks = "3",
            .alone = true)
{
    faro_context_t *ctx = init_both();
    if (ctx == NULL) {
        SKIP("this MPI does not fit this launcher");
    }
    ASSERT_OK(workload_run(ctx));
    ASSERT_OK(faro_finalize(ctx));
    int count = 1;
    ASSERT(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS);
    ck_assert_int_eq(count, 3);
    ASSERT(MPI_Finalize() == MPI_SUCCESS);
}

JOB_TEST_AS(a_context_on_ucx_outlives_the_programs_mpi, .engines = "ucx", .ranks = "3",
            .alone = true)
{
    faro_context_t *ctx = init_both();
    if (ctx == NULL) {
        SKIP("this MPI does not fit this launcher");
    }
    ASSERT(MPI_Finalize() == MPI_SUCCESS);
    ASSERT_OK(workload_run(ctx));
    ASSERT_OK(faro_finalize(ctx));
}

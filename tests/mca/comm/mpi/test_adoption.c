/* Faro on the program's communicators, beside the program's own traffic. */
#include "tests/mca/comm/mpi/workload.h"

#include <faro/adopt_mpi.h>

static int world_rank(void)
{
    int rank = -1;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

/* The even ranks or the odd ones, in reverse. */
static MPI_Comm split_world(void)
{
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank() % 2, -world_rank(), &half);
    return half;
}

static faro_context_t *adopt(MPI_Comm comm)
{
    faro_context_t *ctx = NULL;
    ASSERT_OK(faro_init_mpi(comm, NULL, &ctx));
    return ctx;
}

JOB_TEST_AS(a_sub_communicator_is_the_job_and_may_be_freed_at_once, .engines = "mpi",
            .ranks = "3 5")
{
    MPI_Comm half = split_world();
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(half, &rank);
    MPI_Comm_size(half, &size);
    faro_context_t *ctx = adopt(half);
    MPI_Comm_free(&half);

    ck_assert_int_eq(faro_rank(ctx), rank);
    ck_assert_int_eq(faro_size(ctx), size);
    workload_run(ctx);
    ASSERT_OK(faro_finalize(ctx));
}

JOB_TEST_AS(ranks_outside_the_communicator_need_not_take_part, .engines = "mpi", .ranks = "3")
{
    MPI_Comm half = split_world();
    if (world_rank() % 2 == 0) {
        faro_context_t *ctx = adopt(half);
        workload_run(ctx);
        ASSERT_OK(faro_finalize(ctx));
    }
    MPI_Comm_free(&half);
}

JOB_TEST_AS(wildcard_receives_of_the_program_are_left_alone, .engines = "mpi", .ranks = "3")
{
    int received = -1;
    MPI_Request request;
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);

    faro_context_t *ctx = adopt(MPI_COMM_WORLD);
    workload_run(ctx);
    int has_matched = 1;
    MPI_Test(&request, &has_matched, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);

    /* Nor does Faro take the program's message, which has the tag of an envelope. */
    const int rank = world_rank();
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % 3, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    ASSERT(!has_matched);
    ck_assert_int_eq(received, (rank + 2) % 3);
    ASSERT_OK(faro_finalize(ctx));
}

JOB_TEST_AS(two_contexts_shuffle_at_once_on_overlapping_ranks, .engines = "mpi", .ranks = "3 5")
{
    MPI_Comm half = split_world();
    faro_context_t *whole = adopt(MPI_COMM_WORLD);
    faro_context_t *part = adopt(half);
    faro_shuffler_t *first = workload_start(whole);
    faro_shuffler_t *second = workload_start(part);
    workload_finish(part, second);
    ASSERT_OK(faro_finalize(part));
    workload_finish(whole, first);
    ASSERT_OK(faro_finalize(whole));
    MPI_Comm_free(&half);
}

JOB_TEST_AS(ranks_that_set_different_eager_sizes_use_the_least, .engines = "mpi", .ranks = "3")
{
    const char *size = world_rank() == 1 ? "1K" : "64K";
    const faro_options_t options = test_options(SETTING_LIST({"comm_mpi_eager_size", size}));
    faro_context_t *ctx = NULL;
    ASSERT_OK(faro_init_mpi(MPI_COMM_WORLD, &options, &ctx));
    const comm_engine_t *engine = faro_comm_engine(ctx);
    ck_assert_uint_eq(engine->attributes(engine)->eager_size, 1024);
    workload_run(ctx);
    ASSERT_OK(faro_finalize(ctx));
}

JOB_TEST_AS(a_null_communicator_or_an_intercommunicator_is_refused, .engines = "mpi", .ranks = "3")
{
    faro_context_t *ctx = NULL;
    ASSERT_FAILS(FARO_ERR_PLUGIN, faro_init_mpi(MPI_COMM_NULL, NULL, &ctx), "MPI_COMM_NULL");

    MPI_Comm half = split_world();
    MPI_Comm both;
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, world_rank() % 2 == 0 ? 1 : 2, 0, &both);
    ASSERT_FAILS(FARO_ERR_PLUGIN, faro_init_mpi(both, NULL, &ctx), "intercommunicator");
    MPI_Comm_free(&both);
    MPI_Comm_free(&half);
}

JOB_TEST_AS(a_communicator_of_another_mpi_is_refused_unread, .engines = "mpi", .ranks = "1")
{
    const char no_communicator = 0;
    const faro_adopt_mpi_t foreign = {sizeof foreign, "Some MPI", &no_communicator};
    faro_options_t options = FARO_OPTIONS_INIT;
    options.adopt_kind = FARO_ADOPT_MPI;
    options.adopt = &foreign;
    faro_context_t *ctx = NULL;
    ASSERT_FAILS(FARO_ERR_PLUGIN, faro_init(&options, &ctx), "built for " FARO_MPI_FAMILY,
                 "Some MPI");
}

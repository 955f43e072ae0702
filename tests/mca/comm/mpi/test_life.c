/* Who initialises and finalizes MPI, and Faro at each thread level. Each test is a launch. */
#include "tests/mca/comm/mpi/spy.h"
#include "tests/mca/comm/mpi/workload.h"

#include <stdlib.h>

#define LIFE_TEST(sentence, count)                                                                 \
    JOB_TEST_AS(sentence, .engines = "mpi", .ranks = #count, .alone = true)

static bool is_finalized(void)
{
    int flag = 0;
    MPI_Finalized(&flag);
    return flag;
}

static void start_mpi(int level)
{
    int provided = 0;
    MPI_Init_thread(NULL, NULL, level, &provided);
    ck_assert_int_eq(provided, level);
}

static faro_threads_t threads_of(faro_context_t *ctx)
{
    const comm_engine_t *engine = faro_comm_engine(ctx);
    return engine->attributes(engine)->threads;
}

static void assert_mpi_is_as_the_program_left_it(void)
{
    ASSERT(!is_finalized());
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    ck_assert_int_eq(sum, 2);

    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    ASSERT(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
}

/* The context takes no communicator: the program's having initialised MPI is enough. */
static void shuffle_at(int level, faro_threads_t expected, void (*elsewhere)(int, void *))
{
    start_mpi(level);
    faro_context_t *ctx = NULL;
    ASSERT_OK(faro_init(NULL, &ctx));
    ck_assert_int_eq(threads_of(ctx), expected);
    workload_run(ctx);
    test_run_threads(1, elsewhere, ctx);
    ASSERT_OK(faro_finalize(ctx));
    assert_mpi_is_as_the_program_left_it();
    MPI_Finalize();
}

static void shuffle(int index, void *ctx)
{
    (void)index;
    workload_run(ctx);
}

static void be_told_the_level(int index, void *ctx)
{
    (void)index;
    (void)ctx;
    faro_context_t *other = NULL;
    ASSERT(faro_init(NULL, &other) < 0);
    ASSERT_CONTAINS(faro_error_message(), "not the thread that initialised it",
                    "needs MPI_THREAD_SERIALIZED");
}

LIFE_TEST(at_mpi_thread_single_only_the_main_thread_shuffles, 2)
{
    shuffle_at(MPI_THREAD_SINGLE, FARO_THREADS_FUNNELED, be_told_the_level);
}

LIFE_TEST(at_mpi_thread_funneled_only_the_main_thread_shuffles, 2)
{
    shuffle_at(MPI_THREAD_FUNNELED, FARO_THREADS_FUNNELED, be_told_the_level);
}

LIFE_TEST(at_mpi_thread_serialized_any_thread_shuffles, 2)
{
    shuffle_at(MPI_THREAD_SERIALIZED, FARO_THREADS_SERIALIZED, shuffle);
}

LIFE_TEST(at_mpi_thread_multiple_any_thread_shuffles, 2)
{
    shuffle_at(MPI_THREAD_MULTIPLE, FARO_THREADS_ANY, shuffle);
}

static void wait_in_vain(int index, void *shuffler)
{
    (void)index;
    ASSERT_FAILS(FARO_ERR_STATE, faro_shuffler_wait(shuffler, FARO_FOREVER), "MPI_THREAD_FUNNELED",
                 "MPI_THREAD_MULTIPLE");
}

LIFE_TEST(a_wait_that_no_permitted_thread_serves_names_the_level, 2)
{
    const faro_options_t options =
        test_options(SETTING_LIST({"comm_mpi_thread_level", "funneled"}));
    faro_context_t *ctx = NULL;
    ASSERT_OK(faro_init(&options, &ctx));
    faro_shuffler_t *shuffler = NULL;
    if (faro_rank(ctx) == 0) {
        shuffler = workload_start(ctx);
        test_run_threads(1, wait_in_vain, shuffler);
    }
    ASSERT_OK(faro_barrier(ctx));
    workload_finish(ctx, shuffler != NULL ? shuffler : workload_start(ctx));
    ASSERT_OK(faro_finalize(ctx));
}

static void come_and_go(int index, void *arg)
{
    const MPI_Comm *comms = arg;
    for (int round = 0; round < 3; round++) {
        faro_context_t *ctx = NULL;
        ASSERT_OK(faro_init_mpi(comms[index], NULL, &ctx));
        ASSERT_OK(faro_barrier(ctx));
        ASSERT_OK(faro_finalize(ctx));
    }
}

LIFE_TEST(the_mpi_that_faro_started_ends_with_the_last_context, 2)
{
    faro_context_t *first = NULL;
    faro_context_t *last = NULL;
    ASSERT_STATUS(FARO_ERR_PLUGIN, faro_init_mpi(MPI_COMM_WORLD, NULL, &first));
    ASSERT_CONTAINS(faro_error_message(), "before MPI_Init");

    ASSERT_OK(faro_init(NULL, &first));
    ck_assert_int_eq(threads_of(first), FARO_THREADS_ANY);
    ASSERT_OK(faro_init(NULL, &last));
    ASSERT_OK(faro_finalize(first));

    MPI_Comm comms[2];
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[0]);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    test_run_threads(2, come_and_go, comms);
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);

    workload_run(last);
    ASSERT(!is_finalized());
    ASSERT_OK(faro_finalize(last));
    ASSERT(is_finalized());
    ASSERT_FAILS(FARO_ERR_PLUGIN, faro_init(NULL, &first), "comm/mpi", "MPI is finalized");
}

LIFE_TEST(a_rank_that_fails_before_it_reaches_mpi_leaves_none_hanging, 2)
{
    int rank = 0;
    faro_context_t *ctx = NULL;
    start_mpi(MPI_THREAD_SINGLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const faro_options_t options = test_options(SETTING_LIST(
        {"memory_limit", rank == 1 ? "plenty" : "1G"}, {"bootstrap_base_timeout", "1"}));
    const faro_status_t status = faro_init(&options, &ctx);
    ck_assert_int_eq(status, rank == 1 ? FARO_ERR_INVALID : FARO_ERR_TIMEOUT);
    ASSERT_CONTAINS(faro_error_message(), rank == 1 ? "memory_limit" : "bootstrap_base_timeout");

    /* Nor does it hang itself, when it comes after the other has gone. */
    int has_gone = 0;
    if (rank == 0) {
        MPI_Sendrecv_replace(&has_gone, 1, MPI_INT, 1, 0, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(&has_gone, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        ASSERT_FAILS(FARO_ERR_TIMEOUT, faro_init(NULL, &ctx), "another rank has given up");
        MPI_Send(&has_gone, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    assert_mpi_is_as_the_program_left_it();
    MPI_Finalize();
}

LIFE_TEST(a_rank_that_fails_after_it_has_an_engine_tells_the_others, 2)
{
    int rank = 0;
    faro_context_t *ctx = NULL;
    start_mpi(MPI_THREAD_SINGLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const faro_options_t options = test_options(SETTING_LIST({"mpe", rank == 1 ? "none" : "tag"}));
    ASSERT_FAILS(FARO_ERR_PLUGIN, faro_init(&options, &ctx), "mpe/none", rank == 1 ? "" : "rank 1");
    assert_mpi_is_as_the_program_left_it();
    MPI_Finalize();
}

static int count_yields_of_probes(void)
{
    spy_yields = 0;
    for (int i = 0, is_found; i < 20; i++) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &is_found, MPI_STATUS_IGNORE);
    }
    return spy_yields;
}

/* On a busy host, each would cost a time slice. */
LIFE_TEST(an_mpi_that_yields_when_idle_does_so_in_the_programs_calls_but_not_in_faros, 2)
{
    ASSERT(setenv("OMPI_MCA_mpi_yield_when_idle", "1", 1) == 0);
    start_mpi(MPI_THREAD_SINGLE);
    if (count_yields_of_probes() == 0) {
        MPI_Finalize();
        SKIP("this MPI does not yield");
    }
    faro_context_t *ctx = NULL;
    ASSERT_OK(faro_init(NULL, &ctx));
    spy_yields = 0;
    for (int i = 0; i < 200; i++) {
        (void)faro_progress(ctx);
    }
    ck_assert_int_eq(spy_yields, 0);
    ck_assert_int_gt(count_yields_of_probes(), 0);
    ASSERT_OK(faro_finalize(ctx));
    MPI_Finalize();
}

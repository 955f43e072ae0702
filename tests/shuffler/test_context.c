/* Making, running and ending contexts. */
#include "tests/shuffler/workload.h"

#include <faro/info.h>

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

RANK_TEST(every_rank_has_a_number_of_its_own_and_knows_its_components)
{
    const uint64_t mine = UINT64_C(1) << faro_rank(ctx);
    uint64_t all;
    ASSERT_OK(
        faro_comm_allreduce(faro_comm_engine(ctx), &mine, &all, 1, FARO_UINT64, FARO_REDUCE_SUM));
    ck_assert_uint_eq(all, (UINT64_C(1) << test_env_number("FARO_TEST_RANKS", 1)) - 1);

    comm_engine_t *engine = faro_comm_engine(ctx);
    ASSERT(engine->rank(engine) == faro_rank(ctx) && engine->size(engine) == faro_size(ctx));
    ASSERT_CONTAINS(faro_components(ctx), engine->attributes(engine)->component, "mpe/");
}

static void shuffle_in_two_contexts(int index, void *arg)
{
    faro_context_t **contexts = (faro_context_t **)arg + index;
    const int stride = test_local_ranks();
    workload_t first = workload_small(1);
    workload_t second = first;
    second.salt = 1;

    faro_shuffler_t *shuffler = workload_create(contexts[0], &first);
    ASSERT_OK(workload_run(contexts[stride], &second));
    ASSERT_OK(workload_complete(contexts[0], &first, shuffler));

    /* The one that started the transport goes first. */
    ASSERT_OK(faro_finalize(contexts[0]));
    ASSERT_OK(workload_run(contexts[stride], &second));
    ASSERT_OK(faro_finalize(contexts[stride]));
}

JOB_TEST_AS(two_contexts_use_one_id_side_by_side_and_end_in_any_order, .ranks = "3", .alone = true)
{
    faro_context_t *contexts[2 * 3] = {NULL};
    const int count = test_local_ranks();
    ck_assert_int_le(count, 3);
    for (int first = 0; first < 2 * count; first += count) {
        ASSERT_OK(test_launched() ? faro_init(NULL, &contexts[first])
                                  : faro_init_threads(NULL, count, &contexts[first]));
    }
    if (test_launched()) {
        shuffle_in_two_contexts(0, contexts);
    } else {
        test_run_threads(count, shuffle_in_two_contexts, contexts);
    }
}

SERIAL_TEST(with_no_launcher_a_job_has_one_rank)
{
    faro_context_t *ctx;
    ASSERT_OK(faro_init(NULL, &ctx));
    ASSERT(faro_rank(ctx) == 0 && faro_size(ctx) == 1);
    ASSERT_CONTAINS(faro_components(ctx), "comm/self");
    ck_assert_uint_eq(faro_progress(ctx), 0);
    ASSERT_OK(faro_finalize(ctx));
}

SERIAL_TEST(null_and_impossible_arguments_make_no_context)
{
    ASSERT(faro_rank(NULL) == -1 && faro_size(NULL) == -1);
    ASSERT_STATUS(FARO_ERR_INVALID, faro_init(NULL, NULL));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_barrier(NULL));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_run(NULL, 1, NULL, NULL));

    faro_context_t *ctx = NULL;
    ASSERT_STATUS(FARO_ERR_INVALID, faro_init_threads(NULL, 0, &ctx));
    ASSERT_STATUS(FARO_ERR_INVALID, faro_init_threads(NULL, -1, &ctx));
    ck_assert_ptr_null(ctx);
}

SERIAL_TEST(a_bad_value_is_named_and_makes_no_context)
{
    const faro_setting_t bad[] = {{"memory_limit", "plenty"},
                                  {"memory_limit", "1K"},
                                  {"progress_thread_cpus", "near"},
                                  {"shuffler_block_size", "1"},
                                  {"mpe_base_credits", "0"}};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(bad); i++) {
        const faro_options_t options = test_options(SETTING_LIST(bad[i]));
        faro_context_t *contexts[2] = {NULL, NULL};
        ASSERT_FAILS(FARO_ERR_INVALID, faro_init(&options, contexts), bad[i].name, "(from --mca");
        ASSERT_FAILS(FARO_ERR_INVALID, faro_init_threads(&options, 2, contexts), bad[i].name);
        faro_info_t *info;
        ASSERT_FAILS(FARO_ERR_INVALID, faro_info_create(&options, &info), bad[i].name);
        ASSERT(contexts[0] == NULL && contexts[1] == NULL);
    }
}

JOB_TEST_AS(a_rank_that_has_an_engine_and_then_fails_tells_the_others_why, .engines = "mpi ucx",
            .ranks = "3")
{
    const bool fails = test_env_number("PMIX_RANK", test_env_number("PMI_RANK", 0)) == 1;
    const faro_options_t options = test_options(SETTING_LIST({"mpe", fails ? "absent" : ""}));
    faro_context_t *ctx;
    ASSERT_FAILS(FARO_ERR_PLUGIN, faro_init(&options, &ctx), "mpe/absent",
                 fails ? "mpe=absent" : "faro_init failed on rank 1");
}

typedef struct roll {
    pthread_t caller;
    atomic_int present;
    atomic_int size;
} roll_t;

static faro_status_t answer_roll(faro_context_t *ctx, void *arg)
{
    roll_t *roll = arg;
    ASSERT((faro_rank(ctx) == 0) == (pthread_equal(pthread_self(), roll->caller) != 0));
    atomic_store(&roll->size, faro_size(ctx));
    test_sleep_ms(faro_rank(ctx) == 1 ? 20 : 0);
    atomic_fetch_add(&roll->present, 1);
    ASSERT_OK(faro_barrier(ctx));
    ck_assert_int_eq(atomic_load(&roll->present), faro_size(ctx));
    return FARO_OK;
}

SERIAL_TEST(run_keeps_rank_0_on_the_calling_thread_and_a_barrier_awaits_all)
{
    roll_t roll = {.caller = pthread_self()};
    ASSERT_OK(faro_run(NULL, 4, answer_roll, &roll));
    ck_assert_int_eq(atomic_load(&roll.size), 4);
}

SERIAL_TEST(run_makes_one_rank_for_each_usable_core)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET((size_t)sched_getcpu(), &cores);
    ASSERT(sched_setaffinity(0, sizeof cores, &cores) == 0);
    roll_t roll = {.caller = pthread_self()};
    ASSERT_OK(faro_run(NULL, 0, answer_roll, &roll));
    ck_assert_int_eq(atomic_load(&roll.size), 1);
}

static faro_status_t fail_on_rank_2(faro_context_t *ctx, void *in_barrier)
{
    const workload_t workload = workload_small(1);
    if (faro_rank(ctx) == 2) {
        return faro_fail(FARO_ERR_NOT_FOUND, "the input is missing");
    }
    return *(bool *)in_barrier ? faro_barrier(ctx) : workload_run(ctx, &workload);
}

SERIAL_TEST(run_returns_the_first_failure_and_not_those_that_it_caused)
{
    for (int place = 0; place < 2; place++) {
        bool in_barrier = place == 1;
        ASSERT_FAILS(FARO_ERR_NOT_FOUND, faro_run(NULL, 3, fail_on_rank_2, &in_barrier),
                     "the input is missing");
    }
}

static faro_status_t abort_on_rank_1(faro_context_t *ctx, void *arg)
{
    (void)arg;
    if (faro_rank(ctx) == 1) {
        faro_abort(ctx, 42, "100% lost");
    }
    return faro_barrier(ctx);
}

SERIAL_TEST(abort_prints_its_reason_and_ends_the_job_with_its_code)
{
    FILE *errors = tmpfile();
    ASSERT(errors != NULL);
    const pid_t child = fork();
    ASSERT(child >= 0);
    if (child == 0) {
        dup2(fileno(errors), STDERR_FILENO);
        faro_run(NULL, 2, abort_on_rank_1, NULL);
        _exit(0);
    }
    int status;
    ASSERT(waitpid(child, &status, 0) == child && WIFEXITED(status));
    ck_assert_int_eq(WEXITSTATUS(status), 42);

    char text[256] = "";
    ASSERT(pread(fileno(errors), text, sizeof text - 1, 0) > 0);
    ASSERT_CONTAINS(text, "rank 1", "100% lost");
    fclose(errors);
}

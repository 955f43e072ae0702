/* What making an engine does to the process, and to ranks that never hear from the others. */
#include "tests/mca/comm/base/support.h"

#include <dlfcn.h>
#include <signal.h>

static void on_signal(int number)
{
    (void)number;
}

SERIAL_TEST(loading_the_components_leaves_the_signals_to_the_program)
{
    static const int numbers[] = {SIGHUP, SIGILL, SIGSEGV, SIGBUS, SIGFPE};
    struct sigaction before[FARO_ARRAY_SIZE(numbers)];
    stack_t stacks[2];
    ASSERT(signal(SIGBUS, on_signal) != SIG_ERR && sigaltstack(NULL, &stacks[0]) == 0);
    for (size_t i = 0; i < FARO_ARRAY_SIZE(numbers); i++) {
        ASSERT(sigaction(numbers[i], NULL, &before[i]) == 0);
    }

    faro_context_t *ctx = NULL;
    ASSERT_OK(faro_init(NULL, &ctx));
    ASSERT_OK(faro_finalize(ctx));
    if (dlopen("libucs.so.0", RTLD_NOW | RTLD_NOLOAD) == NULL) {
        SKIP("no component has loaded UCX, which takes signals");
    }
    for (size_t i = 0; i < FARO_ARRAY_SIZE(numbers); i++) {
        struct sigaction after;
        ASSERT(sigaction(numbers[i], NULL, &after) == 0);
        ASSERT_MSG(after.sa_handler == before[i].sa_handler, "signal %d is taken", numbers[i]);
    }
    ASSERT(sigaltstack(NULL, &stacks[1]) == 0 && stacks[1].ss_sp == stacks[0].ss_sp);
}

#define WITH_CHAOS TEST_BUILDDIR "/tests/mca/comm/chaos/.libs:" TEST_BUILDDIR "/.libs/faro"

static faro_status_t meet(faro_context_t *ctx, void *arg)
{
    (void)arg;
    return faro_barrier(ctx);
}

SERIAL_TEST(a_funneled_engine_serves_one_thread_rank_and_refuses_more)
{
    const faro_options_t options =
        test_options(SETTING_LIST({"mca_base_component_path", WITH_CHAOS}, {"comm", "chaos,self"},
                                  {"comm_chaos_threads", "funneled"}));
    faro_context_t *contexts[2];
    ASSERT_FAILS(FARO_ERR_NOT_SUPPORTED, faro_init_threads(&options, 2, contexts), "comm/chaos",
                 "FARO_THREADS_FUNNELED", "comm_chaos_threads=any");
    ASSERT_FAILS(FARO_ERR_NOT_SUPPORTED, faro_run(&options, 3, meet, NULL), "3 ranks");
    ASSERT_OK(faro_run(&options, 1, meet, NULL));
}

/* faro_init_mpi and its like are compiled with one release's headers, their options perhaps with
 * another's. */
SERIAL_TEST(adoption_reads_no_more_of_the_options_than_their_size)
{
    const faro_setting_t bad = {"memory_limit", "lots"};
    faro_options_t options = {.settings = &bad, .num_settings = 1};
    faro_context_t *ctx = NULL;
    ASSERT_FAILS(FARO_ERR_INVALID, faro_init_adopting(&options, "x", &bad, &ctx), "no size");
    options.struct_size = offsetof(faro_options_t, settings);
    ASSERT_FAILS(FARO_ERR_NOT_FOUND, faro_init_adopting(&options, "x", &bad, &ctx), "\"x\"");
    options.struct_size = sizeof options + 64;
    ASSERT_FAILS(FARO_ERR_INVALID, faro_init_adopting(&options, "x", &bad, &ctx), "'lots'");
}

/* A context that keeps the next one's short timeout from expiring in the launcher's fence. */
static faro_context_t *line_up(void)
{
    faro_context_t *ctx = NULL;
    ASSERT_OK(faro_init(NULL, &ctx));
    ASSERT_OK(faro_barrier(ctx));
    return ctx;
}

JOB_TEST_AS(init_gives_up_on_ranks_that_are_not_heard_from, .engines = "ucx", .ranks = "2",
            .alone = true)
{
    faro_context_t *ctx = NULL;
    faro_context_t *first = line_up();
    const faro_options_t options =
        test_options(SETTING_LIST({"mca_base_component_path", WITH_CHAOS}, {"comm", "chaos,ucx"},
                                  {"comm_chaos_drop", "1000"}, {"bootstrap_base_timeout", "3"}));
    const faro_status_t status = faro_init(&options, &ctx);

    /* The rank that gives up first hangs up, which the other may notice before its own timeout. */
    int32_t timeouts = status != FARO_ERR_PEER_LOST;
    if (timeouts > 0) {
        ASSERT_FAILS(FARO_ERR_TIMEOUT, status, "bootstrap_base_timeout");
    }
    ASSERT_OK(faro_comm_allreduce(faro_comm_engine(first), &timeouts, &timeouts, 1, FARO_INT32,
                                  FARO_REDUCE_SUM));
    ck_assert_int_gt(timeouts, 0);
    ASSERT_OK(faro_finalize(first));
}

/* Rank 1 hears rank 0, and so completes faro_init, but its last packet is dropped. It then leaves
 * that context alone until rank 0 has gone, so a notice that needs its answer would never come. */
JOB_TEST_AS(a_rank_learns_that_its_peer_has_given_up_in_init, .engines = "ucx", .ranks = "2",
            .alone = true)
{
    faro_context_t *ctx = NULL;
    faro_context_t *first = line_up();
    const faro_options_t options = test_options(SETTING_LIST(
        {"mca_base_component_path", WITH_CHAOS}, {"comm", "chaos,ucx"}, {"comm_chaos_drop", "1000"},
        {"comm_chaos_rank", "1"}, {"comm_chaos_after", "1"},
        {"bootstrap_base_timeout", faro_rank(first) == 0 ? "3" : "60"}));
    const faro_status_t status = faro_init(&options, &ctx);
    if (faro_rank(first) == 0) {
        ASSERT_FAILS(FARO_ERR_TIMEOUT, status, "bootstrap_base_timeout");
        ASSERT_OK(faro_barrier(first));
    } else {
        ASSERT_OK(status);
        ASSERT_OK(faro_barrier(first));
        ASSERT_FAILS(FARO_ERR_PEER_LOST, faro_finalize(ctx), "rank 0", "faro_init: timed out");
    }
    ASSERT_OK(faro_finalize(first));
}

/* The others offer shared memory at once, to the exchange that could not start. */
JOB_TEST_AS(an_exchange_that_fails_on_one_rank_fails_init_on_all, .engines = "mpi ucx ofi",
            .ranks = "3")
{
    faro_context_t *first = NULL;
    faro_context_t *ctx = NULL;
    ASSERT_OK(faro_init(NULL, &first));
    const faro_options_t options = test_options(SETTING_LIST(
        {"mpe", faro_rank(first) == 1 ? "absent" : "shm,tag"}, {"mpe_shm_threshold", "0"}));
    ASSERT_FAILS(FARO_ERR_PLUGIN, faro_init(&options, &ctx), "mpe/absent");
    ASSERT_OK(faro_finalize(first));
}

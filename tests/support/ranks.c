/* Gives tests their contexts. */
#include "tests/support/harness.h"
#include "tests/support/runner.h"

#include <stdlib.h>

/* MPI ends with a process's last context, and cannot be started again. Under a launcher this one
 * keeps it up between tests. */
static faro_context_t *anchor;

typedef struct job {
    test_rank_fn body;
    void *arg;
    faro_context_t **contexts;
} job_t;

static faro_status_t rank_main(faro_context_t *ctx, void *arg)
{
    const job_t *job = arg;
    test_set_thread_rank(faro_rank(ctx));
    job->body(ctx, job->arg);
    return FARO_OK;
}

void test_run_ranks(const faro_setting_t *settings, test_rank_fn body, void *arg)
{
    const faro_options_t options = test_options(settings);
    job_t job = {.body = body, .arg = arg};
    ASSERT_OK(faro_run(&options, test_local_ranks(), rank_main, &job));
    test_set_thread_rank(-1);
}

static void finalizing_rank(int index, void *arg)
{
    job_t *job = arg;
    rank_main(job->contexts[index], job);
}

static void run_finalizing(const faro_setting_t *settings, bool harmed, test_rank_fn body,
                           void *arg)
{
    const faro_options_t options = test_options(settings);
    const int count = test_local_ranks();
    job_t job = {.body = body, .arg = arg, .contexts = calloc((size_t)count, sizeof *job.contexts)};
    ASSERT(job.contexts != NULL);
    if (test_launched()) {
        const faro_status_t status = faro_init(&options, &job.contexts[0]);
        if (!harmed || !test_is_harm(status)) {
            ASSERT_OK(status);
            finalizing_rank(0, &job);
        }
    } else {
        ASSERT_OK(faro_init_threads(&options, count, job.contexts));
        test_run_threads(count, finalizing_rank, &job);
    }
    free(job.contexts);
}

void test_run_finalizing_ranks(const faro_setting_t *settings, test_rank_fn body, void *arg)
{
    run_finalizing(settings, false, body, arg);
}

void test_run_harmed_ranks(const faro_setting_t *settings, test_rank_fn body, void *arg)
{
    run_finalizing(settings, true, body, arg);
}

bool test_is_harm(faro_status_t status)
{
    return status == FARO_ERR_TRANSPORT || status == FARO_ERR_CORRUPT ||
           status == FARO_ERR_PEER_LOST;
}

static void call_rank_body(faro_context_t *ctx, void *arg)
{
    const test_case_t *test = arg;
    test->rank_body(ctx);
}

static void finalize_anchor(void)
{
    ASSERT_OK(faro_finalize(anchor));
}

static void make_anchor(void)
{
    ASSERT_OK(faro_init(NULL, &anchor));
    test_at_end(finalize_anchor);

    /* An MPI under a launcher that it does not know starts N jobs of one rank, and all pass. */
    const int size = faro_size(anchor);
    ck_assert_int_eq(size, (int)test_env_number("FARO_TEST_RANKS", (uint64_t)size));
}

void test_run_in_job(const test_case_t *test)
{
    if (test_launched() && !test->alone && anchor == NULL) {
        make_anchor();
    }

    test_case_t copy = *test;
    if (test->body != NULL) {
        test->body();
    } else if (test->finalizes) {
        test_run_finalizing_ranks(test->settings, call_rank_body, &copy);
    } else {
        test_run_ranks(test->settings, call_rank_body, &copy);
    }

    /* Rank 0 reports the test only once it has passed everywhere. */
    if (anchor != NULL) {
        ASSERT_OK(faro_barrier(anchor));
    }
}

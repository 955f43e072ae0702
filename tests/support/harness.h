/*
 * Check tests that register themselves, and run on every rank of a job over every engine.
 *
 *     SERIAL_TEST(sizes_take_a_suffix) { ... }        // runs once, with no launcher or context
 *
 *     RANK_TEST(a_barrier_returns_on_every_rank)      // the body sees faro_context_t *ctx
 *     {
 *         ASSERT_OK(faro_barrier(ctx));
 *     }
 *     RANK_TEST_WITH(data_over_the_limit_spills, {"memory_limit", "4M"}) { ... }
 *     RANK_TEST_AS(eight_ranks_finish, .ranks = "8", SETTINGS({"checksum", "1"})) { ... }
 *
 *     JOB_TEST(two_contexts_coexist) { ... }          // once in each process; makes its contexts
 *
 * The harness has main(), which prints TAP and takes test names or glob patterns. Each rank test
 * gets a fresh context, which must finalize cleanly. With no launcher there are $FARO_TEST_RANKS
 * ranks, as threads, and each test has a process of its own (CK_FORK=no, for a debugger).
 *
 * All of Check's ck_assert_* and the assertions here are cheap, and work on any thread: a failure
 * names the rank and ends the job. Ranks may be threads or processes, so they share no variables.
 */
#ifndef FARO_TESTS_HARNESS_H
#define FARO_TESTS_HARNESS_H

#include "tests/support/random.h"

#include <faro/faro.h>

#include <check.h>

typedef struct test_case test_case_t;

/* The first fields are what the *_AS macros take. */
struct test_case {
    /* The engines to run on, such as "mpi ucx"; by default all. */
    const char *engines;
    /* The rank counts to run at, such as "2 8"; by default 1 to 5, from `min_ranks` up. */
    const char *ranks;
    int min_ranks;
    /* By default 60. $FARO_TEST_TIME_FACTOR multiplies it. */
    unsigned timeout_s;
    /* A launch of its own, in which the harness leaves MPI and PMIx alone. */
    bool alone;
    /* The body of a rank test calls faro_finalize itself. */
    bool finalizes;
    /* For a rank test's context. Write it with SETTINGS. */
    const faro_setting_t *settings;

    const char *name;
    const char *file;
    int line;
    /* NULL for a serial test. */
    void (*run_in_job)(const test_case_t *test);
    void (*body)(void);
    void (*rank_body)(faro_context_t *ctx);
    test_case_t *next;
};

/* A list of {"name", "value"} that ends with an empty row. */
#define SETTING_LIST(...) ((const faro_setting_t[]){__VA_ARGS__, {NULL, NULL}})
#define SETTINGS(...) .settings = SETTING_LIST(__VA_ARGS__)

#define TEST_REGISTER(sentence, ...)                                                               \
    static test_case_t sentence##_case = {                                                         \
        .name = #sentence, .file = __FILE__, .line = __LINE__, __VA_ARGS__};                       \
    __attribute__((constructor)) static void sentence##_register(void)                             \
    {                                                                                              \
        test_register(&sentence##_case);                                                           \
    }

#define SERIAL_TEST_AS(sentence, ...)                                                              \
    static void sentence(void);                                                                    \
    TEST_REGISTER(sentence, .body = (sentence), __VA_ARGS__)                                       \
    static void sentence(void)

#define JOB_TEST_AS(sentence, ...)                                                                 \
    SERIAL_TEST_AS(sentence, .run_in_job = test_run_in_job, __VA_ARGS__)

#define RANK_TEST_AS(sentence, ...)                                                                \
    static void sentence(faro_context_t *ctx);                                                     \
    TEST_REGISTER(sentence, .run_in_job = test_run_in_job, .rank_body = (sentence), __VA_ARGS__)   \
    static void sentence(faro_context_t *ctx)

#define SERIAL_TEST(sentence) SERIAL_TEST_AS(sentence, .next = NULL)
#define JOB_TEST(sentence) JOB_TEST_AS(sentence, .next = NULL)
#define RANK_TEST(sentence) RANK_TEST_AS(sentence, .next = NULL)
#define RANK_TEST_WITH(sentence, ...) RANK_TEST_AS(sentence, SETTINGS(__VA_ARGS__))

/* Assertions. */

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define ASSERT_MSG(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
#define ASSERT(condition) ASSERT_MSG(condition, "%s is false", #condition)

#define ASSERT_STATUS(expected, call)                                                              \
    __extension__({                                                                                \
        const faro_status_t test_status = (call);                                                  \
        ASSERT_MSG(test_status == (expected), "%s gave \"%s\", not \"%s\"; last message: %s",      \
                   #call, faro_status_string(test_status), faro_status_string(expected),           \
                   faro_error_message());                                                          \
    })
#define ASSERT_OK(call) ASSERT_STATUS(FARO_OK, call)

/* The text holds each of one or more parts. */
#define ASSERT_CONTAINS(text, ...)                                                                 \
    test_assert_contains(__FILE__, __LINE__, text, (const char *const[]){__VA_ARGS__, NULL})

/* The call gives this status, and faro_error_message() holds each of one or more parts. */
#define ASSERT_FAILS(expected, call, ...)                                                          \
    (ASSERT_STATUS(expected, call), ASSERT_CONTAINS(faro_error_message(), __VA_ARGS__))

/* Check builds its comparisons on these. Its own forms write to a file each time they pass, and
 * under a launcher they would jump out of the failing thread. */
#undef ck_assert
#undef ck_assert_msg
#undef ck_abort_msg
#define ck_assert ASSERT
#define ck_assert_msg ASSERT_MSG
#define ck_abort_msg FAIL

/* Leaves the test's body, and reports it as skipped. Every rank must do the same. */
#define SKIP(...)                                                                                  \
    do {                                                                                           \
        test_skip(__VA_ARGS__);                                                                    \
        return;                                                                                    \
    } while (0)

/* What a test may use. */

/* Words to print if the test fails from now on, such as the round that it is in. */
void test_note(const char *format, ...) FARO_PRINTF(1, 2);

/* An empty folder of this process's own, which is removed after the test. */
const char *test_directory(void);

/* Whether a launcher started this process. */
bool test_launched(void);

/* Whether the program was built with AddressSanitizer or ThreadSanitizer. */
bool test_sanitized(void);

/* The bytes in a line of /proc/self/status, such as the one that begins with "VmHWM:". */
size_t test_process_size(const char *label);

/* Forgets the peak of resident memory, and the heap that earlier tests left. Returns the new peak,
 * or 0 where it cannot be measured. */
size_t test_reset_peak(void);

/* The number in an environment variable, or `fallback` if it is unset. */
uint64_t test_env_number(const char *name, uint64_t fallback);

void test_sleep_ms(int64_t milliseconds);

/* Runs `body` on `count` new threads, and waits for them. */
void test_run_threads(int count, void (*body)(int index, void *arg), void *arg);

/* Options that point to a SETTING_LIST, or to nothing for NULL. */
faro_options_t test_options(const faro_setting_t *settings);

/* How many ranks this process holds: 1 under a launcher, else $FARO_TEST_RANKS. */
int test_local_ranks(void);

typedef void (*test_rank_fn)(faro_context_t *ctx, void *arg);

/* For a job test: makes a context for each rank of this process, and runs `body` on each. The first
 * then finalizes them, and the second leaves that to `body`. `settings` may be NULL. */
void test_run_ranks(const faro_setting_t *settings, test_rank_fn body, void *arg);
void test_run_finalizing_ranks(const faro_setting_t *settings, test_rank_fn body, void *arg);

/* As the second, for ranks that harm their packets. What a quick rank does may fail a slow process
 * that is still in faro_init, which then runs no `body`. */
void test_run_harmed_ranks(const faro_setting_t *settings, test_rank_fn body, void *arg);

/* Whether a damaged or failed packet may end in this status. */
bool test_is_harm(faro_status_t status);

/* What the macros call. */

void test_register(test_case_t *test);
void test_run_in_job(const test_case_t *test);
void test_skip(const char *format, ...) FARO_PRINTF(1, 2);
_Noreturn void test_fail(const char *file, int line, const char *format, ...) FARO_PRINTF(3, 4);
void test_assert_contains(const char *file, int line, const char *text, const char *const *parts);

#endif

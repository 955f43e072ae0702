/*
 * Fails each allocation in turn. The program stands in for the C library's allocating calls, and
 * counts those that come from Faro's own code: how hwloc or the loader bear a failure is not ours
 * to test. Under a sanitizer the calls go on to its allocator, which checks the ways out for leaks.
 */
#include "tests/shuffler/aggregator/traffic.h"
#include "tests/shuffler/workload.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

/* These run before a sanitizer has started, in the process or on a new thread. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

/* How many more of Faro's allocations succeed before one fails; negative while none is to. */
static atomic_long countdown = -1;

UNCHECKED static bool is_faro(const void *code)
{
    Dl_info info;
    if (dladdr(code, &info) == 0 || strrchr(info.dli_fname, '/') == NULL) {
        return false;
    }
    const char *name = strrchr(info.dli_fname, '/');
    return strstr(name, "/libfaro.") == name || strstr(name, "/mca_") == name;
}

/* A plain variable: it changes only while the process has one thread. */
static bool armed;

UNCHECKED static bool must_fail(const void *caller)
{
    if (armed && is_faro(caller) && atomic_fetch_sub(&countdown, 1) == 0) {
        errno = ENOMEM;
        return true;
    }
    return false;
}

/* NOLINTBEGIN(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name) */
#define INTERPOSE(type, name, failure, parameters, arguments)                                      \
    FARO_API UNCHECKED type name parameters                                                        \
    {                                                                                              \
        static type(*next) parameters;                                                             \
        if (next == NULL) {                                                                        \
            next = __extension__(type(*) parameters) dlsym(RTLD_NEXT, #name);                      \
        }                                                                                          \
        return must_fail(__builtin_return_address(0)) ? failure : next arguments;                  \
    }

/* clang-format off */
INTERPOSE(void *, malloc, NULL, (size_t size), (size))
INTERPOSE(void *, calloc, NULL, (size_t count, size_t size), (count, size))
INTERPOSE(void *, realloc, NULL, (void *old, size_t size), (old, size))
INTERPOSE(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
INTERPOSE(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
INTERPOSE(int, posix_memalign, ENOMEM, (void **data, size_t alignment, size_t size),
          (data, alignment, size))
INTERPOSE(char *, strdup, NULL, (const char *text), (text))
INTERPOSE(char *, strndup, NULL, (const char *text, size_t size), (text, size))
INTERPOSE(void *, mmap, MAP_FAILED, (void *at, size_t size, int access, int flags, int fd, off_t offset),
          (at, size, access, flags, fd, offset))
INTERPOSE(int, pthread_create, ENOMEM,
          (pthread_t *id, const pthread_attr_t *options, void *(*start)(void *), void *arg),
          (id, options, start, arg))
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name) */

/* Calls `attempt` with the first allocation failing, then the second, until one needs no more. */
static void fail_each_allocation(faro_status_t (*attempt)(long successes))
{
    int failures = 0;
    for (long successes = 0;; successes++) {
        test_note("with allocation %ld failing", successes);
        armed = true;
        const faro_status_t status = attempt(successes);
        armed = false;
        if (atomic_exchange(&countdown, -1) >= 0) {
            ASSERT_OK(status);
            break;
        }
        if (status != FARO_OK) {
            ASSERT_CONTAINS(faro_error_message(), "memory");
            failures++;
        }
    }
    ck_assert_int_ge(failures, 20);
}

static faro_status_t do_nothing(faro_context_t *ctx, void *arg)
{
    (void)arg;
    return faro_barrier(ctx);
}

static faro_status_t start_and_stop(long successes)
{
    atomic_store(&countdown, successes);
    return faro_run(NULL, 2, do_nothing, NULL);
}

SERIAL_TEST(any_allocation_may_fail_while_a_job_starts_and_ends)
{
    fail_each_allocation(start_and_stop);
}

/* Once both ranks have their contexts. */
static void start_counting(faro_context_t *ctx, const long *successes)
{
    ASSERT_OK(faro_barrier(ctx));
    static atomic_int arrivals;
    if (atomic_fetch_add(&arrivals, 1) % 2 == 1) {
        atomic_store(&countdown, *successes);
    }
}

/* Small chunks, fetched ones, spilling and reading back. */
static bool mixed_sizes(const workload_t *workload, plan_t *plan)
{
    (void)workload;
    plan->payload_size *= plan->index % 4 == 0 ? 400 : 1;
    return true;
}

static faro_status_t shuffle_on_rank(faro_context_t *ctx, void *successes)
{
    const workload_t workload = {.partitions = 5,
                                 .messages = 40,
                                 .max_metadata = 8,
                                 .max_payload = 100,
                                 .shape = mixed_sizes,
                                 .writers = 1};
    start_counting(ctx, successes);
    return workload_run(ctx, &workload);
}

static faro_status_t shuffle(long successes)
{
    const faro_options_t options = test_options(SETTING_LIST({"memory_limit", "192K"}));
    return faro_run(&options, 2, shuffle_on_rank, &successes);
}

SERIAL_TEST(any_allocation_may_fail_during_a_shuffle_which_is_then_right_or_says_so)
{
    fail_each_allocation(shuffle);
}

/* Chunks, then rings, and backlogs. */
static faro_status_t aggregate_on_rank(faro_context_t *ctx, void *successes)
{
    const traffic_plan_t plan = {
        .item_size = 8, .max_items = 40, .max_push = 16, .max_block_size = 64, .echo = 2};
    start_counting(ctx, successes);
    return traffic_complete(ctx, &plan, 3);
}

static faro_status_t aggregate(long successes)
{
    return faro_run(NULL, 2, aggregate_on_rank, &successes);
}

SERIAL_TEST(any_allocation_may_fail_in_an_aggregator_which_is_then_right_or_says_so)
{
    fail_each_allocation(aggregate);
}

static faro_status_t take_after_the_finish(faro_context_t *ctx, void *arg)
{
    (void)arg;
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.streaming = true;
    faro_shuffler_t *shuffler;
    faro_status_t status = faro_shuffler_create(ctx, 0, 1, &options, &shuffler);
    if (status != FARO_OK) {
        return status;
    }
    status = faro_shuffler_insert(shuffler, 0, NULL, 0, NULL, 0);
    if (status != FARO_OK || (status = workload_finish(shuffler)) != FARO_OK) {
        return workload_destroy(shuffler, status);
    }
    faro_reader_t *reader = NULL;
    status = faro_shuffler_take(shuffler, 0, &reader);
    status = status == FARO_OK ? FARO_OK : faro_shuffler_take(shuffler, 0, &reader);
    ASSERT(status != FARO_END);
    faro_reader_close(reader);
    return workload_destroy(shuffler, status);
}

static faro_status_t stream(long successes)
{
    atomic_store(&countdown, successes);
    return faro_run(NULL, 1, take_after_the_finish, NULL);
}

SERIAL_TEST(a_take_that_fails_for_memory_is_not_followed_by_an_early_end)
{
    fail_each_allocation(stream);
}

static faro_status_t shuffle_little(faro_context_t *ctx, void *arg)
{
    (void)arg;
    return workload_run(ctx, &(workload_t){.partitions = 2, .messages = 4, .max_payload = 8});
}

static faro_status_t report(long successes)
{
    const faro_options_t options = test_options(
        SETTING_LIST({"statistics_json", "/dev/null"}, {"statistics_trace", "/dev/null"}));
    atomic_store(&countdown, successes);
    return faro_run(&options, 1, shuffle_little, NULL);
}

SERIAL_TEST(any_allocation_may_fail_while_statistics_are_counted_and_reported)
{
    fail_each_allocation(report);
}

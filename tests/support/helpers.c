/* Small services for tests, none of which needs a context. */
#include "tests/support/harness.h"
#include "tests/support/runner.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT(bugprone-reserved-identifier) */
#endif

void test_assert_contains(const char *file, int line, const char *text, const char *const *parts)
{
    for (; *parts != NULL; parts++) {
        if (text == NULL || strstr(text, *parts) == NULL) {
            test_fail(file, line, "\"%s\" is not in \"%s\"", *parts, text != NULL ? text : "");
        }
    }
}

bool test_sanitized(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) ||                               \
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
    return true;
#else
    return false;
#endif
}

uint64_t test_env_number(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    if (text == NULL || *text == '\0') {
        return fallback;
    }
    char *end;
    const uint64_t number = strtoull(text, &end, 0);
    if (*end != '\0') {
        unsetenv(name); /* reporting the failure reads the seed again */
        FAIL("%s must be one number", name);
    }
    return number;
}

void test_sleep_ms(int64_t milliseconds)
{
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0) {
        ASSERT(errno == EINTR);
    }
}

typedef struct thread {
    pthread_t id;
    int index;
    int rank;
    void (*body)(int index, void *arg);
    void *arg;
} thread_t;

static void *thread_main(void *arg)
{
    const thread_t *thread = arg;
    test_set_thread_rank(thread->rank);
    thread->body(thread->index, thread->arg);
    return NULL;
}

void test_run_threads(int count, void (*body)(int index, void *arg), void *arg)
{
    thread_t *threads = calloc((size_t)count, sizeof *threads);
    ASSERT(threads != NULL);
    for (int i = 0; i < count; i++) {
        threads[i] = (thread_t){.index = i, .rank = test_thread_rank(), .body = body, .arg = arg};
        ASSERT(pthread_create(&threads[i].id, NULL, thread_main, &threads[i]) == 0);
    }
    for (int i = 0; i < count; i++) {
        ASSERT(pthread_join(threads[i].id, NULL) == 0);
    }
    free(threads);
}

faro_options_t test_options(const faro_setting_t *settings)
{
    faro_options_t options = FARO_OPTIONS_INIT;
    options.settings = settings;
    while (settings != NULL && settings[options.num_settings].name != NULL) {
        options.num_settings++;
    }
    return options;
}

int test_local_ranks(void)
{
    return test_launched() ? 1 : (int)test_env_number("FARO_TEST_RANKS", 1);
}

size_t test_process_size(const char *label)
{
    FILE *file = fopen("/proc/self/status", "r");
    ASSERT(file != NULL);
    char line[256] = "";
    while (strncmp(line, label, strlen(label)) != 0) {
        ASSERT_MSG(fgets(line, sizeof line, file) != NULL, "/proc/self/status has no %s", label);
    }
    ASSERT(fclose(file) == 0);
    return strtoull(line + strlen(label), NULL, 10) * 1024;
}

size_t test_reset_peak(void)
{
    if (test_sanitized()) {
        return 0;
    }
    malloc_trim(0);
    FILE *file = fopen("/proc/self/clear_refs", "w");
    if (file == NULL) {
        return 0;
    }
    const bool is_written = fputs("5", file) >= 0;
    return fclose(file) == 0 && is_written ? test_process_size("VmHWM:") : 0;
}

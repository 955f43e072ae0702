/* The main() of every test program: runs the chosen tests through Check, and reports them as TAP.
 */
#include "tests/support/runner.h"
#include "tests/support/harness.h"

#include <errno.h>
#include <fnmatch.h>
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT_S = 60, TEXT_SIZE = 3000, NOTE_SIZE = 512 };

/* What the test's process tells the runner's, however it ends. */
typedef struct outcome {
    char skip_reason[NOTE_SIZE];
    char note[NOTE_SIZE];
} outcome_t;

static test_case_t *tests;
static void (*at_end)(void);

static const test_case_t *current;
static bool forked;
static outcome_t *outcome;
static pthread_mutex_t outcome_lock = PTHREAD_MUTEX_INITIALIZER;
static char directory[PATH_MAX];
static char deadline_report[NOTE_SIZE];
static _Thread_local int thread_rank = -1;

static bool runs_before(const test_case_t *a, const test_case_t *b)
{
    const int order = strcmp(a->file, b->file);
    return order < 0 || (order == 0 && a->line <= b->line);
}

void test_register(test_case_t *test)
{
    test_case_t **link = &tests;
    while (*link != NULL && runs_before(*link, test)) {
        link = &(*link)->next;
    }
    test->next = *link;
    *link = test;
}

void test_at_end(void (*function)(void))
{
    at_end = function;
}

static int process_rank(void)
{
    const uint64_t rank = test_env_number("PMIX_RANK", test_env_number("PMI_RANK", UINT64_MAX));
    return rank == UINT64_MAX ? -1 : (int)rank;
}

bool test_launched(void)
{
    return process_rank() >= 0;
}

int test_thread_rank(void)
{
    return thread_rank >= 0 ? thread_rank : process_rank();
}

void test_set_thread_rank(int rank)
{
    thread_rank = rank;
}

const char *test_directory(void)
{
    return directory;
}

static FARO_PRINTF(2, 0) void record(char *field, const char *format, va_list args)
{
    pthread_mutex_lock(&outcome_lock);
    vsnprintf(field, NOTE_SIZE, format, args);
    pthread_mutex_unlock(&outcome_lock);
}

void test_skip(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    record(outcome->skip_reason, format, args);
    va_end(args);
}

void test_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    record(outcome->note, format, args);
    va_end(args);
}

static void report_failure(const char *file, int line, const char *text)
{
    printf("not ok - %s\n# %s:%d: ", current != NULL ? current->name : "the job", file, line);
    for (const char *c = text; *c != '\0'; c++) {
        printf("%c%s", *c, *c == '\n' ? "# " : "");
    }
    printf("\n# FARO_TEST_SEED=%" PRIu64 " %s\n", test_seed(), outcome->note);
    fflush(stdout);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

static void remove_directory(void)
{
    (void)nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS); /* a leftover fails no test */
}

void test_fail(const char *file, int line, const char *format, ...)
{
    /* Never unlocked: the first failure is the one to report. */
    pthread_mutex_lock(&outcome_lock);

    char text[TEXT_SIZE] = "";
    if (test_thread_rank() >= 0) {
        snprintf(text, sizeof text, "rank %d: ", test_thread_rank());
    }
    const size_t used = strlen(text);
    va_list args;
    va_start(args, format);
    vsnprintf(text + used, sizeof text - used, format, args);
    va_end(args);

    if (forked) {
        _ck_assert_failed(file, line, "Failed", "%s", text);
    }
    report_failure(file, line, text);
    remove_directory();
    _exit(EXIT_FAILURE); /* a launcher then ends the other ranks */
}

static void on_deadline(int signal_number)
{
    (void)signal_number;
    _exit(write(STDOUT_FILENO, deadline_report, strlen(deadline_report)) < 0 ? 2 : 1);
}

/* Check keeps time only for a test that it forked. */
static void set_deadline(unsigned seconds)
{
    snprintf(deadline_report, sizeof deadline_report,
             "not ok - %s\n# rank %d was still running after %u s\n# FARO_TEST_SEED=%" PRIu64 "\n",
             current->name, process_rank(), seconds, test_seed());
    ASSERT(signal(SIGALRM, on_deadline) != SIG_ERR);
    alarm(seconds);
}

static unsigned timeout_of(const test_case_t *test)
{
    const unsigned seconds = test->timeout_s > 0 ? test->timeout_s : DEFAULT_TIMEOUT_S;
    return seconds * (unsigned)test_env_number("FARO_TEST_TIME_FACTOR", 1);
}

START_TEST(current_test)
{
    /* A forked test has a process group of its own, and its deadline dies with the runner. */
    ASSERT(!forked || prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    if (current->run_in_job != NULL) {
        current->run_in_job(current);
    } else {
        current->body();
    }
}
END_TEST

static bool run_in_check(void)
{
    TCase *tcase = tcase_create(current->name);
    tcase_set_timeout(tcase, timeout_of(current));
    tcase_add_test(tcase, current_test);
    Suite *suite = suite_create(current->file);
    suite_add_tcase(suite, tcase);
    SRunner *runner = srunner_create(suite);
    if (test_launched()) {
        srunner_set_fork_status(runner, CK_NOFORK);
        set_deadline(timeout_of(current));
    }

    forked = srunner_fork_status(runner) == CK_FORK;
    srunner_run(runner, current->file, current->name, CK_SILENT);
    forked = false;
    alarm(0);

    const bool passed = srunner_ntests_failed(runner) == 0;
    if (!passed) {
        TestResult **failures = srunner_failures(runner);
        const bool asserted = tr_rtype(failures[0]) == CK_FAILURE;
        report_failure(asserted ? tr_lfile(failures[0]) : current->file,
                       asserted ? tr_lno(failures[0]) : current->line, tr_msg(failures[0]));
        free(failures);
    }
    srunner_free(runner);
    return passed;
}

static bool run_test(const test_case_t *test)
{
    current = test;
    *outcome = (outcome_t){0};
    const char *parent = getenv("TMPDIR");
    snprintf(directory, sizeof directory, "%s/faro-test-XXXXXX", parent != NULL ? parent : "/tmp");
    ASSERT_MSG(mkdtemp(directory) != NULL, "cannot make %s: %s", directory, strerror(errno));

    const bool passed = run_in_check();
    remove_directory();
    if (passed && process_rank() <= 0) {
        printf("ok - %s%s%s\n", test->name, outcome->skip_reason[0] != '\0' ? " # SKIP " : "",
               outcome->skip_reason);
        fflush(stdout);
    }
    current = NULL;
    return passed;
}

/* One line for each test, which run-suite reads to plan the launches. */
static void describe(const test_case_t *test)
{
    printf("%s\t%s\t%s\t%s\t%d\t%u\t%d\n", test->name, test->run_in_job != NULL ? "job" : "serial",
           test->engines != NULL ? test->engines : "", test->ranks != NULL ? test->ranks : "",
           test->min_ranks, timeout_of(test), test->alone);
}

static bool is_chosen(const test_case_t *test, int count, char *const *patterns)
{
    for (int i = 0; i < count; i++) {
        if (fnmatch(patterns[i], test->name, 0) == 0) {
            return true;
        }
    }
    return count == 0;
}

int main(int argc, char **argv)
{
    outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outcome == MAP_FAILED) {
        perror("mmap");
        return EXIT_FAILURE;
    }

    const bool list = argc > 1 && strcmp(argv[1], "--list") == 0;
    const int first_pattern = list ? 2 : 1;
    int ran = 0;
    int failed = 0;
    for (const test_case_t *test = tests; test != NULL; test = test->next) {
        if (!is_chosen(test, argc - first_pattern, argv + first_pattern)) {
            continue;
        }
        if (list) {
            describe(test);
        } else {
            ran++;
            failed += !run_test(test);
        }
    }
    if (at_end != NULL) {
        at_end();
    }
    if (!list && process_rank() <= 0) {
        printf("1..%d\n", ran);
    }
    return list || (ran > 0 && failed == 0) ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Prints verdicts, and gets the last one out when the engine no longer works. */
#include "report.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define LINE_FORMAT "%-8s%s: %s"

enum { ABORT_SECONDS = 5 };

/* There is one standard output, and a signal handler takes no argument. */
static struct {
    atomic_size_t total;
    atomic_size_t counts[NUM_OUTCOMES];
    atomic_flag ending;
    _Atomic(const promise_t *) running;
} report = {.ending = ATOMIC_FLAG_INIT};

void report_expect(size_t total)
{
    report.total = total;
}

void report_verdict(const promise_t *promise, const verdict_t *verdict, bool aloud)
{
    report.counts[verdict->outcome]++;
    if (!aloud) {
        return;
    }
    if (verdict->outcome == OUTCOME_KEPT) {
        printf(LINE_FORMAT "\n", "ok", promise->area, promise->text);
    } else if (verdict->outcome == OUTCOME_SKIPPED) {
        printf(LINE_FORMAT " (%s)\n", "skipped", promise->area, promise->text, verdict->note);
    } else if (verdict->rank < 0) {
        printf(LINE_FORMAT " (%s)\n", "BREACH", promise->area, promise->text, verdict->note);
    } else {
        printf(LINE_FORMAT " (rank %d: %s)\n", "BREACH", promise->area, promise->text,
               verdict->rank, verdict->note);
    }
    fflush(stdout);
}

bool report_close(void)
{
    size_t kept = report.counts[OUTCOME_KEPT];
    size_t skipped = report.counts[OUTCOME_SKIPPED];
    size_t breached = report.counts[OUTCOME_BREACH];

    printf("%zu kept, %zu breached, %zu skipped", kept, breached, skipped);
    if (kept + skipped + breached < report.total) {
        printf(", %zu not reached", report.total - kept - skipped - breached);
    }
    printf("\n");
    fflush(stdout);
    return breached > 0;
}

static void on_signal(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler};
    sigaction(number, &action, NULL);
}

static void give_up(int number)
{
    (void)number;
    _exit(EXIT_BREACH);
}

/* Only the first thread to get here speaks. */
static void take_last_word(void)
{
    bool taken = atomic_flag_test_and_set(&report.ending);
    if (!taken) {
        /* `abort` is the engine's too, and may be as broken as the rest. */
        on_signal(SIGALRM, give_up);
        alarm(ABORT_SECONDS);
        return;
    }
    for (;;) {
        pause();
    }
}

void report_and_abort(probe_t *probe)
{
    /* A launcher needs a moment to pass output on before it ends the job. */
    const struct timespec moment = {.tv_nsec = 100L * 1000 * 1000};

    take_last_word();
    pthread_mutex_lock(&probe->lock);
    const promise_t *promise = probe->promise;
    verdict_t verdict = probe->verdict;
    faro_context_t *ctx = probe->ctx;
    pthread_mutex_unlock(&probe->lock);

    report_verdict(promise, &verdict, true);
    report_close();
    nanosleep(&moment, NULL);
    if (ctx != NULL) {
        faro_abort(ctx, EXIT_BREACH, NULL);
    }
    _exit(EXIT_BREACH);
}

static void on_crash(int number)
{
    const promise_t *promise = report.running;
    const char *how = number == SIGABRT ? " (a rank aborted)\n" : " (a rank crashed)\n";
    const char *parts[] = {"BREACH  ", promise->area, ": ", promise->text, how};
    char line[NOTE_SIZE];
    size_t length = 0;

    take_last_word();
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        size_t size = strnlen(parts[i], sizeof line - length);
        memcpy(line + length, parts[i], size);
        length += size;
    }
    _exit(write(STDOUT_FILENO, line, length) < 0 ? EXIT_TROUBLE : EXIT_BREACH);
}

void report_crashes_as(const promise_t *promise)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

    report.running = promise;
    /* Each time, since the libraries beneath a component install handlers of their own. */
    for (size_t i = 0; i < COUNT_OF(crashes); i++) {
        on_signal(crashes[i], on_crash);
    }
}

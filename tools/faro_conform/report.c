/* Prints verdicts, and gets the last one out when the engine no longer works. */
#include "report.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define LINE_FORMAT "%-8s%s: %s"

enum { ABORT_SECONDS = 5, UNKNOWN_RANK = -1, SEVERAL_RANKS = -2 };

/* There is one standard output, and a signal handler takes no argument. */
static struct {
    atomic_size_t total;
    atomic_size_t counts[NUM_OUTCOMES];
    atomic_flag ending;
    _Atomic(const promise_t *) running;
    atomic_int rank; /* of the process, or SEVERAL_RANKS */
} report = {.ending = ATOMIC_FLAG_INIT, .rank = UNKNOWN_RANK};

static _Thread_local int threads_rank = UNKNOWN_RANK;

static const struct {
    int number;
    const char *name;
} crashes[] = {{SIGSEGV, "SIGSEGV"},
               {SIGBUS, "SIGBUS"},
               {SIGILL, "SIGILL"},
               {SIGFPE, "SIGFPE"},
               {SIGABRT, "SIGABRT"}};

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

/* Writes a number so that it ends at `end`, and returns its start. A signal handler has no printf.
 */
static const char *decimal(int number, char *end)
{
    *end = '\0';
    do {
        *--end = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    return end;
}

static void on_crash(int number)
{
    const promise_t *promise = report.running;
    const int rank = threads_rank >= 0 ? threads_rank : report.rank;
    size_t crash = 0;
    while (crashes[crash].number != number) {
        crash++;
    }
    char digits[16];
    const char *parts[] = {"BREACH  ",
                           promise->area,
                           ": ",
                           promise->text,
                           rank >= 0 ? " (rank " : " (a rank",
                           rank >= 0 ? decimal(rank, &digits[sizeof digits - 1]) : "",
                           " crashed with ",
                           crashes[crash].name,
                           ")\n"};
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

void report_crashes_as(const promise_t *promise, int rank)
{
    int known = UNKNOWN_RANK;
    if (!atomic_compare_exchange_strong(&report.rank, &known, rank) && known != rank) {
        report.rank = SEVERAL_RANKS;
    }
    threads_rank = rank;
    report.running = promise;
    /* Each time, since the libraries beneath a component install handlers of their own. */
    for (size_t i = 0; i < COUNT_OF(crashes); i++) {
        on_signal(crashes[i].number, on_crash);
    }
}

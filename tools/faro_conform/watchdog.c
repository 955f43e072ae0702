/*
 * The deadline of every check.
 *
 * It must not misjudge a slow machine. So it measures how long nothing has happened, not how long
 * the check has taken, and it counts its own ticks instead of reading a clock: time in which the
 * process was stopped or starved does not count.
 */
#include "watchdog.h"

#include "report.h"

#include <time.h>

enum { TICKS_PER_SECOND = 40, STAGGER = 8 };

/* A number that changes whenever the rank gets anywhere. Once a breach is known nothing counts, so
 * that an engine which delivers for ever cannot keep the job alive. */
static size_t pulse(probe_t *probe, bool *breached)
{
    pthread_mutex_lock(&probe->lock);
    *breached = probe->verdict.outcome == OUTCOME_BREACH;
    size_t count = probe->counter == NULL ? 0 : *probe->counter;
    size_t beat = (size_t)probe->beats << 32 ^ (count < probe->expected ? count : 0);
    pthread_mutex_unlock(&probe->lock);
    return *breached ? 0 : beat;
}

/* Ranks that are stuck together take turns, so that one of them speaks. */
static unsigned allowed_ticks(const watchdog_t *watchdog, bool breached)
{
    const probe_t *probe = watchdog->probe;
    unsigned half = (unsigned)watchdog->timeout_s * TICKS_PER_SECOND / 2;
    unsigned turn = (unsigned)(probe->rank < 0 ? 0 : probe->rank) % STAGGER;
    return half * (breached ? PATIENCE_SHORT : probe->patience) + half * turn / STAGGER;
}

static void describe_stall(probe_t *probe, unsigned seconds)
{
    pthread_mutex_lock(&probe->lock);
    const char *awaited = probe->awaited;
    size_t count = probe->counter == NULL ? 0 : *probe->counter;
    size_t expected = probe->expected;
    pthread_mutex_unlock(&probe->lock);

    if (awaited == NULL) {
        expect(probe, false, "a call that may not block has not returned in %u s", seconds);
    } else if (expected <= 1) {
        expect(probe, false, "waited %u s in vain for %s", seconds, awaited);
    } else {
        expect(probe, false, "got %zu of %zu %s, then nothing for %u s", count, expected, awaited,
               seconds);
    }
}

static void *watch(void *arg)
{
    const struct timespec tick = {.tv_nsec = 1000L * 1000 * 1000 / TICKS_PER_SECOND};
    watchdog_t *watchdog = arg;
    size_t last = 0;
    unsigned still = 0;

    while (!watchdog->stop) {
        bool breached;
        size_t now = pulse(watchdog->probe, &breached);
        still = now == last ? still + 1 : 0;
        last = now;
        if (still > allowed_ticks(watchdog, breached)) {
            describe_stall(watchdog->probe, still / TICKS_PER_SECOND);
            report_and_abort(watchdog->probe);
        }
        nanosleep(&tick, NULL);
    }
    return NULL;
}

faro_status_t watchdog_start(probe_t *probe, int timeout_s, watchdog_t *watchdog)
{
    watchdog->probe = probe;
    watchdog->timeout_s = timeout_s;
    watchdog->stop = false;
    int error = pthread_create(&watchdog->thread, NULL, watch, watchdog);
    return error == 0 ? FARO_OK : faro_fail_errno(error, "cannot start the watchdog");
}

void watchdog_stop(watchdog_t *watchdog)
{
    watchdog->stop = true;
    pthread_join(watchdog->thread, NULL);
}

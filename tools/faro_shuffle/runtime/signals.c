/* Stopping on a signal. Signals belong to the process, so this state does too. */
#include "signals.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { GRACE_SECONDS = 5 };

static struct {
    atomic_int received;
    atomic_bool finished;
    sem_t wake;
    pthread_t thread;
    void (*clean_up)(void *arg);
    void *arg;
} watch;

static void on_signal(int number)
{
    const int saved = errno;
    atomic_store(&watch.received, number);
    (void)sem_post(&watch.wake);
    errno = saved;
}

static void die_of(int number)
{
    (void)signal(number, SIG_DFL);
    (void)raise(number);
    _exit(128 + number);
}

static void *watch_main(void *unused)
{
    (void)unused;
    while (sem_wait(&watch.wake) != 0) {
    }
    if (signals_check() == FARO_OK) {
        return NULL;
    }
    watch.clean_up(watch.arg);

    const struct timespec deadline = {.tv_sec = time(NULL) + GRACE_SECONDS};
    while (!atomic_load(&watch.finished)) {
        if (sem_timedwait(&watch.wake, &deadline) != 0 && errno != EINTR) {
            (void)signals_check();
            (void)fprintf(stderr, "faro_shuffle: %s, and not every rank has answered\n",
                          faro_error_message());
            watch.clean_up(watch.arg);
            die_of(atomic_load(&watch.received));
        }
    }
    return NULL;
}

faro_status_t signals_start(void (*clean_up)(void *arg), void *arg)
{
    watch.clean_up = clean_up;
    watch.arg = arg;
    const struct sigaction stop = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    struct sigaction hangup;
    if (sem_init(&watch.wake, 0, 0) != 0 || sigaction(SIGINT, &stop, NULL) != 0 ||
        sigaction(SIGTERM, &stop, NULL) != 0 || sigaction(SIGHUP, NULL, &hangup) != 0 ||
        /* nohup keeps its meaning. */
        (hangup.sa_handler != SIG_IGN && sigaction(SIGHUP, &stop, NULL) != 0) ||
        signal(SIGXFSZ, SIG_IGN) == SIG_ERR || signal(SIGPIPE, SIG_IGN) == SIG_ERR) {
        return faro_fail_errno(errno, "cannot handle signals");
    }
    const int error = pthread_create(&watch.thread, NULL, watch_main, NULL);
    return error == 0 ? FARO_OK : faro_fail_errno(error, "cannot start a thread");
}

faro_status_t signals_check(void)
{
    const int number = atomic_load(&watch.received);
    if (number == 0) {
        return FARO_OK;
    }
    return faro_fail(FARO_ERR_CANCELLED, "interrupted by %s",
                     number == SIGINT    ? "SIGINT"
                     : number == SIGTERM ? "SIGTERM"
                                         : "SIGHUP");
}

void signals_finish(bool failed)
{
    atomic_store(&watch.finished, true);
    (void)sem_post(&watch.wake);
    (void)pthread_join(watch.thread, NULL);
    const int number = atomic_load(&watch.received);
    if (failed && number != 0) {
        die_of(number);
    }
}

/*
 * A job of three ranks for test_jobs.sh, in which a handler sends to a rank that has just died.
 *
 * Rank 0 rests while rank 1 sends it a message and rank 2 then exits, so that its next progress
 * finds both. Its handler passes the message on to rank 2. It then prints the loss. The ranks take
 * their turns by files in the working directory, since a message would need progress.
 */
#include "workload.h"

#include <faro/collective.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { RELAY, SENDER, VICTIM, TAG = 1 };

static void require(bool holds, const char *step)
{
    if (!holds) {
        (void)fprintf(stderr, "relay: cannot %s: %s\n", step, faro_error_message());
        _exit(1);
    }
}

static void nap(void)
{
    (void)nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static void announce(const char *event)
{
    FILE *file = fopen(event, "w");
    require(file != NULL && fclose(file) == 0, "make a file");
}

static void await(comm_engine_t *engine, const char *event)
{
    while (access(event, F_OK) != 0) {
        (void)engine->progress(engine);
        nap();
    }
}

static faro_status_t send_to(comm_engine_t *engine, int peer)
{
    return engine->send(engine, peer, TAG, NULL, 0, "word", sizeof "word", NULL, NULL);
}

/* A closed socket takes the first send, and refuses the second. */
static void pass_on(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    (void)arg;
    printf("rank %d: a message from rank %d\n", RELAY, message->source);
    (void)send_to(engine, VICTIM);
    (void)send_to(engine, VICTIM);
}

static void note_loss(comm_engine_t *engine, int peer, const char *reason, void *has_lost)
{
    (void)engine;
    printf("rank %d: lost rank %d: %s\n", RELAY, peer, reason);
    *(bool *)has_lost = true;
}

static void relay(comm_engine_t *engine, pid_t victim)
{
    static bool has_lost;
    require(engine->tag_register(engine, TAG, pass_on, NULL) == FARO_OK &&
                engine->watch_peers(engine, note_loss, &has_lost) == FARO_OK,
            "listen");
    await(engine, "victim-is-ready");
    await(engine, "sender-is-ready");
    /* A socket that had an event stays first in line until a poll has found it idle. */
    (void)engine->progress(engine);
    (void)engine->progress(engine);
    announce("relay-rests");
    while (kill(victim, 0) == 0) {
        nap();
    }
    while (!has_lost) {
        (void)engine->progress(engine);
    }
    require(fflush(stdout) == 0, "print");
    announce("relay-is-done");
}

int main(void)
{
    faro_context_t *ctx;
    require(faro_init(NULL, &ctx) == FARO_OK, "start");
    require(workload_run(ctx) == FARO_OK, "connect every pair by a shuffle");
    comm_engine_t *engine = faro_comm_engine(ctx);
    const int rank = faro_rank(ctx);
    const int64_t own = rank == VICTIM ? getpid() : 0;
    int64_t victim;
    require(faro_comm_allreduce(engine, &own, &victim, 1, FARO_INT64, FARO_REDUCE_MAX) == FARO_OK,
            "learn the victim's process");

    if (rank == RELAY) {
        relay(engine, (pid_t)victim);
    } else if (rank == SENDER) {
        announce("sender-is-ready");
        await(engine, "relay-rests");
        require(send_to(engine, RELAY) == FARO_OK, "send");
        announce("sender-has-sent");
        await(engine, "relay-is-done");
    } else {
        announce("victim-is-ready");
        await(engine, "sender-has-sent");
        _exit(0);
    }
    return faro_finalize(ctx) == FARO_ERR_PEER_LOST ? 0 : 1;
}

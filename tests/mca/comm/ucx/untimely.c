/*
 * A job for test_jobs.sh:  untimely relay | flood | latecomer    on three ranks
 *                          untimely hearsay                      on four
 *
 * Rank 2 dies at an awkward moment, and the others print what they learn. The ranks take their
 * turns by files in the working directory, since a message would need progress. There must be no
 * progress thread.
 */
#include "workload.h"

#include <faro/collective.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { VICTIM = 2, TAG = 1, LATENESS_MS = 100, FLOOD_SENDS = 64, FLOOD_SIZE = 1 << 20 };

typedef struct job {
    comm_engine_t *engine;
    int rank;
    pid_t victim;
    bool has_lost;
} job_t;

static void require(bool holds, const char *step)
{
    if (!holds) {
        (void)fprintf(stderr, "untimely: cannot %s: %s\n", step, faro_error_message());
        _exit(1);
    }
}

static void nap(long milliseconds)
{
    (void)nanosleep(&(struct timespec){.tv_nsec = milliseconds * 1000000}, NULL);
}

static void announce(const char *event)
{
    FILE *file = fopen(event, "w");
    require(file != NULL && fclose(file) == 0, "make a file");
}

static void rest_until(const char *event)
{
    while (access(event, F_OK) != 0) {
        nap(1);
    }
}

static void work_until(const job_t *job, const char *event)
{
    do {
        (void)job->engine->progress(job->engine);
        nap(1);
    } while (access(event, F_OK) != 0);
}

static void rest_until_the_death(const job_t *job)
{
    while (kill(job->victim, 0) == 0) {
        nap(1);
    }
}

static void work_until_the_loss(const job_t *job)
{
    while (!job->has_lost) {
        (void)job->engine->progress(job->engine);
    }
}

static void send_word(comm_engine_t *engine, int peer)
{
    (void)engine->send(engine, peer, TAG, NULL, 0, "word", sizeof "word", NULL, NULL);
}

/* A closed socket takes the first send, and refuses the second. */
static void send_twice(comm_engine_t *engine, int peer)
{
    send_word(engine, peer);
    send_word(engine, peer);
}

static void pass_on(comm_engine_t *engine, const faro_am_t *message, void *arg)
{
    (void)arg;
    printf("rank 0: a message from rank %d\n", message->source);
    send_twice(engine, VICTIM);
}

/* One progress of rank 0 finds a message and the death. Its handler sends to the dead rank. */
static void relay(job_t *job)
{
    comm_engine_t *engine = job->engine;
    if (job->rank == 0) {
        require(engine->tag_register(engine, TAG, pass_on, NULL) == FARO_OK, "listen");
        announce("0-rests");
        rest_until_the_death(job);
        work_until_the_loss(job);
        announce("0-knows");
    } else if (job->rank == 1) {
        rest_until("0-rests");
        send_word(engine, 0);
        announce("1-has-sent");
        rest_until("0-knows");
    } else {
        rest_until("1-has-sent");
    }
}

static void ignore(comm_engine_t *engine, faro_status_t status, void *arg)
{
    (void)engine;
    (void)status;
    (void)arg;
}

/* The sends must be eager, since the peer rests and answers none. */
static void swamp(comm_engine_t *engine, int peer)
{
    static char bytes[FLOOD_SIZE];
    for (int i = 0; i < FLOOD_SENDS; i++) {
        require(engine->send(engine, peer, TAG, NULL, 0, bytes, sizeof bytes, ignore, NULL) ==
                    FARO_OK,
                "send");
    }
}

/* Rank 0's socket to the victim is full. A last message keeps it from reading of the death first,
 * so it learns when it goes on writing. */
static void flood(job_t *job)
{
    comm_engine_t *engine = job->engine;
    if (job->rank == 0) {
        rest_until("2-rests");
        swamp(engine, VICTIM);
        announce("0-has-sent");
        rest_until_the_death(job);
    } else if (job->rank == VICTIM) {
        announce("2-rests");
        rest_until("0-has-sent");
        send_word(engine, 0);
    }
}

/* Rank 0 is already finalizing when rank 1, which knows of nothing, sends to it. */
static void latecomer(job_t *job)
{
    if (job->rank == 0) {
        work_until_the_loss(job);
        announce("0-finalizes");
    } else if (job->rank == 1) {
        announce("1-rests");
        rest_until("0-finalizes");
        nap(LATENESS_MS);
        send_twice(job->engine, 0);
    } else {
        rest_until("1-rests");
    }
}

/* Only rank 0 can find the death, but its word to rank 3 is stuck. Rank 1 hears it, and leaves. */
static void hearsay(job_t *job)
{
    if (job->rank == 0) {
        rest_until("3-rests");
        swamp(job->engine, 3);
        announce("0-has-sent");
        work_until_the_loss(job);
        rest_until("1-has-left");
    } else if (job->rank == 1) {
        work_until_the_loss(job);
        announce("1-knows");
    } else if (job->rank == VICTIM) {
        rest_until("0-has-sent");
    } else {
        announce("3-rests");
        rest_until("1-knows");
    }
}

static void note_loss(comm_engine_t *engine, int peer, const char *reason, void *arg)
{
    (void)engine;
    job_t *job = arg;
    if (!job->has_lost) {
        printf("rank %d: first lost rank %d: %s\n", job->rank, peer, reason);
    }
    job->has_lost = true;
}

/* Leaves every pair connected, and every socket idle. */
static void prepare(faro_context_t *ctx, job_t *job)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    *job = (job_t){.engine = engine, .rank = faro_rank(ctx)};
    require(workload_run(ctx) == FARO_OK, "shuffle");
    require(engine->watch_peers(engine, note_loss, job) == FARO_OK, "watch the peers");

    const int64_t own = job->rank == VICTIM ? getpid() : 0;
    int64_t victim;
    require(faro_comm_allreduce(engine, &own, &victim, 1, FARO_INT64, FARO_REDUCE_MAX) == FARO_OK,
            "learn the victim's process");
    job->victim = (pid_t)victim;

    static const char *const ready[] = {"0-is-ready", "1-is-ready", "2-is-ready", "3-is-ready"};
    announce(ready[job->rank]);
    for (int rank = 0; rank < faro_size(ctx); rank++) {
        work_until(job, ready[rank]);
    }
}

int main(int argc, char **argv)
{
    faro_context_t *ctx;
    require(faro_init(NULL, &ctx) == FARO_OK, "start");
    require(argc == 2, "run without a case");
    const bool is_hearsay = strcmp(argv[1], "hearsay") == 0;
    require(faro_size(ctx) == (is_hearsay ? 4 : 3), "run this case on so many ranks");
    job_t job;
    prepare(ctx, &job);
    if (is_hearsay) {
        hearsay(&job);
    } else if (strcmp(argv[1], "relay") == 0) {
        relay(&job);
    } else if (strcmp(argv[1], "flood") == 0) {
        flood(&job);
    } else {
        latecomer(&job);
    }
    if (job.rank == VICTIM) {
        _exit(0);
    }
    work_until_the_loss(&job);
    printf("rank %d: finalize: %s\n", job.rank, faro_status_string(faro_finalize(ctx)));
    if (job.rank == 1) {
        announce("1-has-left");
    }
    return 0;
}

/*
 * Takes each rank through the checks, and pools the verdicts:
 *
 *     check -> barrier -> pooling -> rank 0 prints the worst verdict -> next check
 */
#include "run.h"

#include "pool.h"
#include "report.h"
#include "watchdog.h"

#include <faro/bootstrap.h>

#include <stdio.h>
#include <stdlib.h>

/* Messages come first: everything else rests on them, so a fault there is named for what it is. */
static const promise_t *const tables[] = {
    message_promises,  progress_promises, collective_promises, datatype_promises,
    transfer_promises, region_promises,   exchange_promises,   life_promises,
};

static const promise_t init_promise = {"life", "initialising returns", NULL, 1};

/* A rank's probe and watchdog last until its context has been finalized. */
typedef struct rank {
    struct rank *next;
    probe_t probe;
    watchdog_t watchdog;
} rank_t;

typedef struct run {
    const run_config_t *config;
    rank_t starter; /* watches the initialising, when there is no rank yet */
    pthread_mutex_t lock;
    rank_t *ranks;
} run_t;

static void begin(probe_t *probe, const promise_t *promise)
{
    pthread_mutex_lock(&probe->lock);
    probe->promise = promise;
    pthread_mutex_unlock(&probe->lock);
    probe->patience = PATIENCE_USUAL;
    probe->tag++;
    awaiting(probe, NULL, NULL, 0);
    report_crashes_as(promise, probe->rank);
}

static void hold_to(probe_t *probe, const promise_t *promise, bool counts)
{
    begin(probe, promise);
    if (probe->size < promise->min_ranks) {
        skip(probe, "it takes more ranks");
    } else {
        promise->check(probe);
    }
    meet(probe);
    stop_listening(probe);

    verdict_t verdict = pool_verdicts(probe);
    if (counts) {
        report_verdict(promise, &verdict, probe->rank == 0);
    }
    /* After a breach the engine may still be using those bytes: they stay. */
    probe->tainted |= verdict.outcome == OUTCOME_BREACH;
    if (!probe->tainted) {
        free_scratch(probe, KEPT_SIZE);
    }
}

static void on_lost(comm_engine_t *engine, int peer, const char *reason, void *arg)
{
    (void)engine;
    expect(arg, false, "rank %d was reported lost: %s", peer, reason);
}

static faro_status_t enlist(run_t *run, faro_context_t *ctx, probe_t **probe)
{
    rank_t *rank = calloc(1, sizeof *rank);
    if (rank == NULL) {
        return faro_fail_no_memory("a rank's probe");
    }
    int me = faro_rank(ctx);
    int size = faro_size(ctx);
    rank->probe = (probe_t){
        .ctx = ctx,
        .engine = faro_comm_engine(ctx),
        .rank = me,
        .size = size,
        .next = (me + 1) % size,
        .previous = (me + size - 1) % size,
        .huge = run->config->huge,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .promise = &init_promise,
        .verdict.rank = me,
        .patience = PATIENCE_USUAL,
    };
    faro_status_t status = watchdog_start(&rank->probe, run->config->timeout_s, &rank->watchdog);
    if (status != FARO_OK) {
        free(rank);
        return status;
    }

    pthread_mutex_lock(&run->lock);
    rank->next = run->ranks;
    run->ranks = rank;
    pthread_mutex_unlock(&run->lock);
    run->starter.watchdog.stop = true;
    *probe = &rank->probe;
    return FARO_OK;
}

static faro_status_t rank_main(faro_context_t *ctx, void *arg)
{
    probe_t *probe;
    if (enlist(arg, ctx, &probe) != FARO_OK) {
        faro_abort(ctx, EXIT_TROUBLE, faro_error_message());
    }
    comm_engine_t *engine = probe->engine;
    bool threads = engine->attributes(engine)->capabilities & FARO_COMM_CAP_ONE_PROCESS;

    if (probe->rank == 0) {
        printf("Checking %s on %d rank%s\n", faro_components(ctx), probe->size,
               probe->size == 1 ? "" : "s");
        fflush(stdout);
    }
    must(probe, engine->watch_peers(engine, on_lost, probe), "watch_peers");
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const promise_t *promise = tables[i]; promise->text != NULL; promise++) {
            hold_to(probe, promise, probe->rank == 0 || !threads);
        }
    }

    begin(probe, &finalize_promise);
    finalize_promise.check(probe);
    awaiting(probe, "the component's finalize", NULL, 0);
    pthread_mutex_lock(&probe->lock);
    probe->ctx = NULL;
    pthread_mutex_unlock(&probe->lock);
    return FARO_OK;
}

/* No rank can hear from another any more, so each speaks for itself, and one that fails here gives
 * the launcher its exit status. */
static int conclude(run_t *run, faro_status_t status)
{
    bool has_rank_0 = false;

    expect(&run->ranks->probe, status == FARO_OK, "faro_finalize failed: %s", faro_error_message());
    for (rank_t *rank = run->ranks; rank != NULL; rank = rank->next) {
        if (rank->probe.verdict.outcome == OUTCOME_BREACH) {
            report_and_abort(&rank->probe);
        }
        has_rank_0 |= rank->probe.rank == 0;
    }
    while (run->ranks != NULL) {
        rank_t *rank = run->ranks;
        run->ranks = rank->next;
        watchdog_stop(&rank->watchdog);
        free_scratch(&rank->probe, 0);
        free(rank);
    }
    /* Were another rank to exit with a failure, the launcher might cut rank 0's report short. */
    if (!has_rank_0) {
        return EXIT_SUCCESS;
    }
    report_verdict(&finalize_promise, &(verdict_t){.outcome = OUTCOME_KEPT}, true);
    return report_close() ? EXIT_BREACH : EXIT_SUCCESS;
}

static size_t count_promises(void)
{
    size_t count = 1; /* finalize_promise */
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const promise_t *promise = tables[i]; promise->text != NULL; promise++) {
            count++;
        }
    }
    return count;
}

int run_checks(const run_config_t *config)
{
    run_t run = {
        .config = config,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .starter.probe = {.rank = -1,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .promise = &init_promise,
                          .verdict.rank = -1,
                          .awaited = "faro_init",
                          .patience = PATIENCE_LONG},
    };

    report_expect(count_promises());
    faro_launcher_t launcher;
    report_crashes_as(&init_promise, faro_launcher_detect(&launcher) ? launcher.rank : -1);
    faro_status_t status =
        watchdog_start(&run.starter.probe, config->timeout_s, &run.starter.watchdog);
    if (status == FARO_OK) {
        status = faro_run(config->options, config->threads, rank_main, &run);
        watchdog_stop(&run.starter.watchdog);
    }
    if (run.ranks == NULL) {
        fprintf(stderr, "faro_conform: %s\n", faro_error_message());
        return EXIT_TROUBLE;
    }
    return conclude(&run, status);
}

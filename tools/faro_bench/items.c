/*
 * faro_bench items: rounds of 8-byte items through the aggregator, and through MPI by hand.
 *
 * For each count of items, the methods take turns, and the first turn moves on from repetition to
 * repetition. A run's time is that of its slowest rank, and a method's figure is its median run.
 */
#include "tools/faro_bench/items.h"

#include "tools/faro_bench/pages.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

/* The baseline exchanges a round at once, and in each of these steps that is smaller. */
static const size_t steps[] = {4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB};

/* Small rounds are repeated within a run, up to either of these. */
#define ITEMS_IN_A_RUN (16 * MIB)
#define ROUNDS_IN_A_RUN ((size_t)20000)

enum { MAX_ENTRANTS = 2 + COUNT_OF(steps) };

typedef struct entrant {
    const char *name;
    faro_status_t (*run)(const items_trial_t *trial, tally_t *tally);
    size_t step;     /* 0 for Faro */
    double *seconds; /* of each repetition */
} entrant_t;

static size_t choose_entrants(const job_t *job, size_t items, entrant_t *entrants)
{
    size_t count = 0;
    entrants[count++] = (entrant_t){.name = "faro", .run = items_run_faro};
    for (size_t i = 0; i <= COUNT_OF(steps) && job->no_mpi == NULL; i++) {
        const size_t step = i == 0 ? items : steps[i - 1];
        /* MPI_Alltoallv counts in ints. */
        if ((i == 0 || step < items) && step <= INT_MAX / (size_t)job->size) {
            entrants[count++] =
                (entrant_t){.name = "alltoallv", .run = items_run_alltoallv, .step = step};
        }
    }
    return count;
}

static faro_status_t verify(const items_trial_t *trial, const char *method, tally_t consumed)
{
    const job_t *job = trial->job;
    tally_t made = {0};
    uint64_t key = trial->first_key;
    for (size_t i = 0; i < trial->rounds * trial->items; i++) {
        const uint64_t item = item_next(&key);
        tally_add(&made, (uint32_t)item_rank(item, job->size), item);
    }
    uint64_t sums[] = {made.messages, made.checksum, consumed.messages, consumed.checksum};
    const faro_status_t status =
        faro_comm_allreduce(job->engine, sums, sums, COUNT_OF(sums), FARO_UINT64, FARO_REDUCE_SUM);
    if (status == FARO_OK && (sums[0] != sums[2] || sums[1] != sums[3])) {
        return faro_fail(FARO_ERR_CORRUPT,
                         "wrong checksum from %s in rounds of %zu items: expected %" PRIu64
                         " items that sum to %016" PRIx64 ", consumed %" PRIu64
                         " that sum to %016" PRIx64,
                         method, trial->items, sums[0], sums[1], sums[2], sums[3]);
    }
    return status;
}

static faro_status_t time_run(items_trial_t trial, const entrant_t *entrant, double *seconds)
{
    job_t *job = trial.job;
    workload_t keys = {0};
    workload_renew(&keys, job);
    trial.first_key = workload_for(&keys, job, entrant->name).first_key;
    trial.step = entrant->step;

    job_settle(job);
    faro_status_t status = job_line_up(job);
    if (status != FARO_OK) {
        return status;
    }
    tally_t consumed = {0};
    const double start = seconds_now();
    status = entrant->run(&trial, &consumed);
    *seconds = seconds_now() - start;
    if (status != FARO_OK) {
        return status;
    }
    job_meet(job);
    /* Checking takes a core, so it comes after every rank's clock has stopped. */
    status = job_max(job, 1, seconds);
    trial.first_key = keys.first_key;
    return status == FARO_OK ? verify(&trial, entrant->name, consumed) : status;
}

static int compare_seconds(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report_entrants(const items_trial_t *trial, const entrant_t *entrants, size_t count)
{
    const size_t repetitions = trial->job->options->repetitions;
    const double to_us = 1e6 / (double)trial->rounds;
    for (const entrant_t *entrant = entrants; entrant < entrants + count; entrant++) {
        qsort(entrant->seconds, repetitions, sizeof *entrant->seconds, compare_seconds);
        const double median = entrant->seconds[repetitions / 2];
        const bool is_faro = entrant == entrants;
        const field_t row[] = {
            field_count("items", trial->items),
            field_count("rounds", trial->rounds),
            field_text("method", entrant->name),
            field_real("step", 0, is_faro ? NAN : (double)entrant->step),
            field_real("median_us", 2, median * to_us),
            field_real("best_us", 2, entrant->seconds[0] * to_us),
            field_real("faro_ratio", 2,
                       is_faro ? NAN : median / entrants->seconds[repetitions / 2]),
        };
        report_row(trial->job->report, COUNT_OF(row), row);
    }
}

static faro_status_t take_turns(const items_trial_t *trial, const entrant_t *entrants, size_t count)
{
    const options_t *options = trial->job->options;
    for (size_t pass = 0; pass < options->warmups + options->repetitions; pass++) {
        for (size_t turn = 0; turn < count; turn++) {
            const entrant_t *entrant = &entrants[(turn + pass) % count];
            const size_t repetition = pass > options->warmups ? pass - options->warmups : 0;
            const faro_status_t status = time_run(*trial, entrant, &entrant->seconds[repetition]);
            if (status != FARO_OK) {
                return status;
            }
        }
    }
    report_entrants(trial, entrants, count);
    return FARO_OK;
}

static faro_status_t run_count(job_t *job, size_t items)
{
    const options_t *options = job->options;
    entrant_t entrants[MAX_ENTRANTS];
    const size_t count = choose_entrants(job, items, entrants);
    double *seconds = calloc(count * options->repetitions, sizeof *seconds);
    if (seconds == NULL) {
        return faro_fail_no_memory("the times");
    }
    size_t step = 0;
    for (size_t i = 0; i < count; i++) {
        entrants[i].seconds = seconds + i * options->repetitions;
        step = MAX_OF(step, entrants[i].step);
    }
    /* Only the pages that items reach take memory. */
    const size_t room = step * (size_t)job->size;
    unsigned char *pages = NULL;
    faro_status_t status = pages_map(2 * room * sizeof(uint64_t), &pages);
    if (status == FARO_OK) {
        const size_t rounds = MAX_OF(1, MIN_OF(ITEMS_IN_A_RUN / items, ROUNDS_IN_A_RUN));
        const items_trial_t trial = {.job = job,
                                     .items = items,
                                     .rounds = options->rounds > 0 ? options->rounds : rounds,
                                     .send = (uint64_t *)(void *)pages,
                                     .receive = (uint64_t *)(void *)pages + room};
        status = take_turns(&trial, entrants, count);
    }
    pages_unmap(pages, 2 * room * sizeof(uint64_t));
    free(seconds);
    return status;
}

static faro_status_t run_rank(job_t *job, void *arg)
{
    (void)arg;
    const options_t *options = job->options;
    const field_t settings[] = {
        field_real("ranks", 0, job->size),
        field_count("repetitions", options->repetitions),
    };
    report_settings(job->report, COUNT_OF(settings), settings);
    if (job->no_mpi != NULL) {
        report_note(job->report, "no MPI baselines: %s", job->no_mpi);
    }
    faro_status_t status = FARO_OK;
    for (size_t i = 0; i < options->items.count && status == FARO_OK; i++) {
        status = run_count(job, options->items.values[i]);
    }
    return status;
}

faro_status_t bench_items(const options_t *options, report_t *report)
{
    return job_run(options, options->threads, report, run_rank, NULL);
}

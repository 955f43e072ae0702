/*
 * faro_bench writers: the ways in which programs write, each beside the same messages from one
 * writer, with the growth of resident memory. Every run has a context of its own, with one rank.
 */
#include "tools/faro_bench/job.h"
#include "tools/faro_bench/proc.h"

#include <pthread.h>
#include <stdlib.h>

/* How many messages a writer inserts before the next does. */
enum { TURN = 100, MOST_THREADS = 32 };

typedef struct pattern {
    const char *name;
    const char *limit;
    size_t mib;
    size_t message_size; /* at least 8 */
    uint32_t partitions;
    uint32_t shufflers;
    uint32_t writers;
    /* With none, the calling thread writes. With fewer than writers, each ends before the next. */
    uint32_t threads;
    uint32_t flush_every;
} pattern_t;

static const pattern_t patterns[] = {
    {"200-writers", "256M", 618, 100, 256, 1, 200, 0, 0},
    {"32-threads", "64M", 494, 100, 256, 1, MOST_THREADS, MOST_THREADS, 0},
    {"300-shufflers", "256M", 618, 100, 256, 300, 1, 0, 0},
    {"700-shufflers", "64M", 11, 100, 256, 700, 1, 0, 0},
    {"1000-brief-threads", "64M", 15, 100, 256, 1, 1000, 1, 0},
    {"100000-partitions", "0", 16, 16, 100000, 1, 1, 0, 1000},
    {"50000-writers", "0", 40, 100, 256, 1, 50000, 0, 0},
    {"flush-each", "64M", 128, 100, 256, 1, 1, 0, 1},
};

typedef struct trial {
    pattern_t pattern;
    size_t each; /* messages of one writer */
    faro_shuffler_t **shufflers;
} trial_t;

typedef struct worker {
    const trial_t *trial;
    uint32_t writer;
    pthread_t thread;
    faro_failure_t failure;
} worker_t;

static uint32_t partition_of(const pattern_t *pattern, uint64_t number)
{
    return (uint32_t)((number * UINT64_C(0x9e3779b97f4a7c15) >> 32) * pattern->partitions >> 32);
}

/* Messages are numbered from 0, across all shufflers and writers. */
static faro_status_t write_turn(const trial_t *trial, uint32_t shuffler, uint32_t number,
                                size_t first)
{
    const pattern_t *pattern = &trial->pattern;
    faro_writer_t *writer;
    faro_status_t status = pattern->threads > 0
                               ? faro_shuffler_thread_writer(trial->shufflers[shuffler], &writer)
                               : faro_shuffler_writer(trial->shufflers[shuffler], number, &writer);
    uint64_t message[16] = {0};
    for (size_t i = first; i < MIN_OF(first + TURN, trial->each) && status == FARO_OK; i++) {
        message[0] = ((uint64_t)shuffler * pattern->writers + number) * trial->each + i;
        status = faro_writer_insert(writer, partition_of(pattern, message[0] * message[0]), NULL, 0,
                                    message, pattern->message_size);
        if (status == FARO_OK && pattern->flush_every > 0 && (i + 1) % pattern->flush_every == 0) {
            status = faro_writer_flush(writer);
        }
    }
    return status;
}

static faro_status_t write_some(const trial_t *trial, uint32_t first_writer, uint32_t end)
{
    faro_status_t status = FARO_OK;
    for (size_t first = 0; first < trial->each && status == FARO_OK; first += TURN) {
        for (uint32_t shuffler = 0; shuffler < trial->pattern.shufflers; shuffler++) {
            for (uint32_t writer = first_writer; writer < end && status == FARO_OK; writer++) {
                status = write_turn(trial, shuffler, writer, first);
            }
        }
    }
    return status;
}

static void *work(void *arg)
{
    worker_t *worker = arg;
    faro_failure_keep_first(&worker->failure,
                            write_some(worker->trial, worker->writer, worker->writer + 1));
    return NULL;
}

static faro_status_t write_on_threads(const trial_t *trial, uint32_t first_writer)
{
    worker_t *workers = calloc(trial->pattern.threads, sizeof workers[0]);
    if (workers == NULL) {
        return faro_fail_no_memory("the threads");
    }
    faro_failure_t failure = {0};
    uint32_t count = 0;
    for (; count < trial->pattern.threads; count++) {
        workers[count] = (worker_t){.trial = trial, .writer = first_writer + count};
        const int error = pthread_create(&workers[count].thread, NULL, work, &workers[count]);
        if (error != 0) {
            faro_failure_keep_first(&failure, faro_fail_errno(error, "cannot start a thread"));
            break;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        (void)pthread_join(workers[i].thread, NULL); /* it is ours, and joined once */
        faro_failure_keep_first(&failure, faro_failure_raise(&workers[i].failure));
    }
    free(workers);
    return faro_failure_raise(&failure);
}

static faro_status_t write_all(const trial_t *trial)
{
    const pattern_t *pattern = &trial->pattern;
    if (pattern->threads == 0) {
        return write_some(trial, 0, pattern->writers);
    }
    faro_status_t status = FARO_OK;
    for (uint32_t first = 0; first < pattern->writers && status == FARO_OK;
         first += pattern->threads) {
        status = write_on_threads(trial, first);
    }
    return status;
}

/* Adds up the numbers of the messages that are in their own partitions. */
static faro_status_t read_all(const pattern_t *pattern, faro_shuffler_t *shuffler, uint64_t *sum)
{
    faro_status_t status = faro_shuffler_wait(shuffler, FARO_FOREVER);
    for (uint32_t partition = 0; partition < pattern->partitions && status == FARO_OK;
         partition++) {
        faro_reader_t *reader;
        status = faro_shuffler_extract(shuffler, partition, &reader);
        if (status != FARO_OK) {
            return status;
        }
        for (faro_message_t message; (status = faro_reader_next(reader, &message)) == FARO_OK;) {
            const uint64_t number = *(const uint64_t *)message.payload;
            *sum += partition_of(pattern, number * number) == partition ? number + 1 : 0;
        }
        faro_reader_close(reader);
        status = status == FARO_END ? FARO_OK : status;
    }
    return status;
}

/* The context destroys the shufflers. */
static faro_status_t shuffle(faro_context_t *ctx, const trial_t *trial, bool is_spoiled)
{
    const pattern_t *pattern = &trial->pattern;
    faro_status_t status = FARO_OK;
    for (uint32_t i = 0; i < pattern->shufflers && status == FARO_OK; i++) {
        status = faro_shuffler_create(ctx, i, pattern->partitions, NULL, &trial->shufflers[i]);
    }
    status = status == FARO_OK ? write_all(trial) : status;
    for (uint32_t i = 0; i < pattern->shufflers && status == FARO_OK; i++) {
        status = faro_shuffler_insert_finished(trial->shufflers[i]);
    }
    uint64_t sum = is_spoiled;
    for (uint32_t i = 0; i < pattern->shufflers && status == FARO_OK; i++) {
        status = read_all(pattern, trial->shufflers[i], &sum);
    }
    const uint64_t count = trial->each * pattern->shufflers * pattern->writers;
    return status == FARO_OK && sum != count * (count + 1) / 2
               ? faro_fail(FARO_ERR_CORRUPT, "wrong checksum from faro with %s", pattern->name)
               : status;
}

typedef struct outcome {
    double seconds;
    double growth;
    size_t limit;
} outcome_t;

static faro_status_t init(const options_t *options, const char *limit, faro_context_t **ctx)
{
    faro_cli_t cli = FARO_CLI_INIT;
    faro_status_t status = faro_cli_set(&cli, "memory_limit", limit);
    for (size_t i = 0; i < options->cli.options.num_settings && status == FARO_OK; i++) {
        status = faro_cli_set(&cli, options->cli.settings[i].name, options->cli.settings[i].value);
    }
    status = status == FARO_OK ? faro_init_threads(&cli.options, 1, ctx) : status;
    faro_cli_release(&cli);
    return status;
}

/* Keeps the best time, and the worst growth. */
static faro_status_t run_trial(const options_t *options, report_t *report, trial_t trial,
                               outcome_t *outcome)
{
    faro_context_t *ctx;
    const faro_status_t status = init(options, trial.pattern.limit, &ctx);
    if (status != FARO_OK) {
        return status;
    }
    report_job(report, ctx);
    outcome->limit = faro_memory_limit(faro_buffer_manager(ctx), FARO_MEMORY_HOST);
    proc_forget_peak();
    const double resident = proc_own_size("VmRSS");
    const double start = seconds_now();
    trial.shufflers = calloc(trial.pattern.shufflers, sizeof(faro_shuffler_t *));
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, trial.shufflers != NULL
                                          ? shuffle(ctx, &trial, options->spoil != NULL)
                                          : faro_fail_no_memory("the shufflers"));
    outcome->seconds = fmin(outcome->seconds, seconds_now() - start);
    outcome->growth = fmax(outcome->growth, proc_own_size("VmHWM") - resident);
    free(trial.shufflers);
    faro_failure_keep_first(&failure, faro_finalize(ctx));
    return faro_failure_raise(&failure);
}

static faro_status_t run_pattern(const options_t *options, report_t *report,
                                 const pattern_t *pattern)
{
    const size_t writers = (size_t)pattern->shufflers * pattern->writers;
    const size_t bytes = MIN_OF(pattern->mib * MIB, options->bytes);
    const trial_t trial = {*pattern, MAX_OF(bytes / pattern->message_size / writers, 1), NULL};
    trial_t alone = {*pattern, trial.each * writers, NULL};
    alone.pattern.shufflers = alone.pattern.writers = 1;
    alone.pattern.threads = alone.pattern.flush_every = 0;

    outcome_t many = {NAN, NAN, 0};
    outcome_t one = many;
    for (size_t round = 0; round < options->repetitions; round++) {
        faro_status_t status = run_trial(options, report, trial, &many);
        if (status != FARO_OK || (status = run_trial(options, report, alone, &one)) != FARO_OK) {
            return status;
        }
    }
    const field_t row[] = {
        field_real("data_mib", 0, (double)(alone.each * pattern->message_size) / MIB),
        field_real("limit_mib", 0, (double)many.limit / MIB),
        field_real("peak_growth_mib", 0, many.growth / MIB),
        field_real("best_ms", 1, many.seconds * 1e3),
        field_real("one_writer_ms", 1, one.seconds * 1e3),
        field_real("slowdown", 2, many.seconds / one.seconds),
        field_text("pattern", pattern->name),
    };
    report_row(report, COUNT_OF(row), row);
    return FARO_OK;
}

faro_status_t bench_writers(const options_t *options, report_t *report)
{
    faro_status_t status = FARO_OK;
    for (size_t i = 0; i < COUNT_OF(patterns) && status == FARO_OK; i++) {
        status = run_pattern(options, report, &patterns[i]);
    }
    return status;
}

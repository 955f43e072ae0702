/*
 * faro_bench engine: the same loops on Faro's engine and on the bare libraries, between two ranks.
 *
 * The libraries take turns in many short rounds. Rank 0 keeps the time, the best round counts, and
 * every round's data is checked.
 */
#include "tools/faro_bench/library.h"
#include "tools/faro_bench/pages.h"

#include <math.h>

enum { ROUND_TRIPS = 256, BURSTS = 32, MAX_TRANSFERS = 256, ROUND_BYTES = 16 * MIB };

static const library_t *const libraries[] = {&library_faro, &library_mpi, &library_ucp,
                                             &library_ucp_multi};
static const char *const window_names[NUM_WINDOW_KINDS] = {"ordinary", "allocated"};

typedef enum test_id { TEST_LATENCY, TEST_RATE, TEST_GET, TEST_PUT } test_id_t;

static const struct {
    const char *name, *unit;
} tests[] = {
    [TEST_LATENCY] = {"latency", "us"},
    [TEST_RATE] = {"rate", "M/s"},
    [TEST_GET] = {"get", "GiB/s"},
    [TEST_PUT] = {"put", "GiB/s"},
};

typedef struct entrant {
    const library_t *library;
    void *self;
    window_t window;
    bool exposed;
    double best;
} entrant_t;

/* The first entrant is Faro. */
typedef struct contest {
    job_t *job;
    entrant_t entrants[COUNT_OF(libraries)];
    size_t count;
} contest_t;

static bool is_transfer(test_id_t test)
{
    return test == TEST_GET || test == TEST_PUT;
}

static size_t transfers_in_round(size_t size)
{
    const size_t fit = ROUND_BYTES / size;
    return fit < 1 ? 1 : fit > MAX_TRANSFERS ? MAX_TRANSFERS : fit;
}

static faro_status_t send_words(const entrant_t *entrant, size_t count, cursor_t *cursor)
{
    faro_status_t status = FARO_OK;
    for (size_t i = 0; i < count && status == FARO_OK; i++) {
        cursor_advance(cursor);
        status = entrant->library->send(entrant->self, cursor->key);
    }
    return status;
}

/* Rank 0 sends `burst` messages and rank 1 answers with one, until the workload is sent. */
static faro_status_t converse(const entrant_t *entrant, int rank, const workload_t *workload,
                              size_t burst, tally_t *tally)
{
    const size_t own = rank == 0 ? burst : 1;
    cursor_t cursor = cursor_start(workload);
    faro_status_t status = FARO_OK;
    for (size_t sent = 0; sent < workload->messages && status == FARO_OK; sent += own) {
        if (rank == 1) {
            status = entrant->library->await(entrant->self, burst, tally);
        }
        if (status == FARO_OK) {
            status = send_words(entrant, own, &cursor);
        }
        if (rank == 0 && status == FARO_OK) {
            status = entrant->library->await(entrant->self, 1, tally);
        }
    }
    return status;
}

/* Rank 0 transfers, one at a time. Rank 1 polls, as a target may have to, until told to stop. */
static faro_status_t move_window(const entrant_t *entrant, int rank, bool put)
{
    const library_t *library = entrant->library;
    if (rank == 1) {
        return library->await(entrant->self, 1, &(tally_t){0});
    }
    faro_status_t status = FARO_OK;
    for (size_t left = transfers_in_round(entrant->window.size); left > 0 && status == FARO_OK;
         left--) {
        status = library->transfer(entrant->self, &entrant->window, put);
    }
    return status == FARO_OK ? library->send(entrant->self, 0) : status;
}

/* What this rank sends in one round. */
static workload_t plan_round(job_t *job, const entrant_t *entrant, test_id_t test)
{
    workload_t workload = {.message_size = sizeof(uint64_t), .partitions = 1};
    if (is_transfer(test)) {
        workload.message_size = entrant->window.size;
        workload.messages = job->rank == (test == TEST_PUT ? 0 : 1) ? 1 : 0;
    } else if (test == TEST_RATE) {
        workload.messages = job->rank == 0 ? BURSTS * LIBRARY_BURST : BURSTS;
    } else {
        workload.messages = ROUND_TRIPS;
    }
    workload_renew(&workload, job);
    return workload;
}

static faro_status_t run_round(job_t *job, const entrant_t *entrant, test_id_t test,
                               double *seconds)
{
    const window_t *window = &entrant->window;
    const workload_t planned = plan_round(job, entrant, test);
    const workload_t workload = workload_for(&planned, job, entrant->library->name);
    if (is_transfer(test) && workload.messages > 0) {
        cursor_t cursor = cursor_start(&workload);
        cursor_advance(&cursor);
        message_fill(window->address, window->size, cursor.key);
    }
    job_meet(job);
    faro_status_t status = job_line_up(job);
    if (status != FARO_OK) {
        return status;
    }

    tally_t read = {0};
    const double start = seconds_now();
    status = is_transfer(test) ? move_window(entrant, job->rank, test == TEST_PUT)
                               : converse(entrant, job->rank, &workload,
                                          test == TEST_RATE ? LIBRARY_BURST : 1, &read);
    *seconds = seconds_now() - start;
    if (status == FARO_OK) {
        job_meet(job);
    }

    if (is_transfer(test) && workload.messages == 0) {
        message_read(window->address, window->size, 0, &read);
    }
    return status == FARO_OK ? workload_verify(&planned, job, entrant->library->name, read)
                             : status;
}

static double figure_of(const entrant_t *entrant, test_id_t test)
{
    if (is_transfer(test)) {
        const size_t size = entrant->window.size;
        return (double)(size * transfers_in_round(size)) / GIB / entrant->best;
    }
    return test == TEST_RATE ? BURSTS * LIBRARY_BURST / entrant->best / 1e6
                             : entrant->best / (2 * ROUND_TRIPS) * 1e6;
}

static void report_entrant(const contest_t *contest, const entrant_t *entrant, test_id_t test)
{
    const entrant_t *faro = &contest->entrants[0];
    const double figure = figure_of(entrant, test);
    const field_t row[] = {
        field_text("test", tests[test].name),
        field_count("size", is_transfer(test) ? entrant->window.size : sizeof(uint64_t)),
        field_text("memory", is_transfer(test) ? window_names[entrant->window.kind] : NULL),
        field_text("library", entrant->library->name),
        field_real("value", 3, figure),
        field_text("unit", tests[test].unit),
        field_real("faro_ratio", 2, entrant == faro ? NAN : figure_of(faro, test) / figure),
    };
    report_row(contest->job->report, COUNT_OF(row), row);
}

static faro_status_t run_test(contest_t *contest, test_id_t test)
{
    const options_t *options = contest->job->options;
    entrant_t *able[COUNT_OF(libraries)];
    size_t count = 0;
    for (size_t i = 0; i < contest->count; i++) {
        contest->entrants[i].best = NAN;
        if (!is_transfer(test) || contest->entrants[i].exposed) {
            able[count++] = &contest->entrants[i];
        }
    }
    for (size_t round = 0; round < options->warmups + options->repetitions; round++) {
        for (size_t i = 0; i < count; i++) {
            entrant_t *entrant = able[(i + round) % count];
            double seconds;
            faro_status_t status = run_round(contest->job, entrant, test, &seconds);
            if (status != FARO_OK) {
                return status;
            }
            if (round >= options->warmups) {
                entrant->best = fmin(entrant->best, seconds);
            }
        }
    }
    for (size_t i = 0; i < count; i++) {
        report_entrant(contest, able[i], test);
    }
    return FARO_OK;
}

static faro_status_t expose(job_t *job, entrant_t *entrant, window_kind_t kind, size_t size)
{
    unsigned char *pages = NULL;
    faro_status_t status = kind == WINDOW_ORDINARY ? pages_map(size, &pages) : FARO_OK;
    entrant->window = (window_t){.kind = kind, .size = size, .address = pages};
    if (status == FARO_OK) {
        status = entrant->library->expose(entrant->self, &entrant->window);
    }
    entrant->exposed = status == FARO_OK;
    if (status == FARO_ERR_NOT_SUPPORTED) {
        report_note(job->report, "no %s baseline on %s memory: %s", entrant->library->name,
                    window_names[kind], faro_error_message());
        return FARO_OK;
    }
    return status;
}

static faro_status_t withdraw(const entrant_t *entrant)
{
    const window_t *window = &entrant->window;
    faro_status_t status =
        entrant->exposed ? entrant->library->withdraw(entrant->self, window) : FARO_OK;
    if (window->kind == WINDOW_ORDINARY) {
        pages_unmap(window->address, window->size);
    }
    return status;
}

static faro_status_t run_transfers(contest_t *contest, window_kind_t kind, size_t size)
{
    faro_status_t status = FARO_OK;
    for (size_t i = 0; i < contest->count && status == FARO_OK; i++) {
        status = expose(contest->job, &contest->entrants[i], kind, size);
    }
    for (test_id_t test = TEST_GET; test <= TEST_PUT && status == FARO_OK; test++) {
        status = run_test(contest, test);
    }
    for (size_t i = 0; i < contest->count && status == FARO_OK; i++) {
        status = withdraw(&contest->entrants[i]);
    }
    return status;
}

static faro_status_t open_libraries(contest_t *contest)
{
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        entrant_t *entrant = &contest->entrants[contest->count];
        entrant->library = libraries[i];
        faro_status_t status = libraries[i]->open(contest->job, &entrant->self);
        if (status == FARO_OK) {
            contest->count++;
        } else if (status == FARO_ERR_NOT_SUPPORTED && i > 0) {
            report_note(contest->job->report, "no %s baseline: %s", libraries[i]->name,
                        faro_error_message());
        } else {
            return status;
        }
    }
    return FARO_OK;
}

static faro_status_t run_rank(job_t *job, void *arg)
{
    (void)arg;
    const options_t *options = job->options;
    if (job->size != 2) {
        return faro_fail(FARO_ERR_INVALID, "engine needs 2 ranks, and this job has %d", job->size);
    }
    const field_t settings[] = {
        field_count("ranks", 2),
        field_text("mpi_thread_level", options->single_thread ? "single" : "multiple"),
        field_count("repetitions", options->repetitions),
    };
    report_settings(job->report, COUNT_OF(settings), settings);

    contest_t contest = {.job = job};
    faro_status_t status = open_libraries(&contest);
    for (test_id_t test = TEST_LATENCY; test <= TEST_RATE && status == FARO_OK; test++) {
        status = run_test(&contest, test);
    }
    for (size_t i = 0; i < options->sizes.count; i++) {
        for (window_kind_t kind = 0; kind < NUM_WINDOW_KINDS && status == FARO_OK; kind++) {
            status = run_transfers(&contest, kind, options->sizes.values[i]);
        }
    }
    for (size_t i = 0; i < contest.count && status == FARO_OK; i++) {
        status = contest.entrants[i].library->close(contest.entrants[i].self);
    }
    return status;
}

faro_status_t bench_engine(const options_t *options, report_t *report)
{
    return job_run(options, options->threads, report, run_rank, NULL);
}

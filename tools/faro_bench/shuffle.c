/*
 * faro_bench shuffle: one workload through Faro and through its baselines.
 *
 * For each message size, every method at every partition count takes its turn in each round, and
 * the first turn moves on from round to round, so that drift hits all alike. A run's time is that
 * of its slowest rank, and a method's figure is its best run.
 */
#include "tools/faro_bench/method.h"
#include "tools/faro_bench/pages.h"

#include <math.h>

static const method_t *const methods[NUM_METHODS] = {
    [METHOD_FARO] = &method_faro,   [METHOD_STREAM] = &method_stream,
    [METHOD_LOCAL] = &method_local, [METHOD_ALLTOALLV] = &method_alltoallv,
    [METHOD_STEPS] = &method_steps, [METHOD_PACKED] = &method_packed,
    [METHOD_PAIRS] = &method_pairs,
};

/* Which is fastest depends on the processor's caches, so a method with steps tries them all. */
static const size_t step_sizes[] = {128 * KIB, 512 * KIB, 2 * MIB};

/* One message size at one partition count. */
typedef struct heat {
    workload_t workload;
    layout_t layout;
    double best[NUM_METHODS];
    double worst[NUM_METHODS];
} heat_t;

typedef struct buffers {
    unsigned char *send, *receive;
} buffers_t;

typedef struct contest {
    job_t *job;
    method_id_t entrants[NUM_METHODS];
    size_t num_entrants;
    heat_t heats[MAX_LIST];
    size_t num_heats;

    /* Warm baselines share the first pair. Cold ones each have their own, and keep it to the end:
     * pages that a process has just given back are cheaper than fresh ones. */
    buffers_t buffers[NUM_METHODS];
    size_t send_size, receive_size;

    timing_t during_mpi; /* summed over the MPI baselines */
} contest_t;

static void choose_entrants(contest_t *contest)
{
    const job_t *job = contest->job;
    bool left_out = false;
    for (method_id_t id = 0; id < NUM_METHODS; id++) {
        if (id != METHOD_FARO && !(job->options->baselines & 1U << id)) {
            continue;
        }
        if (methods[id]->needs_mpi && job->no_mpi != NULL) {
            left_out = true;
            continue;
        }
        if (methods[id]->has_steps && job->options->skew > 0) {
            report_note(job->report, "no %s baseline: it takes no --skew", methods[id]->name);
            continue;
        }
        contest->entrants[contest->num_entrants++] = id;
    }
    if (left_out) {
        report_note(job->report, "no MPI baselines: %s", job->no_mpi);
    }
}

static faro_status_t prepare_heats(contest_t *contest, size_t message_size)
{
    const job_t *job = contest->job;
    const list_t *counts = &job->options->partitions;
    contest->num_heats = counts->count > 0 ? counts->count : 1;
    contest->receive_size = 0;
    for (size_t i = 0; i < contest->num_heats; i++) {
        heat_t *heat = &contest->heats[i];
        heat->workload = workload_make(job, job->options->bytes, message_size, i);
        for (method_id_t id = 0; id < NUM_METHODS; id++) {
            heat->best[id] = heat->worst[id] = NAN;
        }
        faro_status_t status = layout_create(&heat->workload, job->size, &heat->layout);
        if (status != FARO_OK) {
            return status;
        }
        const size_t received = layout_share_size(&heat->layout, job->rank) * (size_t)job->size;
        if (received > contest->receive_size) {
            contest->receive_size = received;
        }
        contest->send_size = heat->layout.share[job->size];
    }
    return FARO_OK;
}

static void clear_heats(contest_t *contest)
{
    for (size_t i = 0; i < contest->num_heats; i++) {
        layout_destroy(&contest->heats[i].layout);
        contest->heats[i] = (heat_t){0};
    }
    for (method_id_t id = 0; id < NUM_METHODS; id++) {
        pages_unmap(contest->buffers[id].send, contest->send_size);
        pages_unmap(contest->buffers[id].receive, contest->receive_size);
        contest->buffers[id] = (buffers_t){0};
    }
}

static faro_status_t lend_buffers(contest_t *contest, method_id_t id, trial_t *trial)
{
    buffers_t *buffers = &contest->buffers[contest->job->options->cold ? id : 0];
    faro_status_t status = FARO_OK;
    if (buffers->send == NULL) {
        status = pages_map(contest->send_size, &buffers->send);
        if (status == FARO_OK) {
            status = pages_map(contest->receive_size, &buffers->receive);
        }
    }
    trial->send = buffers->send;
    trial->receive = buffers->receive;
    return status;
}

static faro_status_t run_once(contest_t *contest, heat_t *heat, method_id_t id, timing_t *best)
{
    trial_t trial = {.job = contest->job, .workload = heat->workload, .layout = &heat->layout};
    faro_status_t status =
        id == METHOD_FARO || id == METHOD_STREAM ? FARO_OK : lend_buffers(contest, id, &trial);
    *best = (timing_t){.seconds = NAN};
    for (size_t i = 0; i < (methods[id]->has_steps ? COUNT_OF(step_sizes) : 1) && status == FARO_OK;
         i++) {
        timing_t timing = {0};
        trial.step_size = step_sizes[i];
        status = method_time(methods[id], &trial, &timing);
        best->seconds = fmin(best->seconds, timing.seconds);
        if (methods[id]->needs_mpi) {
            contest->during_mpi.seconds += timing.seconds;
            contest->during_mpi.background_seconds += timing.background_seconds;
        }
    }
    return status;
}

static faro_status_t run_rounds(contest_t *contest)
{
    const options_t *options = contest->job->options;
    const size_t turns = contest->num_heats * contest->num_entrants;
    for (size_t round = 0; round < options->warmups + options->repetitions; round++) {
        for (size_t i = 0; i < turns; i++) {
            const size_t turn = (i + round + (options->baselines_first ? 1 : 0)) % turns;
            heat_t *heat = &contest->heats[turn / contest->num_entrants];
            const method_id_t id = contest->entrants[turn % contest->num_entrants];
            timing_t timing;
            faro_status_t status = run_once(contest, heat, id, &timing);
            if (status != FARO_OK) {
                return status;
            }
            if (round >= options->warmups) {
                heat->best[id] = fmin(heat->best[id], timing.seconds);
                heat->worst[id] = fmax(heat->worst[id], timing.seconds);
            }
        }
    }
    return FARO_OK;
}

static void report_method(const contest_t *contest, const heat_t *heat, method_id_t id)
{
    const workload_t *workload = &heat->workload;
    const double best = heat->best[id];
    const double bytes = (double)contest->send_size * contest->job->size;
    const field_t row[] = {
        field_count("message_size", workload->message_size),
        field_count("partitions", workload->partitions),
        field_text("method", methods[id]->name),
        field_real("best_ms", 2, best * 1e3),
        field_real("worst_ms", 2, heat->worst[id] * 1e3),
        field_real("gib_per_s", 2, bytes / GIB / best),
        field_real("faro_ratio", 2, id == METHOD_FARO ? NAN : best / heat->best[METHOD_FARO]),
        field_real("stream_ratio", 2, id == METHOD_STREAM ? NAN : best / heat->best[METHOD_STREAM]),
        field_real("first_count_ratio", 2, contest->heats[0].best[id] / best),
    };
    /* With one partition count, the last column would only say 1. */
    report_row(contest->job->report, COUNT_OF(row) - (contest->num_heats == 1 ? 1 : 0), row);
}

static faro_status_t run_size(contest_t *contest, size_t message_size)
{
    faro_status_t status = prepare_heats(contest, message_size);
    if (status == FARO_OK) {
        status = run_rounds(contest);
    }
    for (size_t i = 0; i < contest->num_heats && status == FARO_OK; i++) {
        for (size_t j = 0; j < contest->num_entrants; j++) {
            report_method(contest, &contest->heats[i], contest->entrants[j]);
        }
    }
    clear_heats(contest);
    return status;
}

/* Says whether the idle context left the baselines alone. */
static void report_background(const contest_t *contest)
{
    const timing_t *timing = &contest->during_mpi;
    if (timing->seconds > 0) {
        report_note(contest->job->report,
                    "during the MPI baselines, a rank's other threads took %.2f%% of a core",
                    fmax(0, timing->background_seconds / timing->seconds * 100));
    }
}

static faro_status_t run_rank(job_t *job, void *arg)
{
    (void)arg;
    const options_t *options = job->options;
    const field_t settings[] = {
        field_real("ranks", 0, job->size),
        field_count("bytes_per_rank", options->bytes),
        field_real("skew", 2, options->skew),
        field_text("memory", "host"),
        field_text("start", options->cold ? "cold" : "warm"),
        field_text("writer", options->explicit_writer ? "explicit" : "thread"),
        field_count("repetitions", options->repetitions),
    };
    report_settings(job->report, COUNT_OF(settings), settings);

    contest_t contest = {.job = job};
    choose_entrants(&contest);
    faro_status_t status = FARO_OK;
    for (size_t i = 0; i < options->sizes.count && status == FARO_OK; i++) {
        status = run_size(&contest, options->sizes.values[i]);
    }
    report_background(&contest);
    return status;
}

faro_status_t bench_shuffle(const options_t *options, report_t *report)
{
    if (options->sequence > 0) {
        return bench_sequence(options, report);
    }
    return options->on_device ? bench_device_shuffle(options, report)
                              : job_run(options, options->threads, report, run_rank, NULL);
}

/* One rank of a benchmark, and how it keeps in step with the others. */
#ifndef FARO_BENCH_JOB_H
#define FARO_BENCH_JOB_H

#include "tools/common/basics.h"
#include "tools/faro_bench/options.h"
#include "tools/faro_bench/report.h"

#include <faro/faro.h>

#define GIB ((double)(1024 * MIB))

typedef struct job {
    const options_t *options;
    faro_context_t *ctx;
    comm_engine_t *engine;
    int rank;
    int size;
    report_t *report;   /* NULL but on rank 0 */
    const char *no_mpi; /* why MPI cannot be used; NULL if MPI_COMM_WORLD is this job */
    uint64_t runs;
} job_t;

typedef faro_status_t (*job_fn)(job_t *job, void *arg);

/* Runs `body` on every rank of this process. A rank that fails ends the job, since its peers may be
 * polling inside a library that would never learn of it. */
faro_status_t job_run(const options_t *options, size_t threads, report_t *report, job_fn body,
                      void *arg);

bool job_ranks_are_threads(const job_t *job);

/* Collective. Goes between calls of Faro and calls of MPI that block, in either order: it returns
 * once no rank needs this one to make progress in either. Over TCP, a rank may leave an MPI call
 * while MPI still holds the last bytes that a peer awaits. */
void job_meet(job_t *job);

/* The same, and then gives the progress thread time to fall asleep. */
void job_settle(job_t *job);

/* Collective. Lets all ranks go at one moment: by MPI if it can, so that Faro stays idle. */
faro_status_t job_line_up(job_t *job);

/* Collective. Replaces each value with the largest on any rank. */
faro_status_t job_max(job_t *job, size_t count, double *values);

/* The commands. */
faro_status_t bench_shuffle(const options_t *options, report_t *report);
faro_status_t bench_sequence(const options_t *options, report_t *report);
faro_status_t bench_device_shuffle(const options_t *options, report_t *report);
faro_status_t bench_engine(const options_t *options, report_t *report);
faro_status_t bench_writers(const options_t *options, report_t *report);
faro_status_t bench_items(const options_t *options, report_t *report);
faro_status_t bench_scale(const options_t *options, report_t *report);
faro_status_t bench_spill(const options_t *options, report_t *report);

#endif

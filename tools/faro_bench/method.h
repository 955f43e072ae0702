/* The ways to shuffle a workload: Faro's, and the baselines that it is held against. */
#ifndef FARO_BENCH_METHOD_H
#define FARO_BENCH_METHOD_H

#include "tools/faro_bench/layout.h"

/* One run of one method. Faro needs no layout and no buffers. */
typedef struct trial {
    job_t *job;
    workload_t workload;
    layout_t *layout;
    unsigned char *send;
    unsigned char *receive;
    size_t step_size; /* for a method with steps: about how much it writes in each */
    /* If not NULL, Faro calls it between the finish and the reading. */
    faro_status_t (*at_finish)(job_t *job, void *arg);
    void *arg;
} trial_t;

typedef struct method {
    const char *name;
    bool needs_mpi;
    bool has_steps; /* it reads as it goes, and takes only a workload with no skew */
    /* Collective. Writes, moves and reads the workload, and adds what it read to `tally`. */
    faro_status_t (*run)(const trial_t *trial, tally_t *tally);
} method_t;

/* Each is the most that any rank took. */
typedef struct timing {
    double seconds;
    double background_seconds; /* processor time of the rank's other threads */
} timing_t;

/* Collective. Runs the trial with fresh keys, from a common start, and checks what was read. */
faro_status_t method_time(const method_t *method, const trial_t *trial, timing_t *timing);

/* From faro_shuffler_create to faro_shuffler_destroy, with reserve and commit. */
extern const method_t method_faro;
/* The same with the option `streaming`, taking what has arrived after each step. */
extern const method_t method_stream;
/* Writes and reads, moving nothing. */
extern const method_t method_local;
/* One MPI_Alltoallv, written straight into the send buffer, with the sizes known. */
extern const method_t method_alltoallv;
/* The same in steps that stay in cache, each of which exchanges its sizes and is read at once. */
extern const method_t method_steps;
/* A malloc for each message, then pack, exchange the sizes, and MPI_Alltoallv. */
extern const method_t method_packed;
/* A metadata message and a payload message for each. */
extern const method_t method_pairs;
/* Through a file in `spill_dir`. It needs no layout, and a send buffer of just one block. */
extern const method_t method_file;
size_t method_file_block_size(const workload_t *workload);

#endif

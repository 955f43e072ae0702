/* The benchmark's own use of MPI, behind calls that also exist in a build without it. MPI's default
 * error handler ends the job, so its calls go unchecked unless a baseline can do without them. */
#ifndef FARO_BENCH_MPI_WORLD_H
#define FARO_BENCH_MPI_WORLD_H

#include "tools/faro_bench/job.h"

/* Initialises MPI if a launcher has started a job that this MPI can join. It must come before the
 * first context: MPI_Init fails in a process where PMIx is already up. */
void mpi_world_start(const options_t *options);
void mpi_world_stop(void);

/* Why the job's ranks are not those of MPI_COMM_WORLD, or NULL. */
const char *mpi_world_obstacle(const job_t *job);

/* A barrier, which runs the progress loop of `ctx` meanwhile unless that is NULL. */
void mpi_world_meet(faro_context_t *ctx);

#endif

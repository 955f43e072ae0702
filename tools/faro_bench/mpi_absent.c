/* What takes the place of mpi_world.c and the MPI baselines in a build without MPI. */
#include "tools/faro_bench/items.h"
#include "tools/faro_bench/library.h"
#include "tools/faro_bench/method.h"
#include "tools/faro_bench/mpi_world.h"

const method_t method_alltoallv = {.name = "alltoallv", .needs_mpi = true};
const method_t method_steps = {.name = "steps", .needs_mpi = true};
const method_t method_packed = {.name = "packed", .needs_mpi = true};
const method_t method_pairs = {.name = "pairs", .needs_mpi = true};

static faro_status_t decline(job_t *job, void **self)
{
    (void)self;
    return faro_fail(FARO_ERR_NOT_SUPPORTED, "%s", job->no_mpi);
}

const library_t library_mpi = {.name = "mpi", .open = decline};

faro_status_t items_run_alltoallv(const items_trial_t *trial, tally_t *tally)
{
    (void)tally;
    return decline(trial->job, NULL);
}

void mpi_world_start(const options_t *options)
{
    (void)options;
}

void mpi_world_stop(void)
{
}

const char *mpi_world_obstacle(const job_t *job)
{
    (void)job;
    return "faro_bench was built without MPI";
}

void mpi_world_meet(faro_context_t *ctx)
{
    (void)ctx;
}

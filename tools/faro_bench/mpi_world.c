/* Joining the launcher's job with MPI, where that is possible. */
#include "tools/faro_bench/mpi_world.h"

#include <faro/bootstrap.h>

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

static const char *obstacle = "MPI was not started";

/* An MPI that cannot join would make each process a job of its own, and hide the launcher from
 * Faro. comm/mpi knows that too, but is asked too late, and not at all if another engine is named.
 */
static const char *launcher_obstacle(void)
{
    if (!faro_launcher_detect(NULL)) {
        return "no launcher started this job";
    }

    /* The library that is loaded may not be the one whose header we saw. */
    static const char open_mpi[] = "Open MPI v";
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    bool can_join = getenv("PMI_RANK") != NULL;
    if (strncmp(version, open_mpi, strlen(open_mpi)) == 0) {
        const long major = strtol(version + strlen(open_mpi), NULL, 10);
        can_join = getenv("PMIX_RANK") != NULL && (major >= 5 || getenv("PRTE_LAUNCHED") == NULL);
    }
    return can_join ? NULL : "this MPI cannot join the launcher's job";
}

void mpi_world_start(const options_t *options)
{
    obstacle = launcher_obstacle();
    if (obstacle == NULL) {
        int level;
        MPI_Init_thread(NULL, NULL,
                        options->single_thread ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &level);
    }
}

void mpi_world_stop(void)
{
    if (obstacle == NULL) {
        MPI_Finalize();
    }
}

const char *mpi_world_obstacle(const job_t *job)
{
    if (obstacle != NULL) {
        return obstacle;
    }
    if (job_ranks_are_threads(job)) {
        return "the ranks are threads";
    }
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return size == job->size ? NULL : "MPI did not join the launcher's job";
}

void mpi_world_meet(faro_context_t *ctx)
{
    if (ctx == NULL) {
        MPI_Barrier(MPI_COMM_WORLD);
        return;
    }
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; !done;) {
        faro_progress(ctx);
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
}

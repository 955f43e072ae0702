/* Telling from the environment which launcher, if any, started this process. */
#include "mca/bootstrap/base/base.h"
#include "mca/bootstrap/base/inherited.h"
#include "opal/util/util.h"

#include <faro/bootstrap.h>

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

/* The variables of one launcher. It is recognised if `mark` and `rank` both hold a count. */
typedef struct signature {
    const char *name;
    const char *mark;
    const char *rank;
    const char *size;
    const char *local_size;
    const char *local_rank;
} signature_t;

/* A launcher that is started under another passes on the outer one's variables, so the inner ones
 * come first. */
static const signature_t signatures[] = {
    {"mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"prterun", "PRTE_LAUNCHED", "PMIX_RANK", NULL, NULL, NULL},
    {"hydra", "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"},
    {"hydra", "MPI_LOCALNRANKS", "PMI_ID", NULL, "MPI_LOCALNRANKS", "MPI_LOCALRANKID"},
    /* A batch script has SLURM_PROCID too, but no step; salloc's shell has a step whose number is
     * beyond INT_MAX. */
    {"srun", "SLURM_STEP_ID", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", NULL, "SLURM_LOCALID"},
    {"a PMI launcher", "PMI_SIZE", "PMI_RANK", "PMI_SIZE", NULL, NULL},
    {"a PMIx launcher", "PMIX_RANK", "PMIX_RANK", NULL, NULL, NULL},
};

/* -1 unless the variable holds a number from 0 to INT_MAX. */
static int count_in(const char *variable)
{
    const char *text = variable != NULL ? getenv(variable) : NULL;
    if (text == NULL) {
        return -1;
    }
    char *end;
    errno = 0;
    const long value = strtol(text, &end, 10);
    return errno == 0 && end != text && *end == '\0' && value >= 0 && value <= INT_MAX ? (int)value
                                                                                       : -1;
}

/* With no launcher, Open MPI 4's MPI_Init starts a daemon and leaves its PMIx variables behind. */
static bool is_mpi_singleton(void)
{
    const char *environment = getenv("OMPI_MCA_ess");
    return environment != NULL && strcmp(environment, "singleton") == 0;
}

/* Such a step is how Slurm runs any plain program. It has no peers, and Open MPI aborts in it. */
static bool is_lone_slurm_task(const signature_t *signature)
{
    return strcmp(signature->mark, "SLURM_STEP_ID") == 0 && count_in(signature->size) == 1 &&
           count_in("PMIX_RANK") < 0 && count_in("PMI_SIZE") <= 1;
}

/* NULL if the environment has none. */
static const signature_t *find_signature(void)
{
    for (size_t i = 0; i < FARO_ARRAY_SIZE(signatures); i++) {
        if (count_in(signatures[i].mark) >= 0 && count_in(signatures[i].rank) >= 0) {
            return &signatures[i];
        }
    }
    return NULL;
}

bool faro_launcher_detect(faro_launcher_t *launcher)
{
    const signature_t *signature = find_signature();
    if (signature == NULL || is_mpi_singleton() || is_lone_slurm_task(signature) ||
        faro_rank_is_taken_by_another()) {
        return false;
    }
    if (launcher != NULL) {
        *launcher = (faro_launcher_t){.name = signature->name,
                                      .rank = count_in(signature->rank),
                                      .size = count_in(signature->size),
                                      .local_size = count_in(signature->local_size),
                                      .local_rank = count_in(signature->local_rank)};
    }
    return true;
}

bool faro_launcher_is_inherited(void)
{
    return find_signature() != NULL && faro_rank_is_taken_by_another();
}

bool faro_launcher_is_overruled(void)
{
    return find_signature() != NULL && !faro_launcher_detect(NULL);
}

faro_status_t faro_launcher_take_rank(void)
{
    return faro_launcher_detect(NULL) ? faro_rank_take() : FARO_OK;
}

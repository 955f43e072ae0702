/* The MPI library of this process: which it is, what it can do, and whether it fits the launcher.
 */
#include "comm_mpi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* More than any family's MPI_MAX_LIBRARY_VERSION_STRING: the library may not be the header's. */
enum { VERSION_SIZE = 16384, NAME_SIZE = 64 };

static const char open_mpi_prefix[] = "Open MPI v";

faro_status_t faro_mpi_fail(int error, const char *call)
{
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    if (MPI_Error_string(error, text, &length) != MPI_SUCCESS) {
        return faro_fail(FARO_ERR_TRANSPORT, "%s failed with MPI error %d", call, error);
    }
    return faro_fail(FARO_ERR_TRANSPORT, "%s failed: %.*s", call, length, text);
}

static void read_version(char version[VERSION_SIZE])
{
    int length = 0;
    if (MPI_Get_library_version(version, &length) != MPI_SUCCESS) {
        (void)snprintf(version, VERSION_SIZE, "an unknown MPI");
    }
}

void faro_mpi_library_name(char *name, size_t size)
{
    char version[VERSION_SIZE];
    read_version(version);
    /* The first phrase, without the tabs that MPICH lines it up with. */
    size_t used = 0;
    for (const char *c = version; strchr(",\n", *c) == NULL && used + 1 < size; c++) {
        if (*c != '\t' && *c != ' ') {
            name[used++] = *c;
        } else if (used > 0 && name[used - 1] != ' ') {
            name[used++] = ' ';
        }
    }
    name[used] = '\0';
}

/* 0 for any other library. */
static long open_mpi_major(const char *version)
{
    const char *found = strstr(version, open_mpi_prefix);
    return found != NULL ? strtol(found + strlen(open_mpi_prefix), NULL, 10) : 0;
}

faro_status_t faro_mpi_library_check(void)
{
    /* The dynamic linker binds our calls to the program's own MPI, if it has one. */
    char name[NAME_SIZE];
    faro_mpi_library_name(name, sizeof name);
    if ((open_mpi_major(name) > 0) != (strcmp(FARO_MPI_FAMILY, "Open MPI") == 0)) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED,
                         "it was built for " FARO_MPI_FAMILY ", but this process runs %s; "
                         "configure Faro --with-mpi set to the program's",
                         name);
    }
    return FARO_OK;
}

bool faro_mpi_library_has_sessions(void)
{
    return dlsym(RTLD_DEFAULT, "MPI_Session_init") != NULL;
}

static bool is_set(const char *variable)
{
    return getenv(variable) != NULL;
}

/* Each of these pairs would start, as N jobs of one rank. */
static const char *known_misfit(void)
{
    char version[VERSION_SIZE];
    read_version(version);
    const long major = open_mpi_major(version);
    const bool offers_pmix = is_set("PMIX_RANK");
    const bool offers_pmi = is_set("PMI_FD") || is_set("PMI_PORT") || is_set("PMI_RANK");

    if (major > 0 && major < 5 && is_set("PRTE_LAUNCHED")) {
        return "a PRRTE launcher needs Open MPI 5 or later";
    }
    if (major > 0 && !offers_pmix && (is_set("HYDI_CONTROL_FD") || is_set("MPI_LOCALNRANKS"))) {
        return "Open MPI needs PMIx, which MPICH's launcher does not offer";
    }
    /* MPICH's version text lists its configure options. */
    if (strncmp(version, "MPICH", strlen("MPICH")) == 0 && offers_pmix && !offers_pmi &&
        strstr(version, "pmix") == NULL) {
        return "the launcher offers only PMIx, which this MPICH was built without";
    }
    return NULL;
}

faro_status_t faro_mpi_library_check_slurm(const faro_launcher_t *launcher)
{
    char name[NAME_SIZE];
    faro_mpi_library_name(name, sizeof name);
    if (strcmp(launcher->name, "srun") != 0 || open_mpi_major(name) == 0 || is_set("PMIX_RANK") ||
        is_set("PMI_FD") || is_set("PMI_RANK")) {
        return FARO_OK;
    }
    return faro_fail(FARO_ERR_NOT_SUPPORTED,
                     "%s needs `srun --mpi=pmix`; if it was built for PMI-1, set comm=mpi", name);
}

static faro_status_t check_world(const faro_launcher_t *launcher)
{
    int rank = 0;
    int size = 0;
    faro_status_t status = faro_mpi_check(MPI_Comm_rank(MPI_COMM_WORLD, &rank), "MPI_Comm_rank");
    if (status == FARO_OK) {
        status = faro_mpi_check(MPI_Comm_size(MPI_COMM_WORLD, &size), "MPI_Comm_size");
    }
    if (status != FARO_OK) {
        return status;
    }
    if (launcher->size > 0 && launcher->size != size) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "it started %d ranks, but MPI_COMM_WORLD has %d",
                         launcher->size, size);
    }
    if (launcher->rank >= size) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "it started rank %d, but MPI_COMM_WORLD has %d",
                         launcher->rank, size);
    }
    /* Where the launcher gives no size, rank 0 must come to the verdict that the others do. */
    const char *misfit = launcher->size < 0 && size == 1 ? known_misfit() : NULL;
    return misfit != NULL ? faro_fail(FARO_ERR_NOT_SUPPORTED, "%s", misfit) : FARO_OK;
}

faro_status_t faro_mpi_library_check_launcher(const faro_launcher_t *launcher, bool is_initialized)
{
    if (launcher == NULL) {
        return FARO_OK;
    }
    faro_status_t status = FARO_OK;
    if (is_initialized) {
        status = check_world(launcher);
    } else {
        const char *misfit = known_misfit();
        status = misfit != NULL ? faro_fail(FARO_ERR_NOT_SUPPORTED, "%s", misfit) : FARO_OK;
    }
    if (status == FARO_OK) {
        return FARO_OK;
    }
    char name[NAME_SIZE];
    faro_mpi_library_name(name, sizeof name);
    return faro_fail_while(status,
                           "%s cannot join the job of this %s (use the library's own launcher)",
                           name, launcher->name);
}

#ifdef MPIX_GPU_SUPPORT_CUDA
bool faro_mpi_library_reads_devices(void)
{
    int is_supported = 0;
    return MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &is_supported) == MPI_SUCCESS &&
           is_supported;
}
#else
/* Weak, because the library that is loaded need not have the extensions of the one we built with.
 */
extern int MPIX_Query_cuda_support(void) __attribute__((weak, visibility("default")));
/* Open MPI's parameter of that name. MPI_T could read it too, but MPI_T_init_thread loads every
 * component. */
extern bool opal_cuda_support __attribute__((weak, visibility("default")));

/* How every component of Open MPI has begun since its version 2. */
typedef struct open_mpi_component {
    int mca_version[3];
    char project[16];
    int project_version[3];
    char framework[32];
    int framework_version[3];
    char name[64];
} open_mpi_component_t;

/* No call of Open MPI's says which point-to-point layer it has chosen. */
extern const open_mpi_component_t mca_pml_base_selected_component
    __attribute__((weak, visibility("default")));

static bool runs_on_pml(const char *name)
{
    const open_mpi_component_t *pml = &mca_pml_base_selected_component;
    return pml != NULL && pml->mca_version[0] == 2 && strcmp(pml->framework, "pml") == 0 &&
           strcmp(pml->name, name) == 0;
}

/* Whether UCX_TLS leaves UCX the transport that detects device memory, and copies it. */
static bool ucx_may_use_cuda(void)
{
    const char *list = getenv("UCX_TLS");
    if (list == NULL || strcmp(list, "all") == 0) {
        return true;
    }
    const bool excludes = list[0] == '^';
    for (const char *name = list + excludes; *name != '\0'; name += strspn(name, ",")) {
        const size_t length = strcspn(name, ",");
        if ((length == strlen("cuda") || length == strlen("cuda_copy")) &&
            strncmp(name, "cuda_copy", length) == 0) {
            return !excludes;
        }
        name += length;
    }
    return excludes;
}

static bool ucx_has_loaded_cuda(void)
{
    void *module = dlopen("libuct_cuda.so.0", RTLD_LAZY | RTLD_NOLOAD);
    if (module == NULL) {
        return false;
    }
    (void)dlclose(module); /* it only drops a count */
    return true;
}

/* Open MPI answers for its own code, which only pml/ob1 moves the bytes with. The others pass the
 * address on to a library that may have been built without CUDA. */
static bool pml_reads_devices(void)
{
    return runs_on_pml("ob1") ||
           (runs_on_pml("ucx") && ucx_has_loaded_cuda() && ucx_may_use_cuda());
}

bool faro_mpi_library_reads_devices(void)
{
    if (MPIX_Query_cuda_support == NULL || MPIX_Query_cuda_support() != 1) {
        return false;
    }
    char version[VERSION_SIZE];
    read_version(version);
    const long major = open_mpi_major(version);
    /* Before version 5, Open MPI has told only how it was built. */
    const bool is_on = major >= 5 || (&opal_cuda_support != NULL && opal_cuda_support);
    return major == 0 || (is_on && pml_reads_devices());
}
#endif

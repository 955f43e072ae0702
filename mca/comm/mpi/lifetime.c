/* Initialising the process's MPI if nobody has, and finalizing it after the last context. */
#include "comm_mpi.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

const char *const faro_mpi_thread_levels[] = {"single", "funneled", "serialized", "multiple", NULL};

static struct {
    pthread_mutex_t lock;
    unsigned users;
    bool is_ours; /* Faro initialised it */
} library = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool describes_a_rank(const char *variable)
{
    static const char *const prefixes[] = {
        "PMIX_RANK=",     "PMIX_NAMESPACE=", "PMIX_ID=",          "PMIX_SERVER_",
        "PMIX_DSTORE_",   "PMIX_GDS_MODULE", "PMIX_MCA_faro_",    "PMI_",
        "PRTE_LAUNCHED=", "OMPI_MCA_faro_",  "OMPI_COMM_WORLD_",  "OMPI_MCA_ess",
        "OMPI_MCA_orte_", "OMPI_MCA_pmix=",  "OMPI_APP_CTX_",     "OMPI_NUM_APP_CTX=",
        "MPI_LOCAL",      "HYDI_",           "OMPI_FIRST_RANKS=", "OMPI_UNIVERSE_SIZE=",
        "SLURM_STEP_ID=", "SLURM_STEPID="};
    for (size_t i = 0; i < sizeof prefixes / sizeof prefixes[0]; i++) {
        if (strncmp(variable, prefixes[i], strlen(prefixes[i])) == 0) {
            return strchr(variable, '=') != NULL;
        }
    }
    return false;
}

/* For a process that is a job of its own in spite of a launcher's variables. MPI would try to join
 * the launcher's job, and hang or abort. */
static faro_status_t forget_launcher(void)
{
    for (size_t i = 0; environ[i] != NULL;) {
        if (!describes_a_rank(environ[i])) {
            i++;
            continue;
        }
        char *name = strndup(environ[i], strcspn(environ[i], "="));
        if (name == NULL) {
            return faro_fail_no_memory("the name of a variable");
        }
        (void)unsetenv(name); /* fails only for a name that is empty or has an equals sign */
        free(name);
        i = 0;
    }
    return FARO_OK;
}

typedef struct watchdog {
    const faro_plugin_t *plugin;
    int64_t timeout_s;
    sem_t has_returned;
} watchdog_t;

/* MPI_Init waits for every rank, and cannot be cancelled. This is the one place where Faro ends a
 * process unasked. */
static void *watch(void *arg)
{
    watchdog_t *watchdog = arg;
    struct timespec deadline = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &deadline); /* fails only for an unknown clock */
    deadline.tv_sec += watchdog->timeout_s;
    while (sem_clockwait(&watchdog->has_returned, CLOCK_MONOTONIC, &deadline) != 0) {
        if (errno == ETIMEDOUT) {
            faro_plugin_log(watchdog->plugin, FARO_LOG_WARNING,
                            "gave up after %lld s (bootstrap_base_timeout): MPI_Init has not "
                            "returned. Most likely another rank has not called faro_init, or has "
                            "failed in it. MPI_Init cannot be cancelled, so this process exits",
                            (long long)watchdog->timeout_s);
            _exit(1);
        }
    }
    return NULL;
}

/* The thread takes none of the program's signals. */
static int start_watchdog(watchdog_t *watchdog, pthread_t *thread)
{
    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before); /* fails only for a bad first argument */
    const int error = pthread_create(thread, NULL, watch, watchdog);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static faro_status_t initialize(const faro_plugin_t *plugin, int thread_level)
{
    static const int levels[] = {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED,
                                 MPI_THREAD_MULTIPLE};
    watchdog_t watchdog = {.plugin = plugin, .timeout_s = faro_bootstrap_timeout_s(plugin)};
    (void)sem_init(&watchdog.has_returned, 0, 0); /* fails only for too large a value */
    pthread_t thread;
    int error = start_watchdog(&watchdog, &thread);
    if (error != 0) {
        return faro_fail_errno(error, "cannot start the thread that watches MPI_Init");
    }
    int provided = 0;
    error = MPI_Init_thread(NULL, NULL, levels[thread_level], &provided);
    (void)sem_post(&watchdog.has_returned);
    (void)pthread_join(thread, NULL);
    (void)sem_destroy(&watchdog.has_returned);
    library.is_ours = error == MPI_SUCCESS;
    return library.is_ours
               ? FARO_OK
               : faro_fail(FARO_ERR_TRANSPORT, "MPI_Init_thread failed with MPI error %d", error);
}

faro_status_t faro_mpi_library_state(bool *is_initialized)
{
    int flag = 0;
    faro_status_t status = faro_mpi_check(MPI_Finalized(&flag), "MPI_Finalized");
    if (status != FARO_OK) {
        return status;
    }
    if (flag) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED,
                         "MPI is finalized, and cannot be initialised again; keep one context "
                         "alive, or call MPI_Init in the program");
    }
    status = faro_mpi_check(MPI_Initialized(&flag), "MPI_Initialized");
    *is_initialized = flag;
    return status;
}

static faro_status_t ensure_initialized(const faro_plugin_t *plugin, int thread_level)
{
    bool is_initialized = false;
    faro_status_t status = faro_mpi_library_state(&is_initialized);
    /* A communicator of the program's may come from a session, which needs no MPI_Init. */
    if (status != FARO_OK || is_initialized || faro_comm_adopted(plugin, FARO_ADOPT_MPI) != NULL) {
        return status;
    }
    if (faro_launcher_is_overruled() && (status = forget_launcher()) != FARO_OK) {
        return status;
    }
    return initialize(plugin, thread_level);
}

faro_status_t faro_mpi_library_acquire(const faro_plugin_t *plugin, int thread_level)
{
    pthread_mutex_lock(&library.lock);
    const faro_status_t status = ensure_initialized(plugin, thread_level);
    if (status == FARO_OK) {
        library.users++;
    }
    pthread_mutex_unlock(&library.lock);
    return status;
}

faro_status_t faro_mpi_library_release(bool may_block)
{
    int error = MPI_SUCCESS;
    pthread_mutex_lock(&library.lock);
    if (--library.users == 0 && library.is_ours && may_block) {
        library.is_ours = false;
        error = MPI_Finalize();
    }
    pthread_mutex_unlock(&library.lock);
    return error == MPI_SUCCESS
               ? FARO_OK
               : faro_fail(FARO_ERR_TRANSPORT, "MPI_Finalize failed with MPI error %d", error);
}

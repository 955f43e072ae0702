/* The collective steps of init. A rank that fails in or before them leaves no other waiting. */
#include "comm_mpi.h"

#include <pthread.h>
#include <time.h>

enum { NAP_NS = 100 * 1000 };

static int64_t now_ms(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now); /* fails only for an unknown clock */
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* MPI cannot cancel a barrier, so after a wait that is given up it stays pending. */
static faro_status_t barrier_within(MPI_Comm comm, const faro_plugin_t *plugin)
{
    const int64_t timeout_s = faro_bootstrap_timeout_s(plugin);
    const int64_t deadline_ms = now_ms() + timeout_s * 1000;
    MPI_Request request = MPI_REQUEST_NULL;
    int error = MPI_Ibarrier(comm, &request);
    int has_ended = 0;
    while (error == MPI_SUCCESS &&
           (error = MPI_Test(&request, &has_ended, MPI_STATUS_IGNORE)) == MPI_SUCCESS &&
           !has_ended) {
        if (now_ms() >= deadline_ms) {
            return faro_fail(FARO_ERR_TIMEOUT,
                             "gave up after %lld s (bootstrap_base_timeout): not every rank has "
                             "reached comm/mpi. Most likely faro_init has failed on one, or has "
                             "selected another engine there",
                             (long long)timeout_s);
        }
        if (faro_bootstrap_check_cancelled(plugin) != FARO_OK) {
            return FARO_ERR_CANCELLED;
        }
        (void)nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
    return faro_mpi_check(error, "MPI_Ibarrier");
}

/* A rank whose faro_init failed before it reached MPI cannot say so, and MPI_Comm_dup would wait
 * for it for ever. One that gives up leaves its vote behind, for a rank that comes after all. */
/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): waiting for that vote could hang */
static faro_status_t await_all(const faro_mpi_t *mpi, MPI_Comm parent)
{
    static const int no = 0;
    static int unread;
    const int yes = 1;
    int all_stay = 0;
    MPI_Request vote = MPI_REQUEST_NULL;

    const faro_status_t status = barrier_within(parent, mpi->plugin);
    if (status == FARO_ERR_TIMEOUT || status == FARO_ERR_CANCELLED) {
        (void)MPI_Iallreduce(&no, &unread, 1, MPI_INT, MPI_LAND, parent, &vote);
    }
    if (status != FARO_OK) {
        return status;
    }
    int error = MPI_Iallreduce(&yes, &all_stay, 1, MPI_INT, MPI_LAND, parent, &vote);
    if (error == MPI_SUCCESS) {
        error = MPI_Wait(&vote, MPI_STATUS_IGNORE);
    }
    if (error == MPI_SUCCESS && !all_stay) {
        return faro_fail(FARO_ERR_TIMEOUT, "another rank has given up waiting for all to reach "
                                           "comm/mpi (bootstrap_base_timeout)");
    }
    return faro_mpi_check(error, "MPI_Iallreduce");
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

/* With no hints, since the parent's may forbid wildcard receives. */
static faro_status_t duplicate(faro_mpi_t *mpi, MPI_Comm parent)
{
    MPI_Info hints = MPI_INFO_NULL;
    faro_status_t status = await_all(mpi, parent);
    if (status == FARO_OK) {
        status = faro_mpi_check(MPI_Info_create(&hints), "MPI_Info_create");
    }
    if (status == FARO_OK) {
        status = faro_mpi_check(MPI_Comm_dup_with_info(parent, hints, &mpi->comm), "MPI_Comm_dup");
        (void)MPI_Info_free(&hints); /* fails only for a bad handle */
    }
    return status;
}

static faro_status_t duplicate_world(faro_mpi_t *mpi, const faro_launcher_t *launcher)
{
    /* MPI forbids two collectives at once on one communicator. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    faro_status_t status = faro_mpi_library_check_launcher(launcher, true);
    if (status == FARO_OK) {
        pthread_mutex_lock(&lock);
        status = duplicate(mpi, MPI_COMM_WORLD);
        pthread_mutex_unlock(&lock);
    }
    return status;
}

faro_status_t faro_mpi_join(faro_mpi_t *mpi, const faro_adopt_mpi_t *adopted,
                            const faro_launcher_t *launcher)
{
    faro_status_t status = adopted != NULL ? duplicate(mpi, *(const MPI_Comm *)adopted->comm)
                                           : duplicate_world(mpi, launcher);
    if (status == FARO_OK) {
        status = faro_mpi_check(MPI_Comm_set_errhandler(mpi->comm, MPI_ERRORS_RETURN),
                                "MPI_Comm_set_errhandler");
    }
    if (status == FARO_OK) {
        status = faro_mpi_check(MPI_Comm_rank(mpi->comm, &mpi->rank), "MPI_Comm_rank");
    }
    if (status == FARO_OK) {
        status = faro_mpi_check(MPI_Comm_size(mpi->comm, &mpi->size), "MPI_Comm_size");
    }
    return status;
}

/* A message must fit its receiver's buffers, and device memory suit both ends, even if a setting
 * did not reach every host. */
faro_status_t faro_mpi_agree_on_config(const faro_mpi_t *mpi, faro_mpi_config_t *config)
{
    const bool reads_devices = config->device_memory == FARO_DEVICE_MEMORY_AUTO
                                   ? faro_mpi_library_reads_devices()
                                   : config->device_memory == FARO_DEVICE_MEMORY_YES;
    const int mine[] = {(int)config->eager_size, (int)config->max_packet_size, reads_devices};
    int least[] = {0, 0, 0};
    const int error = MPI_Allreduce(mine, least, 3, MPI_INT, MPI_MIN, mpi->comm);
    config->device_memory = least[2] ? FARO_DEVICE_MEMORY_YES : FARO_DEVICE_MEMORY_NO;
    config->eager_size = (size_t)(least[0] < least[1] ? least[0] : least[1]);
    config->max_packet_size = (size_t)least[1];
    return faro_mpi_check(error, "MPI_Allreduce");
}

faro_status_t faro_mpi_agree_on_status(const faro_mpi_t *mpi, faro_status_t status)
{
    const int mine[] = {status, mpi->rank};
    int worst[] = {0, 0};
    const int error = MPI_Allreduce(mine, worst, 1, MPI_2INT, MPI_MINLOC, mpi->comm);
    if (status != FARO_OK) {
        return status;
    }
    if (error == MPI_SUCCESS && worst[0] != FARO_OK) {
        return faro_fail(FARO_ERR_PEER_LOST, "rank %d could not start: %s", worst[1],
                         faro_status_string((faro_status_t)worst[0]));
    }
    return faro_mpi_check(error, "MPI_Allreduce");
}

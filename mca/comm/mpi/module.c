/* The life of one engine on MPI: its thread level, its limits and its table. */
#include "comm_mpi.h"

#include <stdio.h>
#include <stdlib.h>

/* What the standard promises of MPI_TAG_UB. */
enum { LEAST_TAG_BOUND = 32767 };

static faro_status_t describe_threads(faro_mpi_t *mpi, faro_comm_info_t *info)
{
    bool is_initialized = false;
    faro_status_t status = faro_mpi_library_state(&is_initialized);
    if (status != FARO_OK || !is_initialized) {
        /* MPI has no call that leads from a communicator to its session. */
        info->threads = FARO_THREADS_FUNNELED;
        info->threads_hint = "the thread level of an MPI session is not known to Faro; call "
                             "MPI_Init_thread with MPI_THREAD_MULTIPLE as well";
        return status;
    }
    int level = 0;
    int is_main = 0;
    status = faro_mpi_check(MPI_Query_thread(&level), "MPI_Query_thread");
    if (status == FARO_OK) {
        status = faro_mpi_check(MPI_Is_thread_main(&is_main), "MPI_Is_thread_main");
    }
    if (status != FARO_OK || level == MPI_THREAD_MULTIPLE) {
        return status;
    }
    const char *name = level == MPI_THREAD_SERIALIZED ? "MPI_THREAD_SERIALIZED"
                       : level == MPI_THREAD_FUNNELED ? "MPI_THREAD_FUNNELED"
                                                      : "MPI_THREAD_SINGLE";
    info->threads =
        level == MPI_THREAD_SERIALIZED ? FARO_THREADS_SERIALIZED : FARO_THREADS_FUNNELED;
    if (info->threads == FARO_THREADS_FUNNELED && !is_main) {
        return faro_fail(FARO_ERR_STATE,
                         "MPI runs at %s, and this is not the thread that initialised it; a "
                         "context on another thread needs MPI_THREAD_SERIALIZED or higher",
                         name);
    }
    (void)snprintf(mpi->threads_hint, sizeof mpi->threads_hint,
                   "MPI runs at %s; ask MPI_Init_thread for MPI_THREAD_MULTIPLE", name);
    info->threads_hint = mpi->threads_hint;
    return FARO_OK;
}

static int highest_tag(const faro_mpi_t *mpi, const faro_mpi_config_t *config)
{
    const int *bound = NULL;
    int is_found = 0;
    const int error = MPI_Comm_get_attr(mpi->comm, MPI_TAG_UB, &bound, &is_found);
    const int allowed = error == MPI_SUCCESS && is_found ? *bound : LEAST_TAG_BOUND;
    return config->max_tag < allowed ? (int)config->max_tag : allowed;
}

static faro_status_t module_finalize(void *module, bool orderly)
{
    faro_mpi_t *mpi = module;
    faro_status_t status = faro_mpi_packets_close(mpi, orderly);
    /* After a disorderly end the communicator stays, or its context could go to a new one while
     * peers still send in it. */
    if (orderly && status == FARO_OK) {
        status = faro_mpi_check(MPI_Comm_free(&mpi->comm), "MPI_Comm_free");
    }
    free(mpi);
    const faro_status_t released = faro_mpi_library_release(orderly && status == FARO_OK);
    return status != FARO_OK ? status : released;
}

static void describe(faro_mpi_t *mpi, const faro_mpi_config_t *config, faro_comm_info_t *info)
{
    faro_mpi_library_name(mpi->library, sizeof mpi->library);
    info->rank = mpi->rank;
    info->size = mpi->size;
    info->max_packet_data = config->max_packet_size;
    info->max_transfer_size = config->max_packet_size;
    info->eager_size = mpi->eager_size;
    info->capabilities =
        config->device_memory == FARO_DEVICE_MEMORY_YES ? FARO_COMM_CAP_DEVICE_MEMORY : 0;
    info->transports = mpi->library;
}

static faro_status_t module_init(faro_plugin_t *plugin, faro_comm_base_t *base,
                                 faro_comm_info_t *info, void **module)
{
    faro_mpi_config_t config = *(const faro_mpi_config_t *)faro_plugin_config(plugin);
    faro_mpi_t *mpi = calloc(1, sizeof *mpi);
    if (mpi == NULL) {
        return faro_fail_no_memory("comm/mpi");
    }
    mpi->plugin = plugin;
    mpi->base = base;
    /* Now, because an MPI that starts alone rewrites the environment. */
    faro_launcher_t launcher;
    const bool is_launched = faro_launcher_detect(&launcher);
    faro_status_t status = faro_mpi_library_acquire(plugin, config.thread_level);
    if (status != FARO_OK) {
        free(mpi);
        return status;
    }

    status = describe_threads(mpi, info);
    if (status == FARO_OK) {
        status = faro_mpi_join(mpi, faro_comm_adopted(plugin, FARO_ADOPT_MPI),
                               is_launched ? &launcher : NULL);
    }
    if (status == FARO_OK) {
        status = faro_mpi_agree_on_config(mpi, &config);
    }
    if (status == FARO_OK) {
        status = faro_mpi_agree_on_status(
            mpi, faro_mpi_packets_open(mpi, &config, highest_tag(mpi, &config)));
    }
    if (status != FARO_OK) {
        (void)module_finalize(mpi, false); /* the first failure is the one to report */
        return status;
    }
    describe(mpi, &config, info);
    mpi->yields = faro_mpi_library_yields();
    mpi->may_share = config.shared_size > 0;
    mpi->shared_room = config.shared_size;
    faro_plugin_log(plugin, FARO_LOG_STEP, "rank %d of %d on %s", mpi->rank, mpi->size,
                    mpi->library);
    *module = mpi;
    return FARO_OK;
}

static void module_abort(void *module, int exit_code, const char *reason)
{
    (void)reason;
    const faro_mpi_t *mpi = module;
    (void)MPI_Abort(mpi->comm, exit_code); /* if it returns, so do we */
}

static faro_status_t module_send(void *module, const faro_packet_t *packet, faro_comm_op_t *op)
{
    faro_mpi_t *mpi = module;
    if (!mpi->yields) {
        return faro_mpi_send(mpi, packet, op);
    }
    faro_mpi_suspend_yielding();
    const faro_status_t status = faro_mpi_send(mpi, packet, op);
    faro_mpi_resume_yielding();
    return status;
}

static unsigned module_progress(void *module)
{
    faro_mpi_t *mpi = module;
    if (!mpi->yields) {
        return faro_mpi_progress(mpi);
    }
    faro_mpi_suspend_yielding();
    const unsigned events = faro_mpi_progress(mpi);
    faro_mpi_resume_yielding();
    return events;
}

const faro_comm_ops_t faro_mpi_ops = {
    .struct_size = sizeof(faro_comm_ops_t),
    .init = module_init,
    .finalize = module_finalize,
    .send = module_send,
    .progress = module_progress,
    .is_busy = faro_mpi_is_busy,
    .abort = module_abort,
    .adopts = FARO_ADOPT_MPI,
    .mem_register = faro_mpi_mem_register,
    .mem_unregister = faro_mpi_mem_unregister,
    .mem_pack = faro_mpi_mem_pack,
    .mem_unpack = faro_mpi_mem_unpack,
    .remote_release = faro_mpi_remote_release,
    .get = faro_mpi_get,
    .put = faro_mpi_put,
    .mem_allocate = faro_mpi_mem_allocate,
    .halt = faro_mpi_halt,
};

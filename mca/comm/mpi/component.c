/* comm/mpi: its parameters, and when it offers itself. */
#include "comm_mpi.h"

#include <limits.h>
#include <string.h>

#define FIELD(name) offsetof(faro_mpi_config_t, name)

static const faro_param_t params[] = {
    {"eager_size", "8K", "The most data that is copied into one MPI message with its header.",
     FARO_PARAM_SIZE, 4, FIELD(eager_size), FARO_COMM_MIN_PACKET_DATA, 1 << 20, NULL},
    {"max_packet_size", "1G", "The most data in one MPI message; more is split.", FARO_PARAM_SIZE,
     6, FIELD(max_packet_size), FARO_COMM_MIN_PACKET_DATA, INT_MAX, NULL},
    {"shared_size", "1G",
     "How much of a rank's memory from mem_allocate the ranks of its host may map, and so get and "
     "put without MPI.",
     FARO_PARAM_SIZE, 5, FIELD(shared_size), 0, 0, NULL},
    {"receives", "32", "How many receives for small messages are kept posted.", FARO_PARAM_INT, 5,
     FIELD(receives), 1, 4096, NULL},
    {"max_sends", "64", "How many small messages may be in flight to one peer.", FARO_PARAM_INT, 5,
     FIELD(max_sends), 1, 4096, NULL},
    {"max_tag", "64",
     "The highest MPI tag to use, if MPI_TAG_UB allows it, and so how many large messages may be "
     "in flight to one peer.",
     FARO_PARAM_INT, 6, FIELD(max_tag), 1, INT_MAX, NULL},
    {"thread_level", "multiple",
     "The thread level to ask for, when Faro initialises MPI; only multiple allows a progress "
     "thread.",
     FARO_PARAM_ENUM, 4, FIELD(thread_level), 0, 0, faro_mpi_thread_levels},
    {"device_memory", "auto",
     "Whether MPI is given device memory. auto: if it says that it can read it, on every rank. "
     "Otherwise payloads go through pinned memory.",
     FARO_PARAM_ENUM, 3, FIELD(device_memory), 0, 0, FARO_DEVICE_MEMORY_CHOICES},
    {0},
};

static faro_status_t check_adopted(const faro_adopt_mpi_t *adopted, bool is_initialized)
{
    if (adopted->struct_size < offsetof(faro_adopt_mpi_t, comm) + sizeof adopted->comm ||
        adopted->family == NULL || adopted->comm == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the program's faro_adopt_mpi_t is not filled in");
    }
    if (strcmp(adopted->family, FARO_MPI_FAMILY) != 0) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED,
                         "it was built for " FARO_MPI_FAMILY ", but the program for %s; "
                         "configure Faro --with-mpi set to the program's",
                         adopted->family);
    }
    MPI_Comm comm = *(const MPI_Comm *)adopted->comm;
    const bool may_be_of_a_session =
        comm != MPI_COMM_WORLD && comm != MPI_COMM_SELF && faro_mpi_library_has_sessions();
    if (!is_initialized && !may_be_of_a_session) {
        return faro_fail(FARO_ERR_STATE, "the program passed a communicator before MPI_Init, or "
                                         "uses another copy of the MPI library");
    }
    if (comm == MPI_COMM_NULL) {
        return faro_fail(FARO_ERR_INVALID, "the program's communicator is MPI_COMM_NULL");
    }
    int is_inter = 0;
    const faro_status_t status =
        faro_mpi_check(MPI_Comm_test_inter(comm, &is_inter), "MPI_Comm_test_inter");
    return status == FARO_OK && is_inter
               ? faro_fail(FARO_ERR_INVALID, "the program's communicator is an intercommunicator; "
                                             "pass the result of MPI_Intercomm_merge")
               : status;
}

static faro_status_t query(faro_plugin_t *plugin, int *priority)
{
    (void)priority;
    if (faro_bootstrap_ticket(plugin, NULL) != NULL) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "it cannot join a ticket's job");
    }
    bool is_initialized = false;
    faro_status_t status = faro_mpi_library_check();
    if (status != FARO_OK || (status = faro_mpi_library_state(&is_initialized)) != FARO_OK) {
        return status;
    }
    const faro_adopt_mpi_t *adopted = faro_comm_adopted(plugin, FARO_ADOPT_MPI);
    if (adopted != NULL) {
        return check_adopted(adopted, is_initialized);
    }
    faro_launcher_t launcher;
    const bool is_launched = faro_launcher_detect(&launcher);
    if (!is_initialized && !is_launched &&
        (!faro_plugin_is_named(plugin) || faro_bootstrap_has_job(plugin))) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED,
                         "no launcher, and the program has not initialised MPI");
    }
    if (is_initialized && faro_launcher_is_inherited()) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED,
                         "this process is a child of a rank, and its MPI is that rank's");
    }
    if (!is_initialized && faro_bootstrap_has_started()) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED,
                         "an earlier context has started PMIx, after which MPI cannot be "
                         "initialised; call MPI_Init first");
    }
    if (!is_initialized && is_launched && !faro_plugin_is_named(plugin) &&
        (status = faro_mpi_library_check_slurm(&launcher)) != FARO_OK) {
        return status;
    }
    return faro_mpi_library_check_launcher(is_launched ? &launcher : NULL, is_initialized);
}

FARO_API const faro_component_t faro_mca_comm_mpi_component = {
    FARO_COMM_COMPONENT,
    .name = "mpi",
    .ops = &faro_mpi_ops,
    .version = FARO_VERSION,
    .description = "Two-sided messages in standard MPI, built for " FARO_MPI_FAMILY,
    .priority = 50,
    .params = params,
    .config_size = sizeof(faro_mpi_config_t),
    .query = query,
};

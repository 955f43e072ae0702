/* A program that has an MPI session, and never calls MPI_Init. */
#include "tests/mca/comm/mpi/workload.h"

#include <faro/adopt_mpi.h>

/* A build with Open MPI 4's header also runs on the library of Open MPI 5, which has sessions. */
#ifdef MPI_SESSION_NULL
#define HAS_SESSIONS true
#else
typedef struct session *MPI_Session;
#define WEAK __attribute__((weak, visibility("default")))
WEAK int MPI_Session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session *session);
WEAK int MPI_Session_finalize(MPI_Session *session);
WEAK int MPI_Group_from_session_pset(MPI_Session session, const char *name, MPI_Group *group);
WEAK int MPI_Comm_create_from_group(MPI_Group group, const char *tag, MPI_Info info,
                                    MPI_Errhandler handler, MPI_Comm *comm);
#define HAS_SESSIONS (MPI_Session_init != NULL)
#endif

JOB_TEST_AS(a_communicator_of_a_session_is_adopted, .engines = "mpi", .ranks = "2", .alone = true)
{
    if (!HAS_SESSIONS) {
        SKIP("this MPI has no sessions");
    }
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    ASSERT(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session) == MPI_SUCCESS);
    ASSERT(MPI_Group_from_session_pset(session, "mpi://WORLD", &group) == MPI_SUCCESS);
    ASSERT(MPI_Comm_create_from_group(group, "faro.test", MPI_INFO_NULL, MPI_ERRORS_RETURN,
                                      &comm) == MPI_SUCCESS);
    faro_context_t *ctx = NULL;
    ASSERT_OK(faro_init_mpi(comm, NULL, &ctx));
    ck_assert_int_eq(faro_size(ctx), 2);
    workload_run(ctx);
    ASSERT_OK(faro_finalize(ctx));

    int is_initialized = 1;
    ASSERT(MPI_Initialized(&is_initialized) == MPI_SUCCESS && !is_initialized);
    ASSERT(MPI_Comm_free(&comm) == MPI_SUCCESS && MPI_Group_free(&group) == MPI_SUCCESS);
    ASSERT(MPI_Session_finalize(&session) == MPI_SUCCESS);
}

SERIAL_TEST(a_refused_communicator_keeps_its_reason_beside_other_engines)
{
    faro_context_t *ctx = NULL;
    const faro_options_t options = test_options(SETTING_LIST({"comm", "mpi,self"}));
    ASSERT_FAILS(FARO_ERR_NOT_FOUND, faro_init_mpi(MPI_COMM_WORLD, &options, &ctx),
                 "comm/self does not", "comm/mpi declines", "before MPI_Init");
}

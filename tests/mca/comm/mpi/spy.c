/* The MPI calls that the spy stands in for. The program exports them, so the plugin binds here. */
#include "tests/mca/comm/mpi/spy.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

spy_t spy;
_Thread_local int spy_yields;
bool opal_cuda_support;

void spy_reset(void)
{
    spy.highest_data_tag = 0;
    spy.largest_data = 0;
    spy.tag_bound = 0;
    spy.is_cuda_aware = false;
    spy.fails_data_sends = false;
}

static void raise_to(atomic_int *highest, int value)
{
    int seen = *highest;
    while (seen < value && !atomic_compare_exchange_weak(highest, &seen, value)) {
    }
}

FARO_API int sched_yield(void)
{
    spy_yields++;
    return (int)syscall(SYS_sched_yield);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): each MPI has its own. */

FARO_API int MPI_Issend(const void *data, int count, MPI_Datatype type, int peer, int tag,
                        MPI_Comm comm, MPI_Request *request)
{
    raise_to(&spy.highest_data_tag, tag);
    raise_to(&spy.largest_data, count);
    return spy.fails_data_sends ? MPI_ERR_INTERN
                                : PMPI_Issend(data, count, type, peer, tag, comm, request);
}

FARO_API int MPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *is_found)
{
    static int bound;
    const int error = PMPI_Comm_get_attr(comm, key, value, is_found);
    if (key == MPI_TAG_UB && spy.tag_bound > 0) {
        bound = spy.tag_bound;
        *(int **)value = &bound;
    }
    return error;
}

#ifdef MPIX_GPU_SUPPORT_CUDA
FARO_API int MPIX_GPU_query_support(int kind, int *is_supported)
{
    *is_supported = kind == MPIX_GPU_SUPPORT_CUDA && spy.is_cuda_aware;
    return MPI_SUCCESS;
}
#else
FARO_API int MPIX_Query_cuda_support(void);

int MPIX_Query_cuda_support(void)
{
    return spy.is_cuda_aware;
}
#endif

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/*
 * Running Faro on a communicator of the program's own.
 *
 * All of it is in this header, compiled with the program's MPI, so libfaro links none.
 */
#ifndef FARO_ADOPT_MPI_H
#define FARO_ADOPT_MPI_H

#include <faro/context.h>

#include <mpi.h>

FARO_BEGIN_DECLS

/* Handles pass only between code that was compiled for the same family. */
#if defined(OPEN_MPI)
#define FARO_MPI_FAMILY "Open MPI"
#elif defined(MPICH_VERSION)
#define FARO_MPI_FAMILY "MPICH"
#else
#define FARO_MPI_FAMILY "another MPI"
#endif

/* What is adopted under the kind FARO_ADOPT_MPI. Its layout is the same with every MPI. */
#define FARO_ADOPT_MPI "mpi"
typedef struct faro_adopt_mpi {
    size_t struct_size;
    const char *family; /* FARO_MPI_FAMILY */
    const void *comm;   /* points to an MPI_Comm */
} faro_adopt_mpi_t;

/* As faro_init, but the job is the ranks of the intracommunicator `comm`, numbered as they are
 * there. It is collective over them alone. Faro talks on a duplicate, so no receive of the
 * program's can match its messages, and `comm` may be freed at once. Call faro_finalize before
 * MPI_Finalize. `comm` may also come from an MPI session; unless MPI_Init_thread has been called
 * too, the context then runs as at MPI_THREAD_FUNNELED. */
static inline faro_status_t faro_init_mpi(MPI_Comm comm, const faro_options_t *options,
                                          faro_context_t **ctx)
{
    const faro_adopt_mpi_t adopt = {sizeof(faro_adopt_mpi_t), FARO_MPI_FAMILY, &comm};
    return faro_init_adopting(options, FARO_ADOPT_MPI, &adopt, ctx);
}

FARO_END_DECLS

#endif

/* A rank that knows nothing of Faro, and runs a shell command: mpi_rank COMMAND */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 2 || MPI_Init(NULL, NULL) != MPI_SUCCESS) {
        return 1;
    }
    /* NOLINTNEXTLINE(cert-env33-c): what system() passes on is under test */
    const int status = system(argv[1]);
    return MPI_Finalize() != MPI_SUCCESS || status != 0;
}

/*
 * On a host with more ranks than cores, Open MPI gives up the core in every test that finds
 * nothing. That suits a program that waits in MPI. Faro also tests in passing, between two blocks
 * of work and under the engine's lock, and on a busy host each such yield costs a whole time slice.
 * Faro's own waits yield and sleep, so Open MPI's yielding is off while a slot runs, and on again
 * for the program's calls.
 *
 * The parameter mpi_yield_when_idle is read only in MPI_Init, so this takes Open MPI's own switch.
 */
#include "comm_mpi.h"

#include <pthread.h>

/* Returns the setting as it was. Weak, because other libraries lack it. */
extern bool opal_progress_set_yield_when_idle(bool yields)
    __attribute__((weak, visibility("default")));

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned num_inside; /* calls of slots, on all threads */
static bool yields_outside;

bool faro_mpi_library_yields(void)
{
    if (opal_progress_set_yield_when_idle == NULL) {
        return false;
    }
    faro_mpi_suspend_yielding();
    const bool yields = yields_outside; /* it changes only while no call is inside */
    faro_mpi_resume_yielding();
    return yields;
}

void faro_mpi_suspend_yielding(void)
{
    pthread_mutex_lock(&lock);
    if (num_inside++ == 0) {
        yields_outside = opal_progress_set_yield_when_idle(false);
    }
    pthread_mutex_unlock(&lock);
}

void faro_mpi_resume_yielding(void)
{
    pthread_mutex_lock(&lock);
    if (--num_inside == 0) {
        (void)opal_progress_set_yield_when_idle(yields_outside);
    }
    pthread_mutex_unlock(&lock);
}

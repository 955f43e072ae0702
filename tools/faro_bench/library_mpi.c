/* Bare MPI, as a library for `faro_bench engine`: sends, and passive-target RMA. */
#include "tools/faro_bench/library.h"

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>

typedef struct link {
    job_t *job;
    int peer;
    MPI_Comm window_comm; /* returns errors: not every MPI can make every window */
    MPI_Win windows[NUM_WINDOW_KINDS];
} link_t;

static faro_status_t open_link(job_t *job, void **self)
{
    if (job->no_mpi != NULL) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "%s", job->no_mpi);
    }
    link_t *link = calloc(1, sizeof *link);
    if (link == NULL) {
        return faro_fail_no_memory("the benchmark's state");
    }
    link->job = job;
    link->peer = 1 - job->rank;
    job_meet(job);
    MPI_Comm_dup(MPI_COMM_WORLD, &link->window_comm);
    MPI_Comm_set_errhandler(link->window_comm, MPI_ERRORS_RETURN);
    *self = link;
    return FARO_OK;
}

static faro_status_t close_link(void *self)
{
    link_t *link = self;
    job_meet(link->job);
    MPI_Comm_free(&link->window_comm);
    free(link);
    return FARO_OK;
}

static faro_status_t expose(void *self, window_t *window)
{
    link_t *link = self;
    if (window->size > INT_MAX) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "MPI cannot count this many bytes");
    }
    job_meet(link->job);
    MPI_Win *handle = &link->windows[window->kind];
    const MPI_Aint size = (MPI_Aint)window->size;
    int error =
        window->kind == WINDOW_ALLOCATED
            ? MPI_Win_allocate(size, 1, MPI_INFO_NULL, link->window_comm, &window->address, handle)
            : MPI_Win_create(window->address, size, 1, MPI_INFO_NULL, link->window_comm, handle);
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    if (error != MPI_SUCCESS) {
        return faro_fail(FARO_ERR_NOT_SUPPORTED, "MPI cannot make the window (error %d)", error);
    }
    MPI_Win_lock_all(MPI_MODE_NOCHECK, *handle);
    return FARO_OK;
}

static faro_status_t withdraw(void *self, const window_t *window)
{
    link_t *link = self;
    job_meet(link->job);
    MPI_Win_unlock_all(link->windows[window->kind]);
    MPI_Win_free(&link->windows[window->kind]);
    return FARO_OK;
}

static faro_status_t send_word(void *self, uint64_t word)
{
    const link_t *link = self;
    MPI_Send(&word, sizeof word, MPI_BYTE, link->peer, 0, MPI_COMM_WORLD);
    return FARO_OK;
}

static faro_status_t await(void *self, size_t count, tally_t *tally)
{
    const link_t *link = self;
    uint64_t words[LIBRARY_BURST];
    if (count == 1) {
        MPI_Recv(words, sizeof *words, MPI_BYTE, link->peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Request requests[LIBRARY_BURST];
        for (size_t i = 0; i < count; i++) {
            MPI_Irecv(&words[i], sizeof *words, MPI_BYTE, link->peer, 0, MPI_COMM_WORLD,
                      &requests[i]);
        }
        /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not see `count` */
        MPI_Waitall((int)count, requests, MPI_STATUSES_IGNORE);
    }
    for (size_t i = 0; i < count; i++) {
        message_read(&words[i], sizeof *words, 0, tally);
    }
    return FARO_OK;
}

static faro_status_t transfer(void *self, const window_t *window, bool put)
{
    const link_t *link = self;
    MPI_Win handle = link->windows[window->kind];
    const int size = (int)window->size;
    if (put) {
        MPI_Put(window->address, size, MPI_BYTE, link->peer, 0, size, MPI_BYTE, handle);
    } else {
        MPI_Get(window->address, size, MPI_BYTE, link->peer, 0, size, MPI_BYTE, handle);
    }
    MPI_Win_flush(link->peer, handle);
    return FARO_OK;
}

const library_t library_mpi = {
    .name = "mpi",
    .open = open_link,
    .close = close_link,
    .expose = expose,
    .withdraw = withdraw,
    .send = send_word,
    .await = await,
    .transfer = transfer,
};

/* The table of MPI requests in flight. One that has ended is marked by a null handle. */
#include "comm_mpi.h"

#include <limits.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 32 };

/* Keeps the old array if there is no memory for the new. */
static void *resize(void *array, int capacity, size_t element_size, bool *has_failed)
{
    void *resized = realloc(array, (size_t)capacity * element_size);
    *has_failed |= resized == NULL;
    return resized != NULL ? resized : array;
}

faro_status_t faro_mpi_requests_reserve(faro_mpi_requests_t *requests, int count)
{
    if (count <= requests->capacity - requests->count) {
        return FARO_OK;
    }
    if (requests->capacity > INT_MAX / 4) {
        return faro_fail(FARO_ERR_LIMIT, "%d MPI requests are in flight", requests->count);
    }
    const int capacity = 2 * requests->capacity + FIRST_CAPACITY + count;
    bool has_failed = false;
    requests->handles = resize(requests->handles, capacity, sizeof(MPI_Request), &has_failed);
    requests->pending = resize(requests->pending, capacity, sizeof *requests->pending, &has_failed);
    requests->indices = resize(requests->indices, capacity, sizeof(int), &has_failed);
    requests->statuses = resize(requests->statuses, capacity, sizeof(MPI_Status), &has_failed);
    if (has_failed) {
        return faro_fail_no_memory("MPI requests");
    }
    requests->capacity = capacity;
    return FARO_OK;
}

faro_status_t faro_mpi_requests_test(faro_mpi_requests_t *requests, int *ended)
{
    const int error = MPI_Testsome(requests->count, requests->handles, ended, requests->indices,
                                   requests->statuses);
    if (error == MPI_SUCCESS) {
        return FARO_OK;
    }
    int class = error;
    if (MPI_Error_class(error, &class) != MPI_SUCCESS || class != MPI_ERR_IN_STATUS) {
        return faro_mpi_fail(error, "MPI_Testsome");
    }
    for (int i = 0; i < *ended; i++) {
        if (requests->statuses[i].MPI_ERROR != MPI_SUCCESS) {
            requests->pending[requests->indices[i]].error = requests->statuses[i].MPI_ERROR;
        }
        requests->handles[requests->indices[i]] = MPI_REQUEST_NULL;
    }
    return FARO_OK;
}

bool faro_mpi_requests_take(faro_mpi_requests_t *requests, int *cursor, faro_mpi_pending_t *pending)
{
    for (int i = *cursor; i < requests->count; i++) {
        if (requests->handles[i] == MPI_REQUEST_NULL) {
            const int last = --requests->count;
            *pending = requests->pending[i];
            requests->handles[i] = requests->handles[last];
            requests->pending[i] = requests->pending[last];
            *cursor = i;
            return true;
        }
    }
    return false;
}

/* Nothing here can be retried, so a failure of these calls changes nothing. */
faro_mpi_fate_t faro_mpi_requests_give_up(faro_mpi_requests_t *requests, int index)
{
    MPI_Request *handle = &requests->handles[index];
    faro_mpi_pending_t *pending = &requests->pending[index];
    const bool may_cancel = *handle != MPI_REQUEST_NULL && pending->role == FARO_MPI_RECEIVE_DATA;
    pending->error = MPI_ERR_REQUEST;
    if (may_cancel) {
        (void)MPI_Cancel(handle);
    }
    int has_ended = 0;
    int is_cancelled = 0;
    MPI_Status status;
    if (MPI_Test(handle, &has_ended, &status) == MPI_SUCCESS && has_ended && may_cancel) {
        (void)MPI_Test_cancelled(&status, &is_cancelled);
    }
    if (*handle == MPI_REQUEST_NULL) {
        return is_cancelled ? FARO_MPI_CANCELLED : FARO_MPI_ENDED;
    }
    (void)MPI_Request_free(handle);
    *handle = MPI_REQUEST_NULL;
    pending->buffer = NULL; /* left to MPI, which may still use it */
    return FARO_MPI_GOES_ON;
}

faro_status_t faro_mpi_requests_close(faro_mpi_requests_t *requests)
{
    const int error = requests->count > 0
                          ? MPI_Waitall(requests->count, requests->handles, requests->statuses)
                          : MPI_SUCCESS;
    for (int i = 0; i < requests->count && error == MPI_SUCCESS; i++) {
        free(requests->pending[i].buffer);
    }
    free(requests->handles);
    free(requests->pending);
    free(requests->indices);
    free(requests->statuses);
    return faro_mpi_check(error, "MPI_Waitall");
}

/*
 * The ring of posted receives that envelopes arrive in.
 *
 * MPI matches receives in the order of their posting, so a poll tests only the oldest, and costs
 * the same at any ring size and rank count. The oldest may have matched a message whose sender has
 * stalled half way, however. Now and then a poll therefore tests them all.
 */
#include "comm_mpi.h"

#include <stdlib.h>

enum { MISSES_PER_SWEEP = 64, CACHE_LINE = 64 };

faro_status_t faro_mpi_ring_open(faro_mpi_ring_t *ring, MPI_Comm comm, int size, size_t buffer_size)
{
    const size_t spacing = (buffer_size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    ring->requests = calloc((size_t)size, sizeof(MPI_Request));
    ring->buffers = calloc((size_t)size, sizeof *ring->buffers);
    ring->memory = aligned_alloc(CACHE_LINE, (size_t)size * spacing);
    if (ring->requests == NULL || ring->buffers == NULL || ring->memory == NULL) {
        return faro_fail_no_memory("the posted receives (comm_mpi_receives)");
    }
    while (ring->size < size) {
        MPI_Request *request = &ring->requests[ring->size];
        char *buffer = ring->memory + (size_t)ring->size * spacing;
        int error = MPI_Recv_init(buffer, (int)buffer_size, MPI_BYTE, MPI_ANY_SOURCE,
                                  FARO_MPI_ENVELOPE_TAG, comm, request);
        if (error != MPI_SUCCESS) {
            return faro_mpi_fail(error, "MPI_Recv_init");
        }
        error = MPI_Start(request);
        if (error != MPI_SUCCESS) {
            (void)MPI_Request_free(request);
            return faro_mpi_fail(error, "MPI_Start");
        }
        ring->buffers[ring->size++] = buffer;
    }
    return FARO_OK;
}

/* Gives whether MPI has let go of the request's buffer. */
static bool withdraw(MPI_Request *request, bool may_wait)
{
    int has_ended = 1;
    int error = MPI_Cancel(request);
    if (error == MPI_SUCCESS) {
        error = may_wait ? MPI_Wait(request, MPI_STATUS_IGNORE)
                         : MPI_Test(request, &has_ended, MPI_STATUS_IGNORE);
    }
    return error == MPI_SUCCESS && has_ended;
}

faro_status_t faro_mpi_ring_close(faro_mpi_ring_t *ring, bool orderly)
{
    bool is_released = true;
    for (int i = 0; i < ring->size; i++) {
        MPI_Request *request = &ring->requests[i];
        /* Some libraries free even a persistent request when it fails. */
        if (*request == MPI_REQUEST_NULL) {
            continue;
        }
        if (!ring->head_is_taken || i != ring->head) {
            is_released &= withdraw(request, orderly);
        }
        is_released &= MPI_Request_free(request) == MPI_SUCCESS;
    }
    if (is_released) {
        free(ring->memory); /* otherwise MPI may still write to it */
    }
    free(ring->buffers);
    free(ring->requests);
    return is_released || !orderly
               ? FARO_OK
               : faro_fail(FARO_ERR_TRANSPORT, "MPI could not cancel a posted receive");
}

/* Makes entry `index` the head, and keeps the order of the others. */
static void move_to_head(faro_mpi_ring_t *ring, int index)
{
    MPI_Request request = ring->requests[index];
    char *buffer = ring->buffers[index];
    while (index != ring->head) {
        const int before = (index > 0 ? index : ring->size) - 1;
        ring->requests[index] = ring->requests[before];
        ring->buffers[index] = ring->buffers[before];
        index = before;
    }
    ring->requests[index] = request;
    ring->buffers[index] = buffer;
}

static int sweep(faro_mpi_ring_t *ring, int *has_ended, MPI_Status *status)
{
    int index = MPI_UNDEFINED;
    const int error = MPI_Testany(ring->size, ring->requests, &index, has_ended, status);
    if (error == MPI_SUCCESS && *has_ended) {
        /* While the head is stuck, the next poll sweeps too. */
        ring->misses = index != ring->head ? MISSES_PER_SWEEP - 1 : 0;
        move_to_head(ring, index);
    }
    return error;
}

faro_status_t faro_mpi_ring_take(faro_mpi_ring_t *ring, const char **envelope, int *source)
{
    if (ring->head_is_taken) {
        const int error = MPI_Start(&ring->requests[ring->head]);
        if (error != MPI_SUCCESS) {
            return faro_mpi_fail(error, "MPI_Start");
        }
        ring->head_is_taken = false;
        ring->head = ring->head + 1 < ring->size ? ring->head + 1 : 0;
    }

    int has_ended = 0;
    MPI_Status status;
    int error = MPI_Test(&ring->requests[ring->head], &has_ended, &status);
    if (error == MPI_SUCCESS && has_ended) {
        ring->misses = 0;
    } else if (error == MPI_SUCCESS && ++ring->misses % MISSES_PER_SWEEP == 0) {
        error = sweep(ring, &has_ended, &status);
    }
    if (error != MPI_SUCCESS) {
        return faro_mpi_fail(error, "a receive");
    }
    if (!has_ended) {
        return FARO_ERR_AGAIN;
    }
    ring->head_is_taken = true;
    *envelope = ring->buffers[ring->head];
    *source = status.MPI_SOURCE;
    return FARO_OK;
}

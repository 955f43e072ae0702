/* The items as an MPI programmer moves them: into a bucket for each rank, MPI_Alltoall for the
 * counts, and MPI_Alltoallv straight from the buckets. A rank's own bucket is read where it is. */
#include "tools/faro_bench/items.h"

#include <mpi.h>
#include <stdlib.h>

/* All by rank. */
typedef struct buckets {
    uint64_t **ends;
    int *offsets;
    int *send_counts;
    int *receive_counts;
    int *receive_offsets;
} buckets_t;

WORKLOAD_INLINE void exchange_and_consume(const items_trial_t *trial, const buckets_t *buckets,
                                          tally_t *tally)
{
    const job_t *job = trial->job;
    for (int rank = 0; rank < job->size; rank++) {
        buckets->send_counts[rank] =
            (int)(buckets->ends[rank] - trial->send) - buckets->offsets[rank];
    }
    items_consume(trial->send + buckets->offsets[job->rank],
                  (size_t)buckets->send_counts[job->rank], job->rank, tally);
    buckets->send_counts[job->rank] = 0;

    MPI_Alltoall(buckets->send_counts, 1, MPI_INT, buckets->receive_counts, 1, MPI_INT,
                 MPI_COMM_WORLD);
    int received = 0;
    for (int rank = 0; rank < job->size; rank++) {
        buckets->receive_offsets[rank] = received;
        received += buckets->receive_counts[rank];
    }
    MPI_Alltoallv(trial->send, buckets->send_counts, buckets->offsets, MPI_UINT64_T, trial->receive,
                  buckets->receive_counts, buckets->receive_offsets, MPI_UINT64_T, MPI_COMM_WORLD);
    items_consume(trial->receive, (size_t)received, job->rank, tally);
}

WORKLOAD_TUNED static void run_rounds(const items_trial_t *trial, const buckets_t *buckets,
                                      tally_t *tally)
{
    const int size = trial->job->size;
    uint64_t **const ends = buckets->ends;
    uint64_t key = trial->first_key;
    for (size_t round = 0; round < trial->rounds; round++) {
        for (size_t left = trial->items, count; left > 0; left -= count) {
            count = MIN_OF(left, trial->step);
            for (int rank = 0; rank < size; rank++) {
                ends[rank] = trial->send + buckets->offsets[rank];
            }
            for (size_t i = 0; i < count; i++) {
                const uint64_t item = item_next(&key);
                *ends[item_rank(item, size)]++ = item;
            }
            exchange_and_consume(trial, buckets, tally);
        }
    }
}

faro_status_t items_run_alltoallv(const items_trial_t *trial, tally_t *tally)
{
    const size_t ranks = (size_t)trial->job->size;
    uint64_t **ends = calloc(ranks, sizeof *ends);
    int *numbers = calloc(4 * ranks, sizeof *numbers);
    const bool has_memory = ends != NULL && numbers != NULL;
    if (has_memory) {
        const buckets_t buckets = {ends, numbers, numbers + ranks, numbers + 2 * ranks,
                                   numbers + 3 * ranks};
        for (size_t rank = 0; rank < ranks; rank++) {
            buckets.offsets[rank] = (int)(rank * trial->step);
        }
        run_rounds(trial, &buckets, tally);
    }
    free(ends);
    free(numbers);
    return has_memory ? FARO_OK : faro_fail_no_memory("the counts of MPI_Alltoallv");
}

/*
 * The baseline that sends each message by itself, as a pair: its partition, then its payload.
 *
 * A payload for a peer is written in a small ring, so that it is sent from the cache. It is
 * received, and one for this rank is written, straight at its final place.
 */
#include "tools/faro_bench/method.h"

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>

enum { TAG_METADATA, TAG_PAYLOAD };
enum { RING_BYTES = 256 * KIB, MIN_SLOTS = 2, MAX_SLOTS = 64 };

typedef struct ring_slot {
    uint32_t partition;
    MPI_Request requests[2];
} ring_slot_t;

typedef struct pairs {
    const trial_t *trial;
    int words;
    size_t owned;   /* the most partitions that a rank owns */
    size_t *filled; /* [source][partition / ranks] bytes that are here */
    size_t awaited; /* messages that peers have yet to send here */
    uint32_t partition_in;
    MPI_Request metadata_in;
    ring_slot_t ring[MAX_SLOTS];
} pairs_t;

static unsigned char *next_place(pairs_t *pairs, int source, uint32_t partition)
{
    const trial_t *trial = pairs->trial;
    const layout_t *layout = trial->layout;
    const int rank = trial->job->rank;
    size_t *filled =
        &pairs->filled[(size_t)source * pairs->owned + partition / (uint32_t)layout->ranks];
    unsigned char *place = trial->receive + (size_t)source * layout_share_size(layout, rank) +
                           (layout->offset[partition] - layout->share[rank]) + *filled;
    *filled += layout->message_size;
    return place;
}

/* Receives all that has been announced. Blocking is safe: the payload's send has been started. */
static void receive_arrivals(pairs_t *pairs)
{
    while (pairs->awaited > 0) {
        int arrived;
        MPI_Status status;
        MPI_Test(&pairs->metadata_in, &arrived, &status);
        if (!arrived) {
            return;
        }
        MPI_Recv(next_place(pairs, status.MPI_SOURCE, pairs->partition_in), pairs->words,
                 MPI_UINT64_T, status.MPI_SOURCE, TAG_PAYLOAD, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (--pairs->awaited > 0) {
            MPI_Start(&pairs->metadata_in);
        }
    }
}

static void wait_until_free(pairs_t *pairs, ring_slot_t *slot)
{
    for (int sent = 0; !sent;) {
        receive_arrivals(pairs);
        MPI_Testall(2, slot->requests, &sent, MPI_STATUSES_IGNORE);
    }
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Testall */
static void write_and_send(pairs_t *pairs)
{
    const trial_t *trial = pairs->trial;
    const size_t size = trial->workload.message_size;
    const size_t fit = RING_BYTES / size;
    const size_t slots = fit < MIN_SLOTS ? MIN_SLOTS : fit > MAX_SLOTS ? MAX_SLOTS : fit;
    size_t next = 0;
    cursor_t cursor = cursor_start(&trial->workload);
    for (size_t left = trial->workload.messages; left > 0; left--) {
        cursor_advance(&cursor);
        const int owner = (int)(cursor.partition % (uint32_t)trial->job->size);
        if (owner == trial->job->rank) {
            message_fill(next_place(pairs, owner, cursor.partition), size, cursor.key);
            continue;
        }
        ring_slot_t *slot = &pairs->ring[next];
        unsigned char *payload = trial->send + next * size;
        next = next + 1 == slots ? 0 : next + 1;
        wait_until_free(pairs, slot);
        slot->partition = cursor.partition;
        message_fill(payload, size, cursor.key);
        MPI_Isend(&slot->partition, 1, MPI_UINT32_T, owner, TAG_METADATA, MPI_COMM_WORLD,
                  &slot->requests[0]);
        MPI_Isend(payload, pairs->words, MPI_UINT64_T, owner, TAG_PAYLOAD, MPI_COMM_WORLD,
                  &slot->requests[1]);
    }
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void exchange(pairs_t *pairs)
{
    for (size_t i = 0; i < MAX_SLOTS; i++) {
        pairs->ring[i].requests[0] = pairs->ring[i].requests[1] = MPI_REQUEST_NULL;
    }
    MPI_Recv_init(&pairs->partition_in, 1, MPI_UINT32_T, MPI_ANY_SOURCE, TAG_METADATA,
                  MPI_COMM_WORLD, &pairs->metadata_in);
    if (pairs->awaited > 0) {
        MPI_Start(&pairs->metadata_in);
    }
    write_and_send(pairs);
    for (size_t i = 0; i < MAX_SLOTS; i++) {
        wait_until_free(pairs, &pairs->ring[i]);
    }
    while (pairs->awaited > 0) {
        receive_arrivals(pairs);
    }
    MPI_Request_free(&pairs->metadata_in);
}

static faro_status_t run_pairs(const trial_t *trial, tally_t *tally)
{
    const layout_t *layout = trial->layout;
    const size_t ranks = (size_t)layout->ranks;
    const size_t words = layout->message_size / sizeof(uint64_t);
    if (words > INT_MAX) {
        return faro_fail(FARO_ERR_LIMIT, "MPI_Isend cannot count this many bytes; lower --sizes, "
                                         "or leave pairs out of --baselines");
    }
    pairs_t pairs = {
        .trial = trial,
        .words = (int)words,
        .owned = (layout->partitions + ranks - 1) / ranks,
        .awaited = layout_share_size(layout, trial->job->rank) / layout->message_size * (ranks - 1),
    };
    pairs.filled = calloc(ranks * pairs.owned, sizeof *pairs.filled);
    if (pairs.filled == NULL) {
        return faro_fail_no_memory("a baseline's table of partitions");
    }
    exchange(&pairs);
    free(pairs.filled);
    layout_read_received(layout, trial->job->rank, trial->receive, tally);
    return FARO_OK;
}

const method_t method_pairs = {.name = "pairs", .needs_mpi = true, .run = run_pairs};

/* The baselines on MPI_Alltoallv: at once, in steps, and as a program with loose messages uses it.
 */
#include "tools/faro_bench/method.h"

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>

/* Moves the send buffer, in words so that an int goes further, and reads what arrives. */
static faro_status_t exchange_and_read(const trial_t *trial, bool sizes_known, tally_t *tally)
{
    const layout_t *layout = trial->layout;
    const size_t ranks = (size_t)layout->ranks;
    const size_t from_each = layout_share_size(layout, trial->job->rank) / sizeof(uint64_t);
    if (layout->share[ranks] / sizeof(uint64_t) > INT_MAX || from_each > INT_MAX / ranks) {
        return faro_fail(FARO_ERR_LIMIT, "MPI_Alltoallv cannot count this many bytes; lower "
                                         "--bytes, or leave it out of --baselines");
    }
    int *send_counts = calloc(4 * ranks, sizeof *send_counts);
    if (send_counts == NULL) {
        return faro_fail_no_memory("the counts of MPI_Alltoallv");
    }
    int *send_offsets = send_counts + ranks;
    int *receive_counts = send_offsets + ranks;
    int *receive_offsets = receive_counts + ranks;
    for (int rank = 0; rank < layout->ranks; rank++) {
        send_counts[rank] = (int)(layout_share_size(layout, rank) / sizeof(uint64_t));
        send_offsets[rank] = (int)(layout->share[rank] / sizeof(uint64_t));
        receive_counts[rank] = (int)from_each;
        receive_offsets[rank] = (int)from_each * rank;
    }
    if (!sizes_known) {
        MPI_Alltoall(send_counts, 1, MPI_INT, receive_counts, 1, MPI_INT, MPI_COMM_WORLD);
    }
    MPI_Alltoallv(trial->send, send_counts, send_offsets, MPI_UINT64_T, trial->receive,
                  receive_counts, receive_offsets, MPI_UINT64_T, MPI_COMM_WORLD);
    free(send_counts);
    layout_read_received(layout, trial->job->rank, trial->receive, tally);
    return FARO_OK;
}

static faro_status_t run_alltoallv(const trial_t *trial, tally_t *tally)
{
    layout_fill(trial->layout, &trial->workload, trial->send);
    return exchange_and_read(trial, true, tally);
}

/* Runs `count` steps of the trial's workload, and moves its keys past them. */
static faro_status_t run_equal_steps(trial_t *step, size_t count, tally_t *tally)
{
    layout_t layout;
    faro_status_t status = layout_create(&step->workload, step->job->size, &layout);
    if (status != FARO_OK) {
        return status;
    }
    step->layout = &layout;
    for (; count > 0 && status == FARO_OK; count--) {
        layout_fill(&layout, &step->workload, step->send);
        status = exchange_and_read(step, false, tally);
        step->workload.first_key += step->workload.messages * WORKLOAD_KEY_STEP;
    }
    step->layout = NULL;
    layout_destroy(&layout);
    return status;
}

/* A step deals whole rounds of the partitions, so all but the last have one layout. */
static faro_status_t run_steps(const trial_t *trial, tally_t *tally)
{
    const workload_t *whole = &trial->workload;
    const size_t messages = workload_messages_in_step(whole, trial->step_size);
    trial_t step = *trial;
    step.workload.messages = messages;
    const faro_status_t status = run_equal_steps(&step, whole->messages / messages, tally);
    step.workload.messages = whole->messages % messages;
    return status == FARO_OK && step.workload.messages > 0 ? run_equal_steps(&step, 1, tally)
                                                           : status;
}

/* Returns how many messages it could allocate. */
static size_t write_loose(const workload_t *workload, void **messages)
{
    const size_t size = workload->message_size;
    const size_t count = workload->messages;
    cursor_t cursor = cursor_start(workload);
    for (size_t i = 0; i < count; i++) {
        cursor_advance(&cursor);
        void *message = malloc(size);
        if (message == NULL) {
            return i;
        }
        message_fill(message, size, cursor.key);
        messages[i] = message;
    }
    return count;
}

/* Frees each message, but keeps the highest until the next run: the heap then cannot shrink, and
 * stays as warm as the other methods' buffers. */
static void pack(const trial_t *trial, void **messages, size_t count)
{
    static void *top_of_heap;

    layout_rewind(trial->layout, trial->send);
    unsigned char **const places = trial->layout->places;
    const size_t size = trial->workload.message_size;
    void *top = top_of_heap;
    cursor_t cursor = cursor_start(&trial->workload);
    for (size_t i = 0; i < count; i++) {
        cursor_advance(&cursor);
        void *message = messages[i];
        memcpy(places[cursor.partition], message, size);
        places[cursor.partition] += size;
        if ((uintptr_t)message > (uintptr_t)top) {
            free(top);
            top = message;
        } else {
            free(message);
        }
    }
    top_of_heap = top;
}

static faro_status_t run_packed(const trial_t *trial, tally_t *tally)
{
    void **messages = malloc(trial->workload.messages * sizeof *messages);
    if (messages == NULL) {
        return faro_fail_no_memory("a list of loose messages");
    }
    const size_t written = write_loose(&trial->workload, messages);
    pack(trial, messages, written);
    free(messages);
    if (written < trial->workload.messages) {
        return faro_fail_no_memory("loose messages");
    }
    return exchange_and_read(trial, false, tally);
}

const method_t method_alltoallv = {.name = "alltoallv", .needs_mpi = true, .run = run_alltoallv};
const method_t method_steps = {
    .name = "steps", .needs_mpi = true, .has_steps = true, .run = run_steps};
const method_t method_packed = {.name = "packed", .needs_mpi = true, .run = run_packed};

/* Making a workload, and checking what was read against it. */
#include "tools/faro_bench/workload.h"

#include <inttypes.h>

workload_t workload_make(const job_t *job, size_t bytes, size_t message_size, size_t index)
{
    const options_t *options = job->options;
    const list_t *counts = &options->partitions;
    return (workload_t){
        .message_size = message_size,
        .messages = bytes > message_size ? bytes / message_size : 1,
        .partitions = index < counts->count ? (uint32_t)counts->values[index] : (uint32_t)job->size,
        .skew = (uint64_t)(options->skew * (double)WORKLOAD_SKEW_ONE),
    };
}

size_t workload_messages_in_step(const workload_t *workload, size_t size)
{
    const size_t rounds = size / workload->message_size / workload->partitions;
    return (rounds > 0 ? rounds : 1) * workload->partitions;
}

void workload_renew(workload_t *workload, job_t *job)
{
    /* Not linear, so that the errors of two stale messages do not cancel. */
    uint64_t key = (++job->runs << 32 | (uint64_t)job->rank) * WORKLOAD_KEY_STEP;
    workload->first_key = (key ^ key >> 29) * WORKLOAD_KEY_STEP;
}

workload_t workload_for(const workload_t *workload, const job_t *job, const char *method)
{
    workload_t given = *workload;
    const char *spoiled = job->options->spoil;
    if (spoiled != NULL && strcmp(spoiled, method) == 0 && job->rank == job->size - 1) {
        given.first_key++;
    }
    return given;
}

/* By arithmetic, so that it shares no fault with message_fill and message_read. */
static tally_t tally_written(const workload_t *workload)
{
    const uint64_t words = workload->message_size / sizeof(uint64_t);
    const uint64_t counted = words % 2 == 0 ? words / 2 * (words - 1) : (words - 1) / 2 * words;
    tally_t tally = {0};
    cursor_t cursor = cursor_start(workload);
    for (size_t i = 0; i < workload->messages; i++) {
        cursor_advance(&cursor);
        tally_add(&tally, cursor.partition, words * cursor.key + counted);
    }
    return tally;
}

faro_status_t workload_verify(const workload_t *workload, job_t *job, const char *method,
                              tally_t read)
{
    const tally_t written = tally_written(workload);
    uint64_t sums[] = {written.messages, written.checksum, read.messages, read.checksum};
    faro_status_t status =
        faro_comm_allreduce(job->engine, sums, sums, COUNT_OF(sums), FARO_UINT64, FARO_REDUCE_SUM);
    if (status == FARO_OK && (sums[0] != sums[2] || sums[1] != sums[3])) {
        return faro_fail(FARO_ERR_CORRUPT,
                         "wrong checksum from %s with messages of %zu bytes: expected %" PRIu64
                         " messages that sum to %016" PRIx64 ", read %" PRIu64
                         " that sum to %016" PRIx64,
                         method, workload->message_size, sums[0], sums[1], sums[2], sums[3]);
    }
    return status;
}

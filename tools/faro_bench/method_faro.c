/* Shuffling a workload with Faro: as a whole, and as a stream. */
#include "tools/faro_bench/method.h"

/* Inlined twice, so that neither way to reserve pays for a test of `writer`. */
WORKLOAD_INLINE faro_status_t write_messages(size_t size, const workload_t *workload,
                                             faro_shuffler_t *shuffler, faro_writer_t *writer)
{
    cursor_t cursor = cursor_start(workload);
    for (size_t left = workload->messages; left > 0; left--) {
        cursor_advance(&cursor);
        faro_slot_t slot;
        faro_status_t status =
            writer != NULL ? faro_writer_reserve(writer, cursor.partition, 0, size, &slot)
                           : faro_shuffler_reserve(shuffler, cursor.partition, 0, size, &slot);
        if (status != FARO_OK) {
            return status;
        }
        message_fill(slot.payload, size, cursor.key);
        status = faro_shuffler_commit(shuffler, &slot);
        if (status != FARO_OK) {
            return status;
        }
    }
    return FARO_OK;
}

WORKLOAD_TUNED static faro_status_t write_all(const job_t *job, const workload_t *workload,
                                              faro_shuffler_t *shuffler)
{
    faro_writer_t *writer = NULL;
    if (job->options->explicit_writer) {
        faro_status_t status = faro_shuffler_writer(shuffler, 0, &writer);
        if (status != FARO_OK) {
            return status;
        }
    }
    const size_t size = workload->message_size;
    return writer != NULL ? WORKLOAD_WITH_SIZE(write_messages, size, workload, shuffler, writer)
                          : WORKLOAD_WITH_SIZE(write_messages, size, workload, shuffler, NULL);
}

WORKLOAD_INLINE void read_payload(size_t size, const void *payload, uint32_t partition,
                                  tally_t *tally)
{
    message_read(payload, size, partition, tally);
}

WORKLOAD_TUNED static faro_status_t read_and_close(faro_reader_t *reader, tally_t *tally)
{
    tally_t read = *tally;
    faro_message_t message;
    faro_status_t status;
    while ((status = faro_reader_next(reader, &message)) == FARO_OK) {
        WORKLOAD_WITH_SIZE(read_payload, message.payload_size, message.payload, message.partition,
                           &read);
    }
    *tally = read;
    faro_reader_close(reader);
    return status == FARO_END ? FARO_OK : status;
}

static faro_status_t read_partition(faro_shuffler_t *shuffler, uint32_t partition, tally_t *tally)
{
    faro_reader_t *reader;
    const faro_status_t status = faro_shuffler_extract(shuffler, partition, &reader);
    return status == FARO_OK ? read_and_close(reader, tally) : status;
}

static faro_status_t shuffle(const trial_t *trial, faro_shuffler_t *shuffler, tally_t *tally)
{
    faro_status_t status = write_all(trial->job, &trial->workload, shuffler);
    if (status == FARO_OK) {
        status = faro_shuffler_insert_finished(shuffler);
    }
    if (status == FARO_OK) {
        status = faro_shuffler_wait(shuffler, FARO_FOREVER);
    }
    if (status == FARO_OK && trial->at_finish != NULL) {
        status = trial->at_finish(trial->job, trial->arg);
    }
    const uint32_t *partitions = NULL;
    const size_t count = faro_shuffler_local_partitions(shuffler, &partitions);
    for (size_t i = 0; i < count && status == FARO_OK; i++) {
        status = read_partition(shuffler, partitions[i], tally);
    }
    return status;
}

static faro_status_t take(faro_shuffler_t *shuffler, int64_t timeout_ms, tally_t *tally)
{
    faro_reader_t *reader;
    const faro_status_t status = faro_shuffler_take(shuffler, timeout_ms, &reader);
    return status == FARO_OK ? read_and_close(reader, tally) : status;
}

static faro_status_t stream(const trial_t *trial, faro_shuffler_t *shuffler, tally_t *tally)
{
    const size_t messages = workload_messages_in_step(&trial->workload, trial->step_size);
    workload_t step = trial->workload;
    faro_status_t status;
    for (size_t left = trial->workload.messages; left > 0; left -= step.messages) {
        step.messages = left < messages ? left : messages;
        if ((status = write_all(trial->job, &step, shuffler)) != FARO_OK) {
            return status;
        }
        if ((status = take(shuffler, 0, tally)) != FARO_OK && status != FARO_ERR_TIMEOUT) {
            return status;
        }
        step.first_key += step.messages * WORKLOAD_KEY_STEP;
    }
    status = faro_shuffler_insert_finished(shuffler);
    while (status == FARO_OK) {
        status = take(shuffler, FARO_FOREVER, tally);
    }
    return status == FARO_END ? FARO_OK : status;
}

static faro_status_t run(const trial_t *trial, bool is_streaming, tally_t *tally)
{
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.streaming = is_streaming;
    faro_shuffler_t *shuffler;
    faro_status_t status =
        faro_shuffler_create(trial->job->ctx, 0, trial->workload.partitions, &options, &shuffler);
    if (status != FARO_OK) {
        return status;
    }
    /* After a failure the job ends, and destroying could only replace the message. */
    status = (is_streaming ? stream : shuffle)(trial, shuffler, tally);
    return status == FARO_OK ? faro_shuffler_destroy(shuffler) : status;
}

static faro_status_t run_whole(const trial_t *trial, tally_t *tally)
{
    return run(trial, false, tally);
}

static faro_status_t run_stream(const trial_t *trial, tally_t *tally)
{
    return run(trial, true, tally);
}

const method_t method_faro = {.name = "faro", .run = run_whole};
const method_t method_stream = {.name = "stream", .has_steps = true, .run = run_stream};

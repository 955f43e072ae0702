/*
 * faro_bench shuffle --memory device: from device to device, beside one bare copy of the same bytes
 * in each direction. With accelerator/cuda such a copy is one cudaMemcpyAsync.
 *
 * The host cannot read what arrives without copying every message once more. So a first run does
 * that and is checked byte for byte, and the timed runs only count their messages.
 */
#include "tools/faro_bench/layout.h"

#include <stdlib.h>

enum { BATCH = 1024 };

typedef struct stage {
    job_t *job;
    faro_accelerator_t *accelerator;
    faro_stream_t stream;
    workload_t workload;
    layout_t layout;
    size_t size;
    /* The workload as a send buffer, on the host and on the device; and where copies go. */
    faro_buffer_t *pinned, *source, *target;
    /* In the checked run: room for what this rank receives. */
    unsigned char *received;
    tally_t read;
} stage_t;

static faro_status_t copy(const stage_t *stage, faro_buffer_t *target, faro_buffer_t *source)
{
    const faro_status_t status =
        faro_stream_copy(stage->accelerator, stage->stream, faro_buffer_data(target),
                         faro_buffer_data(source), stage->size);
    return status == FARO_OK ? faro_stream_synchronize(stage->accelerator, stage->stream) : status;
}

static faro_status_t copy_on_device(stage_t *stage)
{
    return copy(stage, stage->target, stage->source);
}

static faro_status_t copy_to_host(stage_t *stage)
{
    return copy(stage, stage->pinned, stage->source);
}

static faro_status_t copy_to_device(stage_t *stage)
{
    return copy(stage, stage->source, stage->pinned);
}

static faro_status_t write_all(stage_t *stage, faro_shuffler_t *shuffler)
{
    const size_t size = stage->workload.message_size;
    faro_batch_item_t batch[BATCH];
    faro_writer_t *writer;
    faro_status_t status = faro_shuffler_thread_writer(shuffler, &writer);
    cursor_t cursor = cursor_start(&stage->workload);
    layout_rewind(&stage->layout, faro_buffer_data(stage->source));
    for (size_t left = stage->workload.messages; left > 0 && status == FARO_OK;) {
        size_t count = 0;
        for (; count < BATCH && left > 0; count++, left--) {
            cursor_advance(&cursor);
            unsigned char **place = &stage->layout.places[cursor.partition];
            batch[count] = (faro_batch_item_t){cursor.partition, NULL, 0, *place, size};
            *place += size;
        }
        status =
            faro_writer_insert_device(writer, batch, count, sizeof batch[0], stage->stream, NULL);
    }
    return status;
}

static faro_status_t read_partition(stage_t *stage, faro_shuffler_t *shuffler, uint32_t partition)
{
    const size_t size = stage->workload.message_size;
    const size_t expected = stage->layout.bytes[partition] / size * (size_t)stage->job->size;
    faro_reader_t *reader = NULL;
    faro_status_t status =
        faro_shuffler_extract_in(shuffler, partition, FARO_MEMORY_DEVICE, stage->stream, &reader);
    faro_message_t message;
    size_t count = 0;
    for (; status == FARO_OK && (status = faro_reader_next(reader, &message)) == FARO_OK; count++) {
        if (stage->received != NULL && count < expected && message.payload_size == size) {
            status = faro_stream_copy(stage->accelerator, stage->stream,
                                      stage->received + count * size, message.payload, size);
        }
    }
    faro_reader_close(reader);
    if (status == FARO_END) {
        status = count == expected
                     ? faro_stream_synchronize(stage->accelerator, stage->stream)
                     : faro_fail(FARO_ERR_CORRUPT, "partition %u has %zu messages, not %zu",
                                 partition, count, expected);
    }
    for (size_t i = 0; i < count && status == FARO_OK && stage->received != NULL; i++) {
        message_read(stage->received + i * size, size, partition, &stage->read);
    }
    return status;
}

static faro_status_t shuffle(stage_t *stage)
{
    faro_shuffler_t *shuffler;
    faro_status_t status =
        faro_shuffler_create(stage->job->ctx, 0, stage->workload.partitions, NULL, &shuffler);
    if (status != FARO_OK) {
        return status;
    }
    status = write_all(stage, shuffler);
    if (status == FARO_OK) {
        status = faro_shuffler_insert_finished(shuffler);
    }
    if (status == FARO_OK) {
        status = faro_shuffler_wait(shuffler, FARO_FOREVER);
    }
    const uint32_t *partitions = NULL;
    const size_t count = faro_shuffler_local_partitions(shuffler, &partitions);
    for (size_t i = 0; i < count && status == FARO_OK; i++) {
        status = read_partition(stage, shuffler, partitions[i]);
    }
    /* After a failure the job ends, and destroying could only replace the message. */
    return status == FARO_OK ? faro_shuffler_destroy(shuffler) : status;
}

static const struct {
    const char *name;
    faro_status_t (*run)(stage_t *stage);
} methods[] = {{"faro", shuffle},
               {"copy-on-device", copy_on_device},
               {"copy-to-host", copy_to_host},
               {"copy-to-device", copy_to_device}};

static faro_status_t check_once(stage_t *stage)
{
    job_t *job = stage->job;
    workload_renew(&stage->workload, job);
    const workload_t written = workload_for(&stage->workload, job, "faro");
    layout_fill(&stage->layout, &written, faro_buffer_data(stage->pinned));
    stage->read = (tally_t){0};
    stage->received = malloc(layout_share_size(&stage->layout, job->rank) * (size_t)job->size + 1);
    faro_status_t status =
        stage->received != NULL ? copy_to_device(stage) : faro_fail_no_memory("what was received");
    if (status == FARO_OK) {
        status = shuffle(stage);
    }
    free(stage->received);
    stage->received = NULL;
    return status == FARO_OK ? workload_verify(&stage->workload, job, "faro", stage->read) : status;
}

/* The best time of the slowest rank. */
static faro_status_t time_method(stage_t *stage, size_t method, double *best)
{
    const options_t *options = stage->job->options;
    faro_status_t status = FARO_OK;
    *best = NAN;
    for (size_t round = 0; round < options->warmups + options->repetitions && status == FARO_OK;
         round++) {
        status = faro_barrier(stage->job->ctx);
        const double start = seconds_now();
        status = status == FARO_OK ? methods[method].run(stage) : status;
        double seconds = seconds_now() - start;
        status = status == FARO_OK ? job_max(stage->job, 1, &seconds) : status;
        *best = round >= options->warmups ? fmin(*best, seconds) : NAN;
    }
    return status;
}

static faro_status_t compare(stage_t *stage)
{
    const size_t count = stage->job->options->baselines != 0 ? COUNT_OF(methods) : 1;
    double best[COUNT_OF(methods)];
    faro_status_t status = check_once(stage);
    for (size_t i = 0; i < count && status == FARO_OK; i++) {
        status = time_method(stage, i, &best[i]);
        const field_t row[] = {
            field_count("message_size", stage->workload.message_size),
            field_count("partitions", stage->workload.partitions),
            field_text("method", methods[i].name),
            field_real("best_ms", 2, best[i] * 1e3),
            field_real("gib_per_s", 2, (double)stage->size * stage->job->size / GIB / best[i]),
            field_real("faro_ratio", 2, i == 0 ? NAN : best[i] / best[0]),
        };
        report_row(status == FARO_OK ? stage->job->report : NULL, COUNT_OF(row), row);
    }
    return status;
}

/* `stage` has only its job, accelerator and stream so far. */
static faro_status_t run_heat(stage_t stage, size_t message_size, size_t partitions_index)
{
    const job_t *job = stage.job;
    faro_buffer_manager_t *buffers = faro_buffer_manager(job->ctx);
    stage.workload = workload_make(job, job->options->bytes, message_size, partitions_index);
    stage.size = stage.workload.messages * message_size;
    faro_status_t status = layout_create(&stage.workload, job->size, &stage.layout);
    if (status == FARO_OK) {
        status = faro_buffer_allocate(buffers, FARO_MEMORY_PINNED, stage.size, &stage.pinned);
    }
    if (status == FARO_OK) {
        status = faro_buffer_allocate(buffers, FARO_MEMORY_DEVICE, stage.size, &stage.source);
    }
    if (status == FARO_OK) {
        status = faro_buffer_allocate(buffers, FARO_MEMORY_DEVICE, stage.size, &stage.target);
    }
    if (status == FARO_OK) {
        status = compare(&stage);
    }
    faro_buffer_release(stage.pinned);
    faro_buffer_release(stage.source);
    faro_buffer_release(stage.target);
    layout_destroy(&stage.layout);
    return status;
}

static faro_status_t run_rank(job_t *job, void *arg)
{
    (void)arg;
    const options_t *options = job->options;
    stage_t stage = {.job = job};
    faro_status_t status = faro_accelerator(job->ctx, &stage.accelerator);
    if (status == FARO_OK) {
        status = faro_stream_create(stage.accelerator, &stage.stream);
    }
    if (status != FARO_OK) {
        return status;
    }
    const field_t settings[] = {
        field_real("ranks", 0, job->size),
        field_count("bytes_per_rank", options->bytes),
        field_real("skew", 2, options->skew),
        field_text("memory", "device"),
        field_text("accelerator", faro_accelerator_name(stage.accelerator)),
        field_count("repetitions", options->repetitions),
    };
    report_settings(job->report, COUNT_OF(settings), settings);
    const size_t counts = options->partitions.count > 0 ? options->partitions.count : 1;
    for (size_t i = 0; i < options->sizes.count * counts && status == FARO_OK; i++) {
        status = run_heat(stage, options->sizes.values[i / counts], i % counts);
    }
    faro_stream_destroy(stage.accelerator, stage.stream);
    return status;
}

faro_status_t bench_device_shuffle(const options_t *options, report_t *report)
{
    return job_run(options, options->threads, report, run_rank, NULL);
}

/* The streams and events of accelerator/mock. An event is a place in a stream's queue. */
#include "mock.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct mock_event {
    struct mock_stream *stream;
    uint64_t position;
} mock_event_t;

/* A copy, or a wait for `after`, or neither. */
typedef struct mock_work {
    struct mock_work *next;
    int64_t due_us;
    mock_event_t after;
    void *target;
    const void *source;
    size_t size;
} mock_work_t;

typedef struct mock_stream {
    struct mock_stream *next;
    mock_work_t *first;
    mock_work_t *last;
    uint64_t queued;
    uint64_t done;
} mock_stream_t;

static int64_t now_us(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

faro_status_t faro_mock_stream_create(void *module, faro_stream_t *stream)
{
    mock_t *mock = module;
    mock_stream_t *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return faro_fail_no_memory("a stream");
    }
    pthread_mutex_lock(&mock->lock);
    made->next = mock->streams;
    mock->streams = made;
    pthread_mutex_unlock(&mock->lock);
    *stream = made;
    return FARO_OK;
}

/* Events may still name it, so it stays until the end. */
void faro_mock_stream_destroy(void *module, faro_stream_t stream)
{
    (void)module;
    (void)stream;
}

void faro_mock_free_streams(mock_t *mock)
{
    for (mock_stream_t *stream; (stream = mock->streams) != NULL; free(stream)) {
        mock->streams = stream->next;
        for (mock_work_t *work; (work = stream->first) != NULL; free(work)) {
            stream->first = work->next;
        }
    }
}

/* `end` (or NULL) becomes the place behind the work. */
static faro_status_t enqueue(mock_t *mock, faro_stream_t handle, mock_work_t model,
                             mock_event_t *end)
{
    mock_stream_t *stream = handle != NULL ? handle : mock->default_stream;
    mock_work_t *work = malloc(sizeof *work);
    if (work == NULL) {
        return faro_fail_no_memory("a stream's work");
    }
    *work = model;
    work->due_us = now_us() + mock->config->delay_us;
    pthread_mutex_lock(&mock->lock);
    *(stream->first != NULL ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    stream->queued++;
    if (end != NULL) {
        *end = (mock_event_t){stream, stream->queued};
    }
    pthread_mutex_unlock(&mock->lock);
    return FARO_OK;
}

static void count_copy(int from, int to, size_t size)
{
    faro_mock_ledger.copies++;
    if (from < 0 || to < 0) {
        faro_mock_ledger.bytes_with_the_host += from != to ? size : 0;
    } else if (from == to) {
        faro_mock_ledger.bytes_within_a_device += size;
    } else {
        faro_mock_ledger.bytes_between_devices += size;
    }
}

faro_status_t faro_mock_copy(void *module, faro_stream_t stream, const faro_copies_t *copies)
{
    mock_t *mock = module;
    pthread_mutex_lock(&mock->lock);
    mock->has_failed |= mock->batches++ == mock->config->fail_after;
    pthread_mutex_unlock(&mock->lock);
    faro_mock_ledger.batches++;

    /* Backwards, since a batch promises no order. */
    faro_status_t status = FARO_OK;
    for (size_t i = copies->count; i-- > 0 && status == FARO_OK;) {
        const mock_work_t work = {.target = faro_mock_resolve(copies->targets[i]),
                                  .source = faro_mock_resolve(copies->sources[i]),
                                  .size = copies->sizes[i]};
        const int from = faro_mock_device_of(copies->sources[i]);
        const int to = faro_mock_device_of(copies->targets[i]);
        if (from >= 0 && from != mock->device && (to != mock->device || copies->count > 1)) {
            return faro_fail(FARO_ERR_DEVICE, "only a peer copy reaches another device");
        }
        count_copy(from, to, work.size);
        status = work.size > 0 ? enqueue(mock, stream, work, NULL)
                               : faro_fail(FARO_ERR_INVALID, "a copy is empty");
    }
    return status;
}

faro_status_t faro_mock_event_create(void *module, void **event)
{
    (void)module;
    *event = calloc(1, sizeof(mock_event_t));
    return *event != NULL ? FARO_OK : faro_fail_no_memory("an event");
}

void faro_mock_event_destroy(void *module, void *event)
{
    (void)module;
    free(event);
}

faro_status_t faro_mock_event_record(void *module, void *event, faro_stream_t stream)
{
    return enqueue(module, stream, (mock_work_t){0}, event);
}

faro_status_t faro_mock_stream_wait(void *module, faro_stream_t stream, void *event)
{
    return enqueue(module, stream, (mock_work_t){.after = *(const mock_event_t *)event}, NULL);
}

/* Under the lock: does the work up to the event that is due, and says whether that was all. */
static bool reach(mock_event_t event, int64_t now)
{
    mock_stream_t *stream = event.stream;
    while (stream != NULL && stream->done < event.position) {
        mock_work_t *work = stream->first;
        if (work->due_us > now || !reach(work->after, now)) {
            return false;
        }
        if (work->size > 0) {
            memcpy(work->target, work->source, work->size);
        }
        stream->first = work->next;
        stream->done++;
        free(work);
    }
    return true;
}

faro_status_t faro_mock_event_query(void *module, void *event)
{
    mock_t *mock = module;
    pthread_mutex_lock(&mock->lock);
    const faro_status_t status =
        mock->has_failed ? faro_fail(FARO_ERR_DEVICE, "accelerator_mock_fail_after has come")
        : reach(*(const mock_event_t *)event, now_us()) ? FARO_OK
                                                        : FARO_ERR_AGAIN;
    pthread_mutex_unlock(&mock->lock);
    return status;
}

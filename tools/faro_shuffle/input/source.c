/* The look-ahead buffer of every source, and the sources that read a descriptor. */
#include "source.h"

#include "tools/faro_shuffle/runtime/signals.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    /* What is read is still in cache when it is scanned. */
    FIRST_CAPACITY = 128 * 1024,
    /* Ordinary input works under any memory_limit. */
    ALLOWANCE = 10 * 1024 * 1024,
    /* A decoder cannot write half of what one character becomes. */
    SPARE_ROOM = 64,
    PIPE_PATIENCE_MS = 100
};

typedef struct file_source {
    source_t source;
    int descriptor;
    uint64_t offset;
    uint64_t end;
} file_source_t;

/* Beyond a small allowance, the buffer and the filled part of a window count against memory_limit.
 */
static faro_status_t account(source_t *source, size_t capacity)
{
    const size_t size = capacity + (size_t)MIN_OF(source->window, source->produced);
    if (size <= ALLOWANCE + source->reserved) {
        return FARO_OK;
    }
    const size_t more = size - ALLOWANCE - source->reserved;
    const faro_status_t status = faro_memory_reserve(source->manager, FARO_MEMORY_HOST, more);
    if (status != FARO_OK) {
        return faro_fail_while(
            status, "%s needs at least %zu bytes of memory",
            size > 2 * capacity ? "the window of its decompressor" : "reading on", size);
    }
    source->reserved += more;
    return FARO_OK;
}

static faro_status_t make_room(source_t *source, size_t wanted)
{
    if (source->begin > 0) {
        source->end -= source->begin;
        memmove(source->buffer, source->buffer + source->begin, source->end);
        source->begin = 0;
    }
    const size_t capacity = MAX_OF(wanted + SPARE_ROOM, (size_t)FIRST_CAPACITY);
    const faro_status_t status = account(source, MAX_OF(capacity, source->capacity));
    if (status != FARO_OK || capacity <= source->capacity) {
        return status;
    }
    char *buffer = realloc(source->buffer, capacity);
    if (buffer == NULL) {
        return faro_fail_no_memory("the input");
    }
    source->buffer = buffer;
    source->capacity = capacity;
    return FARO_OK;
}

faro_status_t source_peek(source_t *source, size_t wanted, faro_text_t *text, bool *last)
{
    while (source->end - source->begin < wanted && !source->ended) {
        size_t produced = 0;
        faro_status_t status = make_room(source, wanted);
        if (status == FARO_OK) {
            status = source->ops->produce(source, source->buffer + source->end,
                                          source->capacity - source->end, &produced);
        }
        if (status != FARO_OK) {
            return status;
        }
        source->end += produced;
        source->produced += produced;
    }
    /* A decoder may have ended before it was given a buffer. */
    const char *buffer = source->buffer != NULL ? source->buffer : "";
    *text = (faro_text_t){buffer + source->begin, source->end - source->begin};
    *last = source->ended;
    return FARO_OK;
}

faro_status_t source_await(source_t *source, size_t wanted, faro_text_t *text)
{
    bool last;
    faro_status_t status;
    while ((status = source_peek(source, wanted, text, &last)) == FARO_ERR_AGAIN &&
           (status = signals_check()) == FARO_OK) {
    }
    return status;
}

void *source_wrap(const source_ops_t *ops, size_t size, source_t **source)
{
    source_t *outer = calloc(1, size);
    if (outer != NULL) {
        *outer = (source_t){.ops = ops, .inner = *source, .manager = (*source)->manager};
        *source = outer;
    }
    return outer;
}

void source_close(source_t *source)
{
    while (source != NULL) {
        source_t *inner = source->inner;
        source->ops->close(source);
        if (source->reserved > 0) {
            (void)faro_memory_release(source->manager, FARO_MEMORY_HOST, source->reserved);
        }
        free(source->buffer);
        free(source);
        source = inner;
    }
}

faro_status_t file_read(int descriptor, uint64_t offset, size_t size, char *to)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got = pread(descriptor, to + done, size - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR) {
            return faro_fail_errno(errno, "cannot read it");
        }
        if (got == 0) {
            return faro_fail(FARO_ERR_SYSTEM, "it became shorter while it was being read");
        }
        done += got > 0 ? (size_t)got : 0;
    }
    return FARO_OK;
}

static faro_status_t produce_range(source_t *source, char *to, size_t room, size_t *produced)
{
    file_source_t *file = (file_source_t *)source;
    const size_t size = (size_t)MIN_OF((uint64_t)room, file->end - file->offset);
    const faro_status_t status = file_read(file->descriptor, file->offset, size, to);
    if (status == FARO_OK) {
        file->offset += size;
        source->ended = file->offset == file->end;
        *produced = size;
    }
    return status;
}

static faro_status_t produce_pipe(source_t *source, char *to, size_t room, size_t *produced)
{
    const file_source_t *file = (file_source_t *)source;
    struct pollfd waiting = {.fd = file->descriptor, .events = POLLIN};
    const int ready = poll(&waiting, 1, PIPE_PATIENCE_MS);
    const ssize_t got = ready > 0 ? read(file->descriptor, to, room) : -1;
    if (got < 0) {
        const bool silent = ready == 0 || errno == EINTR || errno == EAGAIN;
        return silent ? FARO_ERR_AGAIN : faro_fail_errno(errno, "cannot read it");
    }
    source->ended = got == 0;
    *produced = (size_t)got;
    return FARO_OK;
}

static void close_file(source_t *source)
{
    (void)close(((file_source_t *)source)->descriptor);
}

static faro_status_t adopt_file(file_source_t model, source_t **source)
{
    file_source_t *file = malloc(sizeof *file);
    if (file == NULL) {
        (void)close(model.descriptor);
        return faro_fail_no_memory("the input");
    }
    *file = model;
    *source = &file->source;
    return FARO_OK;
}

faro_status_t source_of_range(faro_buffer_manager_t *manager, int descriptor, uint64_t begin,
                              uint64_t end, source_t **source)
{
    static const source_ops_t ops = {produce_range, close_file};
    return adopt_file((file_source_t){{&ops, .manager = manager}, descriptor, begin, end}, source);
}

faro_status_t source_of_pipe(faro_buffer_manager_t *manager, int descriptor, source_t **source)
{
    static const source_ops_t ops = {produce_pipe, close_file};
    return adopt_file((file_source_t){{&ops, .manager = manager}, .descriptor = descriptor},
                      source);
}

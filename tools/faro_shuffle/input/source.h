/*
 * A stream of bytes with look-ahead: a range of a file, a pipe, or a decoder over another source.
 *
 *     file or pipe  ->  [decompression]  ->  [conversion to UTF-8]  ->  peek, consume
 *
 * Failures do not name the input; the caller does.
 */
#ifndef FARO_SHUFFLE_SOURCE_H
#define FARO_SHUFFLE_SOURCE_H

#include "tools/common/basics.h"

#include <faro/text.h>

#include <faro/buffer.h>

typedef struct source source_t;

typedef struct source_ops {
    /* Writes up to `room` bytes, perhaps none, and sets `ended` when there will be no more. */
    faro_status_t (*produce)(source_t *source, char *to, size_t room, size_t *produced);
    void (*close)(source_t *source);
} source_ops_t;

/* The first member of each kind of source. */
struct source {
    const source_ops_t *ops;
    /* What a decoder reads, and owns. */
    source_t *inner;
    faro_buffer_manager_t *manager;
    size_t reserved;
    /* A decompressor keeps the last `window` of the bytes that it has produced. */
    uint64_t window;
    uint64_t produced;
    char *buffer;
    size_t capacity;
    size_t begin;
    size_t end;
    bool ended;
};

/* Both take over the descriptor, even if they fail. */
faro_status_t source_of_range(faro_buffer_manager_t *manager, int descriptor, uint64_t begin,
                              uint64_t end, source_t **source);
faro_status_t source_of_pipe(faro_buffer_manager_t *manager, int descriptor, source_t **source);

/* For decoders: replaces *source with a zeroed struct of `size` bytes that owns it, and returns
 * that struct. NULL if there is no memory. */
void *source_wrap(const source_ops_t *ops, size_t size, source_t **source);

/* Shows at least `wanted` bytes, or all that are left, and sets `last` if no more follow those.
 * They stay valid until the next peek. FARO_ERR_AGAIN if a pipe has been silent for a moment. */
faro_status_t source_peek(source_t *source, size_t wanted, faro_text_t *text, bool *last);

/* The same, but it waits for a silent pipe until a signal comes. */
faro_status_t source_await(source_t *source, size_t wanted, faro_text_t *text);

static inline void source_consume(source_t *source, size_t size)
{
    source->begin += size;
}

/* NULL is ignored. */
void source_close(source_t *source);

/* Reads `size` bytes; the file's end is a failure. */
faro_status_t file_read(int descriptor, uint64_t offset, size_t size, char *to);

#endif

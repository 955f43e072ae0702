/*
 * A stream of bytes with look-ahead: a range of a file, a pipe, or a decoder over another source.
 *
 *     file or pipe  ->  [gzip | zstd]  ->  [UTF-16 to UTF-8]  ->  peek, consume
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
    char *buffer;
    size_t capacity;
    size_t begin;
    size_t end;
    bool ended;
};

/* Bytes `begin` up to `end` of a regular file. */
faro_status_t source_open_range(faro_buffer_manager_t *manager, const char *path, uint64_t begin,
                                uint64_t end, source_t **source);
/* Something that can be read only once. A NULL `path` is standard input. */
faro_status_t source_open_pipe(faro_buffer_manager_t *manager, const char *path, source_t **source);

/* Shows at least `wanted` bytes, or all that are left, and sets `last` if no more follow those.
 * They stay valid until the next peek. FARO_ERR_AGAIN if a pipe has been silent for a moment. */
faro_status_t source_peek(source_t *source, size_t wanted, faro_text_t *text, bool *last);

static inline void source_consume(source_t *source, size_t size)
{
    source->begin += size;
}

/* NULL is ignored. */
void source_close(source_t *source);

/* For decoders: tells the memory that a source needs, beside its buffer. Any beyond a small
 * allowance counts against memory_limit. */
faro_status_t source_account(source_t *source, size_t size);

/* Opens a regular file to read, and tells how it failed. */
faro_status_t file_open(const char *path, int *descriptor);
/* Reads `size` bytes; the file's end is a failure. */
faro_status_t file_read(int descriptor, uint64_t offset, size_t size, char *to);

#endif

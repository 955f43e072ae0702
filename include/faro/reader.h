/*
 * Reading a finished partition. Reading frees memory and spill space as it goes, so a partition
 * larger than memory streams. One thread uses a reader at a time; readers run side by side. A
 * reader works until it is closed, and a kept message is valid until it is released, even after
 * faro_shuffler_destroy and faro_finalize.
 */
#ifndef FARO_READER_H
#define FARO_READER_H

#include <faro/shuffler.h>

FARO_BEGIN_DECLS

typedef struct faro_reader faro_reader_t;

/* Needs no initialising. The bytes stay valid until the next call on the reader. A payload is
 * 8-byte aligned, and 64-byte aligned from 4 KiB up. */
typedef struct faro_message {
    int source;
    uint32_t partition;
    const void *metadata;
    size_t metadata_size;
    const void *payload;
    size_t payload_size;
    void *reserved[3];
} faro_message_t;

/* Works once for each local partition, after the finish. */
FARO_API faro_status_t faro_shuffler_extract(faro_shuffler_t *shuffler, uint32_t partition,
                                             faro_reader_t **reader);

/* The same with payloads in memory of `kind`, however they were inserted; metadata is on the host.
 * Unless that is FARO_MEMORY_HOST, a payload is for work that is queued on `stream` before the next
 * call on the reader, and its memory stays until the stream has done that work. The stream must
 * last until the reader is closed. */
FARO_API faro_status_t faro_shuffler_extract_in(faro_shuffler_t *shuffler, uint32_t partition,
                                                faro_memory_kind_t kind, faro_stream_t stream,
                                                faro_reader_t **reader);

/* For a shuffler with the option `streaming`: gives a reader of what has arrived since the last
 * call, by partition and then in the usual order. It waits up to `timeout_ms` for the first
 * message, and gives FARO_ERR_TIMEOUT if none came. FARO_END once the shuffle has finished on this
 * rank, and all has been taken. What is never taken can be extracted after the finish. */
FARO_API faro_status_t faro_shuffler_take(faro_shuffler_t *shuffler, int64_t timeout_ms,
                                          faro_reader_t **reader);

/* FARO_OK, FARO_END or an error. After an error the same message is tried again. */
FARO_HOT_API faro_status_t faro_reader_next(faro_reader_t *reader, faro_message_t *message);

/* Keeps the last message's bytes valid until faro_buffer_release(*hold). The whole block that they
 * lie in counts against the limit meanwhile. If a stream may still be using them, let go with
 * faro_buffer_release_after. */
FARO_API faro_status_t faro_reader_keep(faro_reader_t *reader, faro_buffer_t **hold);

/* As faro_reader_keep for host memory, but the bytes become the program's own, and do not count
 * against the limit. `message` is the last one that was read. Where its block holds other
 * partitions' messages, is mostly empty, or is not Faro's own memory, the message is copied, and
 * its pointers are changed. */
FARO_API faro_status_t faro_reader_detach(faro_reader_t *reader, faro_message_t *message,
                                          faro_buffer_t **hold);

/* Drops whatever was not read. NULL is ignored. */
FARO_API void faro_reader_close(faro_reader_t *reader);

FARO_END_DECLS

#endif

/*
 * Writes the partitions that a rank owns, one file at a time.
 *
 * Large messages are written from where they lie, many in one call. Keeping one keeps its whole
 * block, so small ones are copied together instead, as all are under a tight memory_limit.
 */
#include "parts.h"

#include "tools/faro_shuffle/runtime/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    MAX_PIECES = 128,
    SMALLEST_KEPT = 4096,
    /* With fewer, the writes would be too small. */
    FEWEST_KEPT = 16,
    COPY_SIZE = 256 * 1024,
    /* A message is kept for each so many bytes of memory_limit. */
    LIMIT_FOR_EACH_KEPT = 8 * 1024 * 1024
};

typedef struct part_writer {
    parts_t *parts;
    bool first_round;
    bool last_round;
    /* Each file is made durable. */
    bool sync;
    int descriptor;
    uint32_t partition;

    /* What the next write takes: kept messages, and stretches of `copies`. */
    struct iovec pieces[MAX_PIECES];
    size_t num_pieces;
    faro_buffer_t *kept[MAX_PIECES];
    size_t num_kept;
    size_t max_kept;
    size_t copied;
    char *copies;
} part_writer_t;

static faro_status_t cannot_write(const part_writer_t *writer, int error)
{
    const options_t *options = writer->parts->options;
    return faro_fail_errno(error, "cannot write %s/%s", options->output,
                           destination_part_name(options, writer->partition).text);
}

static void drop_pieces(part_writer_t *writer)
{
    while (writer->num_kept > 0) {
        faro_buffer_release(writer->kept[--writer->num_kept]);
    }
    writer->num_pieces = 0;
    writer->copied = 0;
}

static faro_status_t flush(part_writer_t *writer)
{
    struct iovec *next = writer->pieces;
    struct iovec *const end = next + writer->num_pieces;
    while (next < end) {
        const ssize_t result = writev(writer->descriptor, next, (int)(end - next));
        if (result < 0 && errno != EINTR) {
            return cannot_write(writer, errno);
        }
        size_t written = result > 0 ? (size_t)result : 0;
        for (; next < end && written >= next->iov_len; next++) {
            written -= next->iov_len;
        }
        if (next < end) {
            *next = (struct iovec){(char *)next->iov_base + written, next->iov_len - written};
        }
    }
    drop_pieces(writer);
    return signals_check();
}

/* There is always room for one piece. */
static faro_status_t add_piece(part_writer_t *writer, const char *data, size_t size)
{
    /* An iovec cannot say that it is only read. */
    const union {
        const char *constant;
        char *base;
    } bytes = {data};
    struct iovec *last = writer->num_pieces > 0 ? &writer->pieces[writer->num_pieces - 1] : NULL;
    if (last != NULL && (char *)last->iov_base + last->iov_len == data) {
        last->iov_len += size;
    } else {
        writer->pieces[writer->num_pieces++] = (struct iovec){bytes.base, size};
    }
    const bool full = writer->num_pieces == MAX_PIECES || writer->copied == COPY_SIZE ||
                      (writer->num_kept > 0 && writer->num_kept == writer->max_kept);
    return full ? flush(writer) : FARO_OK;
}

static faro_status_t add_copy(part_writer_t *writer, faro_text_t bytes)
{
    faro_status_t status = FARO_OK;
    while (bytes.size > 0 && status == FARO_OK) {
        const size_t size = MIN_OF(bytes.size, COPY_SIZE - writer->copied);
        char *copy = writer->copies + writer->copied;
        memcpy(copy, bytes.data, size);
        writer->copied += size;
        bytes = faro_text_from(bytes, size);
        status = add_piece(writer, copy, size);
    }
    return status;
}

static faro_status_t add_message(part_writer_t *writer, faro_reader_t *reader, faro_text_t bytes)
{
    if (bytes.size < SMALLEST_KEPT || writer->max_kept == 0) {
        return add_copy(writer, bytes);
    }
    const faro_status_t status = faro_reader_keep(reader, &writer->kept[writer->num_kept]);
    if (status != FARO_OK) {
        return status;
    }
    writer->num_kept++;
    return add_piece(writer, bytes.data, bytes.size);
}

static faro_status_t fill(part_writer_t *writer, faro_reader_t *reader)
{
    faro_status_t status = writer->first_round ? add_copy(writer, writer->parts->header) : FARO_OK;
    faro_message_t message;
    while (status == FARO_OK && (status = faro_reader_next(reader, &message)) == FARO_OK) {
        status = add_message(writer, reader, (faro_text_t){message.payload, message.payload_size});
        progress_add(writer->parts->progress, writer->last_round ? message.payload_size : 0);
    }
    if (status == FARO_END) {
        status = flush(writer);
    }
    if (status == FARO_OK && writer->sync && fsync(writer->descriptor) != 0) {
        return cannot_write(writer, errno);
    }
    return status;
}

static faro_status_t write_part(part_writer_t *writer, faro_shuffler_t *shuffler)
{
    char path[PATH_MAX + sizeof(faro_part_name_t)];
    (void)snprintf(path, sizeof path, "%s/%s", writer->parts->staging.path,
                   destination_part_name(writer->parts->options, writer->partition).text);
    const int how = writer->first_round ? O_CREAT | O_EXCL : O_APPEND;
    writer->descriptor = open(path, how | O_WRONLY | O_CLOEXEC, 0666);
    if (writer->descriptor < 0) {
        return cannot_write(writer, errno);
    }
    faro_reader_t *reader;
    faro_status_t status = faro_shuffler_extract(shuffler, writer->partition, &reader);
    if (status == FARO_OK) {
        status = fill(writer, reader);
        drop_pieces(writer);
        faro_reader_close(reader);
    }
    /* A network file system may tell of a full disk only now. */
    if (close(writer->descriptor) != 0 && status == FARO_OK) {
        return cannot_write(writer, errno);
    }
    return status;
}

uint64_t parts_bytes(faro_shuffler_t *shuffler)
{
    const uint32_t *partitions;
    const size_t count = faro_shuffler_local_partitions(shuffler, &partitions);
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t size = 0;
        (void)faro_shuffler_partition_size(shuffler, partitions[i], NULL, &size);
        total += size;
    }
    return total;
}

static faro_status_t write_all(part_writer_t *writer, faro_shuffler_t *shuffler)
{
    parts_t *parts = writer->parts;
    const uint32_t *partitions;
    faro_status_t status = FARO_OK;
    faro_shuffler_local_partitions(shuffler, &partitions);
    for (size_t i = 0; i < parts->count && status == FARO_OK; i++) {
        uint64_t size = 0;
        writer->partition = partitions[i];
        status = faro_shuffler_partition_size(shuffler, partitions[i], NULL, &size);
        if (status == FARO_OK && (size > 0 || writer->first_round || writer->sync)) {
            status = write_part(writer, shuffler);
        }
        parts->sizes[i] += size;
    }
    return status;
}

faro_status_t parts_append(parts_t *parts, faro_shuffler_t *shuffler, bool last)
{
    const size_t limit = faro_memory_limit(faro_buffer_manager(parts->team->ctx), FARO_MEMORY_HOST);
    const size_t may_keep = MIN_OF(limit / LIMIT_FOR_EACH_KEPT, (size_t)MAX_PIECES);
    char *copies = malloc(COPY_SIZE);
    part_writer_t writer = {.parts = parts,
                            .first_round = parts->sizes == NULL,
                            .last_round = last,
                            .sync = last && parts->staging.sync,
                            .max_kept = may_keep >= FEWEST_KEPT ? may_keep : 0,
                            .copies = copies};
    if (writer.first_round) {
        parts->count = faro_shuffler_local_partitions(shuffler, NULL);
        parts->sizes = calloc(parts->count + 1, sizeof *parts->sizes);
    }
    /* Only the last round's writing can take long enough to deserve a bar of its own. */
    if (last) {
        progress_end(parts->progress);
        progress_start(parts->team, parts->options->quiet, "writing", parts_bytes(shuffler),
                       parts->progress);
    }
    const faro_status_t status = copies != NULL && parts->sizes != NULL
                                     ? write_all(&writer, shuffler)
                                     : faro_fail_no_memory("the output");
    free(copies);
    return status;
}

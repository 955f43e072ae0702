/* The baseline for spilling: each rank plainly writes all its bytes to a file, and reads them back.
 * Like a spill file it is not synced, and it is gone before the clock stops. */
#include "tools/faro_bench/method.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static faro_status_t open_nameless(const char *folder, int *fd)
{
    char *path;
    if (asprintf(&path, "%s/faro_bench-XXXXXX", folder) < 0) {
        return faro_fail_no_memory("a path");
    }
    *fd = mkstemp(path);
    const int error = *fd < 0 || unlink(path) != 0 ? errno : 0;
    free(path);
    if (error != 0 && *fd >= 0) {
        (void)close(*fd);
    }
    return error == 0 ? FARO_OK : faro_fail_errno(error, "cannot make a file in %s", folder);
}

static faro_status_t move_bytes(int fd, bool writing, unsigned char *bytes, size_t size,
                                size_t offset)
{
    for (size_t done = 0; done < size;) {
        const off_t at = (off_t)(offset + done);
        const ssize_t moved = writing ? pwrite(fd, bytes + done, size - done, at)
                                      : pread(fd, bytes + done, size - done, at);
        if (moved > 0) {
            done += (size_t)moved;
        } else if (moved == 0 || errno != EINTR) {
            return faro_fail_errno(moved == 0 ? EIO : errno, "cannot %s the plain file",
                                   writing ? "write" : "read");
        }
    }
    return FARO_OK;
}

size_t method_file_block_size(const workload_t *workload)
{
    /* Large enough to hide the system call, small enough to stay in the cache. */
    const size_t fit = 256 * KIB / workload->message_size;
    return MAX_OF(fit, 1) * workload->message_size;
}

/* Writes the file if `tally` is NULL, and else reads it. */
static faro_status_t pass_over_file(const trial_t *trial, int fd, tally_t *tally)
{
    const size_t size = trial->workload.message_size;
    const size_t total = trial->workload.messages * size;
    const size_t block_size = method_file_block_size(&trial->workload);
    unsigned char *const block = trial->send;
    cursor_t cursor = cursor_start(&trial->workload);
    tally_t read = {0};
    faro_status_t status = FARO_OK;
    for (size_t offset = 0; offset < total && status == FARO_OK; offset += block_size) {
        const size_t length = MIN_OF(total - offset, block_size);
        if (tally == NULL) {
            for (size_t at = 0; at < length; at += size) {
                cursor_advance(&cursor);
                message_fill(block + at, size, cursor.key);
            }
            status = move_bytes(fd, true, block, length, offset);
        } else {
            status = move_bytes(fd, false, block, length, offset);
            for (size_t at = 0; at < length; at += size) {
                cursor_advance(&cursor);
                message_read(block + at, size, cursor.partition, &read);
            }
        }
    }
    if (tally != NULL) {
        tally_move(&read, tally);
    }
    return status;
}

static faro_status_t run_file(const trial_t *trial, tally_t *tally)
{
    int fd;
    faro_status_t status = open_nameless(options_setting(trial->job->options, "spill_dir"), &fd);
    if (status != FARO_OK) {
        return status;
    }
    status = pass_over_file(trial, fd, NULL);
    if (status == FARO_OK) {
        status = pass_over_file(trial, fd, tally);
    }
    (void)close(fd); /* what it held has been read and is checked */
    return status;
}

const method_t method_file = {.name = "file", .run = run_file};

/* One input: a pipe, or one version of a regular file. */
#include "input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define WHILE_READ                                                                                 \
    " while it was being read; wait until it is complete, or give it on standard input"

enum { SAMPLES = 8, SAMPLE_SIZE = 8192 };

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static faro_status_t check_version(const input_t *input, int descriptor)
{
    struct stat info;
    if (fstat(descriptor, &info) != 0) {
        return faro_fail_errno(errno, "cannot look at it");
    }
    if (info.st_ino != input->inode) {
        return faro_fail(FARO_ERR_INVALID, "it was replaced" WHILE_READ);
    }
    if ((uint64_t)info.st_size != input->size) {
        return faro_fail(FARO_ERR_INVALID,
                         "it went from %" PRIu64 " to %" PRIu64 " bytes" WHILE_READ, input->size,
                         (uint64_t)info.st_size);
    }
    if (!same_time(info.st_mtim, input->modified) || !same_time(info.st_ctim, input->changed)) {
        return faro_fail(FARO_ERR_INVALID, "it was changed" WHILE_READ);
    }
    return FARO_OK;
}

/* Without O_NONBLOCK, opening a pipe waits for its writer, and no signal could stop us. */
static faro_status_t open_descriptor(const input_t *input, int *descriptor)
{
    const int opened = input->is_stdin
                           ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                           : open(input->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (opened < 0) {
        return faro_fail_errno(errno, "cannot open it");
    }
    const faro_status_t status = input->is_pipe ? FARO_OK : check_version(input, opened);
    if (status != FARO_OK) {
        (void)close(opened);
        return status;
    }
    *descriptor = opened;
    return FARO_OK;
}

/* Opening the file, unlike stat, makes NFS ask the server. */
faro_status_t input_check_version(const input_t *input)
{
    return input->is_pipe ? FARO_OK : input_read(input, 0, 0, NULL);
}

faro_status_t input_read(const input_t *input, uint64_t offset, size_t size, char *to)
{
    int descriptor;
    faro_status_t status = open_descriptor(input, &descriptor);
    if (status == FARO_OK) {
        status = file_read(descriptor, offset, size, to);
        (void)close(descriptor);
    }
    return status;
}

faro_status_t input_open(const input_t *input, faro_buffer_manager_t *manager, uint64_t begin,
                         uint64_t end, source_t **source)
{
    int descriptor;
    const faro_status_t status = open_descriptor(input, &descriptor);
    if (status != FARO_OK) {
        return status;
    }
    return input->is_pipe ? source_of_pipe(manager, descriptor, source)
                          : source_of_range(manager, descriptor, begin, end, source);
}

faro_status_t input_identify(input_t *input, const struct stat *info)
{
    input->size = (uint64_t)info->st_size;
    input->inode = info->st_ino;
    input->modified = info->st_mtim;
    input->changed = info->st_ctim;
    char sample[SAMPLE_SIZE];
    const size_t size = (size_t)MIN_OF(input->size, (uint64_t)sizeof sample);
    const uint64_t steps = MIN_OF(input->size / sizeof sample, (uint64_t)SAMPLES);
    uint64_t hash = input->size;
    int descriptor;
    faro_status_t status = open_descriptor(input, &descriptor);
    if (status != FARO_OK) {
        return status;
    }
    for (uint64_t i = 0; i <= steps; i++) {
        status = file_read(descriptor, i > 0 ? (input->size - size) * i / steps : 0, size, sample);
        if (status != FARO_OK) {
            break;
        }
        hash = XXH3_64bits_withSeed(sample, size, hash);
    }
    (void)close(descriptor);
    input->fingerprint = hash;
    return status;
}

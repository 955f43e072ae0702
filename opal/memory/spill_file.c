/* The system calls on a spill file. */
#include "opal/memory/spill_file.h"

#include "opal/util/checksum.h"
#include "opal/util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

static bool lies_in_memory(const char *directory)
{
    struct statfs info;
    return statfs(directory, &info) == 0 &&
           (info.f_type == TMPFS_MAGIC || info.f_type == RAMFS_MAGIC);
}

faro_status_t faro_spill_file_default_directory(const char **directory)
{
    const char *const usual[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(usual); i++) {
        if (usual[i] != NULL && usual[i][0] != '\0' && !lies_in_memory(usual[i])) {
            *directory = usual[i];
            return FARO_OK;
        }
    }
    return faro_fail(FARO_ERR_LIMIT,
                     "the data is over memory_limit, and the usual temporary folders lie in "
                     "memory: set spill_dir to a folder on a disk");
}

/* Returns the descriptor, or -1 with errno set. */
static int open_nameless(const char *directory)
{
    int fd = open(directory, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR)) {
        return fd;
    }
    /* This file system needs a name, if only for a moment. */
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/faro-spill-XXXXXX", directory) >= (int)sizeof path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0 && unlink(path) != 0) {
        const int error = errno;
        (void)close(fd);
        errno = error;
        return -1;
    }
    return fd;
}

faro_status_t faro_spill_file_open(const char *directory, int *fd)
{
    const int opened = open_nameless(directory);
    if (opened < 0) {
        return faro_fail_errno(errno, "cannot make a spill file in spill_dir %s", directory);
    }
    *fd = opened;
    return FARO_OK;
}

typedef ssize_t (*transfer_fn)(int fd, const struct iovec *vector, int count, off_t offset);

/* Moves an extent and its trailer. Returns 0, an errno, or EOF if the file would take or give no
 * more. */
static int transfer_all(transfer_fn transfer, int fd, faro_extent_t extent, void *data,
                        uint64_t *trailer)
{
    for (size_t done = 0; done < extent.size + FARO_EXTENT_TRAILER;) {
        const size_t of_data = faro_min(done, extent.size);
        const size_t of_trailer = done - of_data;
        const struct iovec vector[] = {
            {(char *)data + of_data, extent.size - of_data},
            {(char *)trailer + of_trailer, FARO_EXTENT_TRAILER - of_trailer}};
        const ssize_t moved = transfer(fd, vector, 2, (off_t)(extent.offset + done));
        if (moved == 0 || (moved < 0 && errno != EINTR)) {
            return moved == 0 ? EOF : errno;
        }
        done += moved > 0 ? (size_t)moved : 0;
    }
    return 0;
}

faro_status_t faro_spill_file_write(int fd, const char *directory, faro_extent_t extent,
                                    const void *data)
{
    /* Passing the limit would raise SIGXFSZ, which is not ours to handle. */
    struct rlimit limit;
    const bool is_too_far = getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
                            extent.offset + extent.size + FARO_EXTENT_TRAILER > limit.rlim_cur;
    uint64_t checksum = faro_checksum(data, extent.size, extent.offset);
    const int error =
        is_too_far ? EFBIG : transfer_all(pwritev, fd, extent, (void *)(uintptr_t)data, &checksum);
    return error == 0 ? FARO_OK
                      : faro_fail_errno(error == EOF ? ENOSPC : error,
                                        "cannot write a spill file in spill_dir %s", directory);
}

faro_status_t faro_spill_file_read(int fd, const char *directory, faro_extent_t extent, void *data)
{
    uint64_t checksum = 0;
    const int error = transfer_all(preadv, fd, extent, data, &checksum);
    if (error != 0 && error != EOF) {
        return faro_fail_errno(error, "cannot read a spill file in spill_dir %s", directory);
    }
    if (error == EOF || checksum != faro_checksum(data, extent.size, extent.offset)) {
        return faro_fail(FARO_ERR_CORRUPT, "a spill file in spill_dir %s is damaged: %s", directory,
                         error == EOF ? "it has been cut short" : "a checksum does not match");
    }
    return FARO_OK;
}

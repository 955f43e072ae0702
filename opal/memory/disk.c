/* Spill files: appended to, checksummed, and punched full of holes as they are read back. */
#include "opal/memory/disk.h"

#include "opal/util/util.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

/* Offsets are never reused, so a file that stays in use is replaced before it gets too long. */
#define LONGEST_FILE ((uint64_t)256 * FARO_GIB)
/* Neighbouring extents are given back together, up to this much. */
#define LARGEST_HOLE (4 * FARO_MIB)

typedef struct faro_spill_file {
    faro_disk_t *disk;
    int fd;
    uint64_t end;
    size_t extents;
    /* Freed, but not yet punched. */
    uint64_t hole_start;
    uint64_t hole_end;
} spill_file_t;

struct faro_disk {
    pthread_mutex_t lock;
    spill_file_t *current;
    char directory[];
};

faro_status_t faro_disk_create(const char *directory, faro_disk_t **disk)
{
    const size_t size = strlen(directory) + 1;
    faro_disk_t *self = malloc(sizeof *self + size);
    if (self == NULL) {
        return faro_fail_no_memory("the spill space");
    }
    *self = (faro_disk_t){.lock = PTHREAD_MUTEX_INITIALIZER};
    memcpy(self->directory, directory, size);
    *disk = self;
    return FARO_OK;
}

void faro_disk_destroy(faro_disk_t *disk)
{
    free(disk);
}

faro_status_t faro_disk_check(const faro_disk_t *disk)
{
    struct stat status;
    int error = stat(disk->directory, &status) != 0 ? errno : 0;
    if (error == 0 && !S_ISDIR(status.st_mode)) {
        error = ENOTDIR;
    }
    if (error == 0 && faccessat(AT_FDCWD, disk->directory, W_OK | X_OK, AT_EACCESS) != 0) {
        error = errno;
    }
    return error == 0 ? FARO_OK
                      : faro_fail_errno(error, "cannot use spill_dir %s", disk->directory);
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

static faro_status_t start_file(faro_disk_t *disk)
{
    spill_file_t *file = malloc(sizeof *file);
    if (file == NULL) {
        return faro_fail_no_memory("a spill file");
    }
    *file = (spill_file_t){.disk = disk, .fd = open_nameless(disk->directory)};
    if (file->fd < 0) {
        const int error = errno;
        free(file);
        return faro_fail_errno(error, "cannot make a spill file in spill_dir %s", disk->directory);
    }
    disk->current = file;
    return FARO_OK;
}

static void punch(const spill_file_t *file, uint64_t start, uint64_t end)
{
    /* Where the file system cannot do this, the space comes back when the file is closed. */
    if (end > start) {
        (void)fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start,
                        (off_t)(end - start));
    }
}

/* Ends `count` extents that together cover the range. */
static void give_back(spill_file_t *file, size_t count, uint64_t start, uint64_t end)
{
    faro_disk_t *disk = file->disk;
    pthread_mutex_lock(&disk->lock);
    file->extents -= count;
    if (file->extents == 0) {
        disk->current = disk->current == file ? NULL : disk->current;
        pthread_mutex_unlock(&disk->lock);
        (void)close(file->fd); /* nothing in it is wanted */
        free(file);
        return;
    }
    if (start != file->hole_end || file->hole_end - file->hole_start >= LARGEST_HOLE) {
        punch(file, file->hole_start, file->hole_end);
        file->hole_start = start;
    }
    file->hole_end = end;
    pthread_mutex_unlock(&disk->lock);
}

static faro_status_t take_space(faro_disk_t *disk, size_t count, size_t size, spill_file_t **file,
                                uint64_t *offset)
{
    faro_status_t status = FARO_OK;
    pthread_mutex_lock(&disk->lock);
    if (disk->current == NULL || disk->current->end >= LONGEST_FILE) {
        status = start_file(disk);
    }
    if (status == FARO_OK) {
        *file = disk->current;
        *offset = disk->current->end;
        disk->current->end += size;
        disk->current->extents += count;
    }
    pthread_mutex_unlock(&disk->lock);
    return status;
}

/* Returns 0 or an errno. It uses up the vector. */
static int write_all(int fd, struct iovec *vector, size_t count, uint64_t offset, size_t size)
{
    /* Passing the limit would raise SIGXFSZ, which is not ours to handle. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur) {
        return EFBIG;
    }
    while (size > 0) {
        const ssize_t written = pwritev(fd, vector, (int)count, (off_t)offset);
        if (written <= 0) {
            if (written < 0 && errno == EINTR) {
                continue;
            }
            return written < 0 ? errno : ENOSPC;
        }
        size_t done = (size_t)written;
        offset += done;
        size -= done;
        for (; count > 1 && done >= vector->iov_len; vector++, count--) {
            done -= vector->iov_len;
        }
        if (done > 0) { /* an empty piece may be NULL */
            vector->iov_base = (char *)vector->iov_base + done;
            vector->iov_len -= done;
        }
    }
    return 0;
}

static uint64_t checksum(const void *head, size_t head_size, const void *tail, size_t tail_size)
{
    return XXH3_64bits_withSeed(tail, tail_size, XXH3_64bits(head, head_size));
}

faro_status_t faro_disk_write(faro_disk_t *disk, const faro_disk_item_t *items, size_t count,
                              faro_extent_t *extents)
{
    struct iovec vector[2 * FARO_DISK_MAX_ITEMS];
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        vector[2 * i] = (struct iovec){items[i].head, items[i].head_size};
        vector[2 * i + 1] = (struct iovec){items[i].tail, items[i].tail_size};
        size += items[i].head_size + items[i].tail_size;
    }
    spill_file_t *file;
    uint64_t offset;
    const faro_status_t status = take_space(disk, count, size, &file, &offset);
    if (status != FARO_OK) {
        return status;
    }
    const int error = write_all(file->fd, vector, 2 * count, offset, size);
    if (error != 0) {
        give_back(file, count, offset, offset + size);
        return faro_fail_errno(error, "cannot write a spill file in spill_dir %s", disk->directory);
    }
    for (size_t i = 0; i < count; i++) {
        const faro_disk_item_t *item = &items[i];
        extents[i] =
            (faro_extent_t){file, offset, item->head_size, item->tail_size,
                            checksum(item->head, item->head_size, item->tail, item->tail_size)};
        offset += item->head_size + item->tail_size;
    }
    return FARO_OK;
}

faro_status_t faro_disk_read(const faro_extent_t *extent, void *data)
{
    const char *directory = extent->file->disk->directory;
    const size_t size = extent->head_size + extent->tail_size;
    char *bytes = data;
    for (size_t done = 0; done < size;) {
        const ssize_t got =
            pread(extent->file->fd, bytes + done, size - done, (off_t)(extent->offset + done));
        if (got == 0) {
            return faro_fail(FARO_ERR_CORRUPT,
                             "a spill file in spill_dir %s is damaged: it has been cut short",
                             directory);
        }
        if (got < 0 && errno != EINTR) {
            return faro_fail_errno(errno, "cannot read a spill file in spill_dir %s", directory);
        }
        done += got > 0 ? (size_t)got : 0;
    }
    if (checksum(bytes, extent->head_size, bytes + extent->head_size, extent->tail_size) !=
        extent->checksum) {
        return faro_fail(FARO_ERR_CORRUPT,
                         "a spill file in spill_dir %s is damaged: a checksum does not match",
                         directory);
    }
    return FARO_OK;
}

void faro_disk_prefetch(const faro_extent_t *extent)
{
    if (extent->file != NULL) {
        (void)posix_fadvise(extent->file->fd, (off_t)extent->offset,
                            (off_t)(extent->head_size + extent->tail_size), POSIX_FADV_WILLNEED);
    }
}

void faro_disk_free(faro_extent_t *extent)
{
    if (extent->file != NULL) {
        give_back(extent->file, 1, extent->offset,
                  extent->offset + extent->head_size + extent->tail_size);
        extent->file = NULL;
    }
}

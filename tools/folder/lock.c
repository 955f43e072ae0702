/*
 * The lock is a record lock on a regular file, because NFS and Lustre take those to the server,
 * while a lock on a directory stays on its host. The holder removes the file before it unlocks.
 *
 * On a file system with no locks, the run that creates the file holds the folder. A killed run
 * then cannot be told from a live one, and the user has to remove the file.
 */
#include "tools/folder/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TO_LOCK = O_RDWR | O_NOFOLLOW | O_CLOEXEC };

/* FARO_ERR_AGAIN if the last holder has removed the file since it was opened. */
static faro_status_t take(const faro_directory_t *folder, int file, bool created)
{
    const struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(file, F_OFD_SETLK, &whole) == 0) {
        struct stat held;
        struct stat named;
        if (fstat(file, &held) == 0 &&
            fstatat(folder->descriptor, FARO_FOLDER_LOCK_NAME, &named, 0) == 0) {
            return held.st_ino == named.st_ino ? FARO_OK : FARO_ERR_AGAIN;
        }
        return errno == ENOENT || errno == ESTALE
                   ? FARO_ERR_AGAIN
                   : faro_fail_errno(errno, "cannot lock %s", folder->path);
    }
    if (errno == EAGAIN || errno == EACCES) {
        return faro_fail(FARO_ERR_EXISTS, "another run is writing to %s", folder->path);
    }
    if (errno == ESTALE) {
        return FARO_ERR_AGAIN;
    }
    if (created) {
        return FARO_OK;
    }
    return faro_fail(FARO_ERR_EXISTS,
                     "another run may be writing to %s, whose file system has no locks; if none "
                     "is, remove %s/" FARO_FOLDER_LOCK_NAME,
                     folder->path, folder->path);
}

static faro_status_t try_lock(const faro_directory_t *folder, int *lock)
{
    int file = openat(folder->descriptor, FARO_FOLDER_LOCK_NAME, TO_LOCK | O_CREAT | O_EXCL, 0666);
    const bool created = file >= 0;
    if (!created && errno == EEXIST) {
        file = openat(folder->descriptor, FARO_FOLDER_LOCK_NAME, TO_LOCK);
        if (file < 0 && errno == ENOENT) {
            return FARO_ERR_AGAIN;
        }
    }
    if (file < 0) {
        return faro_fail_errno(errno, "cannot write %s/" FARO_FOLDER_LOCK_NAME, folder->path);
    }
    const faro_status_t status = take(folder, file, created);
    if (status != FARO_OK) {
        (void)close(file);
        return status;
    }
    *lock = file;
    return FARO_OK;
}

faro_status_t faro_folder_lock(const faro_directory_t *folder, int *lock)
{
    enum { ATTEMPTS = 16 };
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        const faro_status_t status = try_lock(folder, lock);
        if (status != FARO_ERR_AGAIN) {
            return status;
        }
    }
    return faro_fail(FARO_ERR_EXISTS, "other runs keep locking %s", folder->path);
}

void faro_folder_unlock(const faro_directory_t *folder, int lock)
{
    (void)unlinkat(folder->descriptor, FARO_FOLDER_LOCK_NAME, 0);
    (void)close(lock);
}

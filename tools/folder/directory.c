/* An open directory, and calls on its entries that describe their failures. */
#include "tools/folder/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TO_LIST = O_RDONLY | O_DIRECTORY | O_CLOEXEC };

faro_status_t faro_directory_open(const char *path, faro_directory_t *directory)
{
    const int descriptor = open(path, TO_LIST);
    if (descriptor < 0) {
        return faro_fail_errno(errno, "cannot open the folder %s", path);
    }
    *directory = (faro_directory_t){descriptor, path};
    return FARO_OK;
}

void faro_directory_close(const faro_directory_t *directory)
{
    (void)close(directory->descriptor);
}

faro_status_t faro_directory_find(const faro_directory_t *directory, const char *name)
{
    struct stat info;
    if (fstatat(directory->descriptor, name, &info, AT_SYMLINK_NOFOLLOW) == 0) {
        return FARO_OK;
    }
    if (errno == ENOENT || errno == ENOTDIR) {
        return FARO_END;
    }
    return faro_fail_errno(errno, "cannot look at %s/%s", directory->path, name);
}

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

faro_status_t faro_directory_visit(const faro_directory_t *directory, const char *name,
                                   const char *prefix, faro_visit_fn visit, void *arg)
{
    struct dirent **entries;
    const int count = scandirat(directory->descriptor, name, &entries, is_child, NULL);
    if (count < 0) {
        return faro_fail_errno(errno, "cannot list %s/%s", directory->path, name);
    }
    faro_status_t status = FARO_OK;
    for (int i = 0; i < count; i++) {
        if (status == FARO_OK && strncmp(entries[i]->d_name, prefix, strlen(prefix)) == 0) {
            status = visit(entries[i]->d_name, arg);
        }
        free(entries[i]);
    }
    free(entries);
    return status;
}

faro_status_t faro_directory_move(const faro_directory_t *directory, const char *from,
                                  const char *to)
{
    if (renameat(directory->descriptor, from, directory->descriptor, to) != 0) {
        return faro_fail_errno(errno, "cannot move %s/%s to %s/%s", directory->path, from,
                               directory->path, to);
    }
    return FARO_OK;
}

faro_status_t faro_directory_sync(const faro_directory_t *directory, const char *name)
{
    const int descriptor = openat(directory->descriptor, name, TO_LIST);
    const int error = descriptor < 0 || fsync(descriptor) != 0 ? errno : 0;
    if (descriptor >= 0) {
        (void)close(descriptor);
    }
    /* EINVAL: the file system has no such call for directories. */
    if (error != 0 && error != EINVAL) {
        return faro_fail_errno(error, "cannot make %s durable", directory->path);
    }
    return FARO_OK;
}

/* Returns whether it is gone. Ranks that have not yet heard of a failure may still add files, so
 * the entries are listed again for as long as some could be removed. */
static bool remove_tree(int parent, const char *name)
{
    const int descriptor = openat(parent, name, TO_LIST | O_NOFOLLOW);
    if (descriptor < 0) {
        return false;
    }
    bool gone = false;
    for (bool removed = true; removed && !gone;) {
        struct dirent **entries = NULL;
        const int count = scandirat(descriptor, ".", &entries, is_child, NULL);
        removed = false;
        for (int i = 0; i < count; i++) {
            const char *entry = entries[i]->d_name;
            removed |= unlinkat(descriptor, entry, 0) == 0 || remove_tree(descriptor, entry);
            free(entries[i]);
        }
        free(entries);
        gone = unlinkat(parent, name, AT_REMOVEDIR) == 0;
    }
    (void)close(descriptor);
    return gone;
}

void faro_directory_remove_tree(const faro_directory_t *directory, const char *name)
{
    (void)remove_tree(directory->descriptor, name);
}

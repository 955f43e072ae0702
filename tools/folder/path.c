/* mkdir -p, in a way that can be undone. */
#include "tools/folder/path.h"

#include "tools/folder/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char *copy_prefix(const char *path, size_t size, char prefix[PATH_MAX])
{
    memcpy(prefix, path, size);
    prefix[size] = '\0';
    return prefix;
}

faro_status_t faro_path_make(const char *path, faro_made_path_t *made)
{
    made->path = path;
    made->count = 0;
    for (size_t size = 0; path[size] != '\0';) {
        char prefix[PATH_MAX];
        size += strspn(path + size, "/");
        size += strcspn(path + size, "/");
        if (access(copy_prefix(path, size, prefix), F_OK) == 0) {
            continue;
        }
        if (mkdir(prefix, 0777) == 0) {
            made->sizes[made->count++] = (uint16_t)size;
        } else if (errno != EEXIST) {
            return faro_fail_errno(errno, "cannot make the folder %s", prefix);
        }
    }
    return FARO_OK;
}

void faro_path_unmake(faro_made_path_t *made)
{
    char prefix[PATH_MAX];
    while (made->count > 0 &&
           rmdir(copy_prefix(made->path, made->sizes[made->count - 1], prefix)) == 0) {
        made->count--;
    }
}

faro_status_t faro_path_sync(const faro_made_path_t *made)
{
    const faro_directory_t here = {AT_FDCWD, made->path};
    for (size_t i = 0; i < made->count; i++) {
        char prefix[PATH_MAX];
        const faro_status_t status =
            faro_directory_sync(&here, dirname(copy_prefix(made->path, made->sizes[i], prefix)));
        if (status != FARO_OK) {
            return status;
        }
    }
    return FARO_OK;
}

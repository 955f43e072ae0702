/* mkdir -p, in a way that can be undone. */
#ifndef FARO_TOOLS_FOLDER_PATH_H
#define FARO_TOOLS_FOLDER_PATH_H

#include <faro/status.h>

#include <limits.h>

/* The folders that were made, in order. With a ".." in the path they need not lie one within the
 * other, so each is kept as the length of the prefix that names it. */
typedef struct faro_made_path {
    const char *path;
    size_t count;
    uint16_t sizes[PATH_MAX / 2];
} faro_made_path_t;

/* `path` is shorter than PATH_MAX, and is not copied. `made` is set after a failure too. Something
 * that exists is accepted, folder or not. */
faro_status_t faro_path_make(const char *path, faro_made_path_t *made);

/* Removes them, last first, as far as they are empty. May be called again. */
void faro_path_unmake(faro_made_path_t *made);

/* Makes their names durable. */
faro_status_t faro_path_sync(const faro_made_path_t *made);

#endif

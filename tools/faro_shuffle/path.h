/* mkdir -p, in a way that can be undone. */
#ifndef FARO_SHUFFLE_PATH_H
#define FARO_SHUFFLE_PATH_H

#include <faro/status.h>

#include <limits.h>

/* The folders that were made, in order. With a ".." in the path they need not lie one within the
 * other, so each is kept as the length of the prefix that names it. */
typedef struct made_path {
    const char *path;
    size_t count;
    uint16_t sizes[PATH_MAX / 2];
} made_path_t;

/* `path` is shorter than PATH_MAX, and is not copied. `made` is set after a failure too. Something
 * that exists is accepted, folder or not. */
faro_status_t path_make(const char *path, made_path_t *made);

/* Removes them, last first, as far as they are empty. May be called again. */
void path_unmake(made_path_t *made);

/* Makes their names durable. */
faro_status_t path_sync(const made_path_t *made);

#endif

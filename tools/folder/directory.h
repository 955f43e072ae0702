/* An open directory, and calls on its entries that describe their failures. */
#ifndef FARO_TOOLS_FOLDER_DIRECTORY_H
#define FARO_TOOLS_FOLDER_DIRECTORY_H

#include <faro/status.h>

typedef struct faro_directory {
    int descriptor;
    /* For messages. Not owned. */
    const char *path;
} faro_directory_t;

/* Names are relative to the directory, and may have slashes. */

faro_status_t faro_directory_open(const char *path, faro_directory_t *directory);
void faro_directory_close(const faro_directory_t *directory);

/* FARO_OK if the entry exists, FARO_END if it does not, or a failure. */
faro_status_t faro_directory_find(const faro_directory_t *directory, const char *name);

/* Calls `visit` for each entry of `name` that starts with `prefix`, until it returns anything but
 * FARO_OK. The entries are listed first, so `visit` may move them. */
typedef faro_status_t (*faro_visit_fn)(const char *entry, void *arg);
faro_status_t faro_directory_visit(const faro_directory_t *directory, const char *name,
                                   const char *prefix, faro_visit_fn visit, void *arg);

faro_status_t faro_directory_move(const faro_directory_t *directory, const char *from,
                                  const char *to);

/* Makes the entries of the subdirectory `name` durable. */
faro_status_t faro_directory_sync(const faro_directory_t *directory, const char *name);

/* Removes a subdirectory with all that is in it, as far as it can. It follows no link. */
void faro_directory_remove_tree(const faro_directory_t *directory, const char *name);

#endif

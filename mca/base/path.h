/* Colon-separated lists of places, in which two words stand for the defaults. */
#ifndef FARO_MCA_BASE_PATH_H
#define FARO_MCA_BASE_PATH_H

#include "mca/base/arena.h"

/* What SYSTEM_DEFAULT and USER_DEFAULT mean. If relative, the first starts at the library's folder,
 * and the second at the home folder. */
typedef struct faro_path_defaults {
    const char *system;
    const char *user;
} faro_path_defaults_t;

/* A default place may be absent, where one that the user spelled out should not be. */
typedef faro_status_t (*faro_path_fn)(void *arg, const char *path, bool is_default);

/* Calls `visit` for each place, until one fails. The paths are the arena's. A leading "~/" is the
 * home folder. An empty entry means nothing, where a shell would take the current folder. */
faro_status_t faro_path_visit(faro_arena_t *arena, const char *list,
                              const faro_path_defaults_t *defaults, faro_path_fn visit, void *arg);

#endif

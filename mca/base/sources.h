/* Everything that anyone has set, from every source, before any of it has a type. */
#ifndef FARO_MCA_BASE_SOURCES_H
#define FARO_MCA_BASE_SOURCES_H

#include "mca/base/arena.h"
#include "opal/util/list.h"

#include <faro/options.h>

typedef struct faro_assignment {
    faro_link_t link;
    const char *name;
    const char *value;
    /* For people: "environment variable FARO_MCA_comm". */
    const char *source;
} faro_assignment_t;

typedef struct faro_sources {
    faro_arena_t *arena;
    /* The strongest first. */
    faro_link_t assignments;
} faro_sources_t;

/* Reads the options, which may be NULL, and the environment, with or without what a launcher
 * has passed in it. */
faro_status_t faro_sources_init(faro_sources_t *sources, faro_arena_t *arena,
                                const faro_options_t *options, bool ignores_launcher);
/* Adds the files of a path list, below all that was read before. */
faro_status_t faro_sources_read_files(faro_sources_t *sources, const char *list);

/* The strongest assignment to `name`, or NULL. */
const faro_assignment_t *faro_sources_find(const faro_sources_t *sources, const char *name);

#endif

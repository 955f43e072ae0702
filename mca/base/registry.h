/* The parameters that are known, each with its value and where that came from. */
#ifndef FARO_MCA_BASE_REGISTRY_H
#define FARO_MCA_BASE_REGISTRY_H

#include "mca/base/sources.h"

#include <faro/plugin.h>

/* Whose a parameter is. The core's own are those of "faro" and "base". */
typedef struct faro_param_owner {
    const char *framework;
    const char *component;
} faro_param_owner_t;

typedef struct faro_registered {
    faro_link_t link;
    faro_param_owner_t owner;
    /* With its full name. */
    faro_param_t row;
    /* NULL while it has its default. */
    const faro_assignment_t *assignment;
} faro_registered_t;

typedef struct faro_registry {
    faro_sources_t sources;
    /* In the order of registration. */
    faro_link_t params;
} faro_registry_t;

/* Makes each row known as `prefix` and its name, and stores its value in `config`. After a bad
 * value, which is FARO_ERR_INVALID, the other rows are known all the same. `rows` may be NULL. */
faro_status_t faro_registry_add(faro_registry_t *registry, faro_param_owner_t owner,
                                const char *prefix, const faro_param_t *rows, void *config);

/* NULL if the name is not known. */
const faro_registered_t *faro_registry_find(const faro_registry_t *registry, const char *name);

/* Describes a value as bad, with its parameter and source, and returns FARO_ERR_INVALID. */
faro_status_t faro_registry_refuse(const faro_assignment_t *assignment, const char *allowed);

#endif

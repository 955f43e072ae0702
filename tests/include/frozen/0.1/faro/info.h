/* What is installed, and how it is set up: the facts that faro_info prints. */
#ifndef FARO_INFO_H
#define FARO_INFO_H

#include <faro/options.h>
#include <faro/plugin.h>

FARO_BEGIN_DECLS

/* The library makes each of these structs, and later versions may append fields. */

typedef struct faro_info_framework {
    const char *name;
    const char *description;
    uint32_t major, minor;
} faro_info_framework_t;

/* The first file of a name on the component path. */
typedef struct faro_info_component {
    const char *framework;
    const char *name;
    const char *path;
    /* Whether the parameter named after the framework leaves it out. */
    bool excluded;
    /* Why it cannot be loaded. If this is not NULL, the fields below are zero. */
    const char *problem;

    /* Empty if the component does not say. */
    const char *version;
    const char *description;
    /* What it was built for. */
    uint32_t mca_major, mca_minor;
    uint32_t framework_major, framework_minor;
    /* The parameter's value, which the component's query may still change. */
    int priority;
    /* Why it declines on this host, or NULL. Only accelerators are asked: whether the others accept
     * depends on the job. */
    const char *declines;
} faro_info_component_t;

typedef struct faro_info_param {
    /* A framework's own parameters have the component "base". The loader's are under the framework
     * "mca", and those that belong to no framework under "faro". */
    const char *framework;
    const char *component;

    const char *name;
    const char *help;
    faro_param_type_t type;
    int level;
    /* In words: "an integer from 1 to 8". */
    const char *allowed;
    /* Both as they were written. */
    const char *value;
    const char *default_value;
    /* Such as "environment variable FARO_MCA_comm", a file and line, or "default". */
    const char *source;
} faro_info_param_t;

/* Each list ends with NULL. */
typedef struct faro_info {
    const faro_info_framework_t *const *frameworks;
    const faro_info_component_t *const *components;
    const faro_info_param_t *const *params;
} faro_info_t;

/* Reads the parameters as faro_init would, and loads every component. It opens none but the
 * accelerators, and joins no job. A bad value is an error. `options` may be NULL. */
FARO_API faro_status_t faro_info_create(const faro_options_t *options, faro_info_t **info);
FARO_API void faro_info_destroy(faro_info_t *info);

/* Fails if a component that was asked for by name is missing or cannot be loaded. Otherwise it
 * prints to standard error the warnings that a job would get, such as of unknown names. */
FARO_API faro_status_t faro_info_check(faro_info_t *info);

FARO_END_DECLS

#endif

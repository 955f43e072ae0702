/*
 * What every component has in common: its descriptor, its parameters, and the services it is given.
 *
 * The file mca_<framework>_<name>.so exports one faro_component_t, named
 * faro_mca_<framework>_<name>_component (extern "C" in C++). In each context it lives through
 *
 *     register parameters -> open -> query -> initialise (in the framework's table) -> close
 *
 * One process may hold several contexts, on several threads: keep state in the instance.
 *
 * The ABI. Every table starts with its size, and the loader checks sizes, versions and names before
 * it calls anything. Within a major version fields are only appended, and zero means the old
 * behaviour, so a table may be shorter or longer than the library's. Whoever allocates, frees.
 * A component never exits (comm/mpi's watchdog on MPI_Init is the one exception), and never prints
 * to standard output.
 */
#ifndef FARO_PLUGIN_H
#define FARO_PLUGIN_H

#include <faro/buffer.h>
#include <faro/version.h>

FARO_BEGIN_DECLS

#define FARO_MCA_MAJOR 1
#define FARO_MCA_MINOR 0

/* One component in one context. It is the handle to every service, from any thread. */
typedef struct faro_plugin faro_plugin_t;

/* Each names the C type of the field that takes the value. */
typedef enum faro_param_type {
    FARO_PARAM_INT = 0,   /* int64_t */
    FARO_PARAM_SIZE = 1,  /* size_t: "4096", "64K", "1.5G" */
    FARO_PARAM_BOOL = 2,  /* bool */
    FARO_PARAM_ENUM = 3,  /* int: the index in `choices` */
    FARO_PARAM_STRING = 4 /* const char *, valid until close */
} faro_param_type_t;

/* One row of a parameter table, which ends with a row that has no name. */
typedef struct faro_param {
    /* A component's row "x" is the parameter <framework>_<name>_x. */
    const char *name;
    /* As a user would write it. NULL leaves the field zero. */
    const char *default_value;
    const char *help;
    faro_param_type_t type;
    /* Who needs it, as in ompi_info: 1 to 3 users, 4 to 6 tuners, 7 to 9 developers. */
    int level;
    /* Where the value goes in the configuration struct. */
    size_t offset;
    /* The range of an integer or a size; both zero is no limit, and a `max` below `min` is no
     * upper one. */
    int64_t min;
    int64_t max;
    /* An enumeration's names, ending with NULL. */
    const char *const *choices;
} faro_param_t;

typedef struct faro_component {
    size_t struct_size;
    uint32_t mca_major, mca_minor;
    const char *framework;
    uint32_t framework_major, framework_minor;
    size_t param_size; /* sizeof(faro_param_t) */

    const char *name;
    /* The framework's table, which starts with its size. */
    const void *ops;

    /* All that follows may be zero. */
    const char *version;
    const char *description;
    /* The default of <framework>_<name>_priority. The highest wins; Faro's own are below 90. */
    int priority;

    /* The values are stored in a zeroed struct of `config_size`: see faro_plugin_config. */
    const faro_param_t *params;
    size_t config_size;

    /* None of these communicates. `open` and `query` decline by failing with the reason, as in
     * faro_fail(FARO_ERR_NOT_SUPPORTED, "no launcher"). `priority` comes in as the parameter's
     * value. `close` follows every successful `open`. */
    faro_status_t (*open)(faro_plugin_t *plugin);
    faro_status_t (*query)(faro_plugin_t *plugin, int *priority);
    void (*close)(faro_plugin_t *plugin);
} faro_component_t;

/* The first fields of a descriptor. Each framework's header has its own form of this. */
#define FARO_COMPONENT_HEAD(framework_name, major, minor)                                          \
    .struct_size = sizeof(faro_component_t), .mca_major = FARO_MCA_MAJOR,                          \
    .mca_minor = FARO_MCA_MINOR, .framework = (framework_name), .framework_major = (major),        \
    .framework_minor = (minor), .param_size = sizeof(faro_param_t)

/* The component's parameter values. */
FARO_API const void *faro_plugin_config(const faro_plugin_t *plugin);

/* A pointer of the component's own, such as what `open` found. */
FARO_API void faro_plugin_set_state(faro_plugin_t *plugin, void *state);
FARO_API void *faro_plugin_state(const faro_plugin_t *plugin);

/* Whether the framework's parameter lists this component, as `comm=self` does. */
FARO_API bool faro_plugin_is_named(const faro_plugin_t *plugin);

enum {
    FARO_LOG_WARNING = 0, /* always printed */
    FARO_LOG_STEP = 10,   /* choices, and their reasons */
    FARO_LOG_DETAIL = 20
};

/* One line on standard error, if <framework>_base_verbose is at least `level`. */
FARO_API void faro_plugin_log(const faro_plugin_t *plugin, int level, const char *format, ...)
    FARO_PRINTF(3, 4);

/* dlopen, for a library that is too costly to load unless the component is selected. As with the
 * component's own file, it is never unloaded, and the program keeps its signal handlers. */
FARO_API faro_status_t faro_plugin_open_library(const char *name, void **handle);

FARO_API faro_buffer_manager_t *faro_plugin_buffers(const faro_plugin_t *plugin);

FARO_END_DECLS

#endif

/* The component architecture of one context: its parameters, and loading and choosing plugins.
 * One thread at a time registers or selects. Contexts share nothing. */
#ifndef FARO_MCA_BASE_H
#define FARO_MCA_BASE_H

#include "opal/util/services.h"

#include <faro/options.h>
#include <faro/plugin.h>

typedef struct faro_mca faro_mca_t;

/* What the loader must know of a framework. */
typedef struct faro_framework {
    const char *name;
    const char *description;
    uint32_t major, minor;
    /* The library's size of the framework's table, and the least that a plugin's may have. */
    size_t ops_size;
    size_t min_ops_size;
    /* Names a required slot that is empty in the zero-extended table, or returns NULL. */
    const char *(*missing_slot)(const void *ops);
    /* The framework's own parameters, by their full names, or NULL: see faro_mca_config. */
    const faro_param_t *params;
    size_t config_size;
    /* Whether its components accept depends on the host alone, so a listing may ask them. */
    bool is_of_the_host;
} faro_framework_t;

/* Reads every source of parameters, and registers the frameworks' own. It loads no plugin.
 * `frameworks` ends with NULL; it and `services` outlive the result. `options` may be NULL. */
faro_status_t faro_mca_create(faro_services_t *services, const faro_options_t *options,
                              const faro_framework_t *const *frameworks, faro_mca_t **mca);
/* Closes the components that are still open, the last framework's first. */
void faro_mca_destroy(faro_mca_t *mca);

faro_services_t *faro_mca_services(const faro_mca_t *mca);

/* Registers a table of parameters by their full names, and stores their values in `config`. */
faro_status_t faro_mca_register(faro_mca_t *mca, const faro_param_t *params, void *config);
/* Where a parameter's value came from, in words. */
const char *faro_mca_source(const faro_mca_t *mca, const char *name);
/* FARO_ERR_INVALID, for a value that was set and that breaks a rule which its row cannot state. */
faro_status_t faro_mca_refuse(const faro_mca_t *mca, const char *name, const char *allowed);
/* The values of a framework's own parameters. */
const void *faro_mca_config(const faro_mca_t *mca, const faro_framework_t *framework);
/* The value of <framework>_base_verbose. */
int64_t faro_mca_verbosity(const faro_mca_t *mca, const faro_framework_t *framework);
/* Whether the framework's parameter is a list of names to choose from. */
bool faro_mca_names_components(const faro_mca_t *mca, const faro_framework_t *framework);

/* Tells `on_warning` of names that were set and that nothing knows, of plugins and folders that
 * were skipped, and of named components that declined. Call it after the selections. */
typedef void (*faro_warn_fn)(void *arg, const char *text);
void faro_mca_visit_warnings(faro_mca_t *mca, faro_warn_fn on_warning, void *arg);
/* Prints them all. */
void faro_mca_print_warnings(faro_mca_t *mca);
/* Adds to this thread's message a line for each of the framework's plugins that was skipped. */
void faro_mca_mention_skipped(const faro_mca_t *mca, const faro_framework_t *framework);
/* The same for each that has declined, with its reason. */
void faro_mca_mention_declined(const faro_mca_t *mca, const faro_framework_t *framework);

/* Loads, opens and queries, the first time, what the framework's filter allows. Gives those that
 * accept, highest priority first, in an array that is the mca's. FARO_ERR_NOT_FOUND if there are
 * none, with every candidate's reason in the message; FARO_ERR_PLUGIN instead if the filter named
 * one, or if a named one cannot be loaded. FARO_ERR_INVALID for a bad value of a candidate's
 * parameter. If one of several named components declines, the others serve, with a warning. */
faro_status_t faro_mca_select(faro_mca_t *mca, const faro_framework_t *framework,
                              faro_plugin_t *const **plugins, size_t *count);

/* After faro_mca_select, for a framework whose components work together: also queries those that a
 * list of names left out. The array grows in place, and stays in order. */
faro_status_t faro_mca_select_unnamed(faro_mca_t *mca, const faro_framework_t *framework,
                                      size_t *count);

faro_mca_t *faro_plugin_mca(const faro_plugin_t *plugin);
/* "comm/ucx" */
const char *faro_plugin_name(const faro_plugin_t *plugin);
/* The component's table, copied into one of the library's size. */
const void *faro_plugin_ops(const faro_plugin_t *plugin);
/* Around a call that sets a component up, so that its failure has a reason even if the component
 * gives none, and never an older one:
 *
 *     faro_plugin_begin_call();
 *     status = faro_plugin_end_call(ops->init(...));
 */
void faro_plugin_begin_call(void);
faro_status_t faro_plugin_end_call(faro_status_t status);
/* Logs "selected comm/ucx". Call it once the component is initialised. */
void faro_plugin_selected(faro_plugin_t *plugin);

#endif

/*
 * What the files of mca/base share. A plugin moves through these stages, as far as it is needed:
 *
 *     FOUND --load--> LOADED --open, query--> ACCEPTED
 *       |               `-------------------> DECLINED
 *       `--> BROKEN, or MISCONFIGURED by a bad value of one of its parameters
 */
#ifndef FARO_MCA_BASE_STATE_H
#define FARO_MCA_BASE_STATE_H

#include "mca/base/base.h"
#include "mca/base/filter.h"
#include "mca/base/registry.h"
#include "opal/util/error.h"

typedef enum faro_plugin_stage {
    FARO_PLUGIN_FOUND,
    FARO_PLUGIN_BROKEN,
    FARO_PLUGIN_MISCONFIGURED,
    FARO_PLUGIN_LOADED,
    FARO_PLUGIN_DECLINED,
    FARO_PLUGIN_ACCEPTED
} faro_plugin_stage_t;

/* One framework in one context. */
typedef struct faro_framework_state {
    faro_mca_t *mca;
    const faro_framework_t *framework;
    void *config;
    const char *filter_text;
    faro_filter_t filter;
    int64_t verbose;

    /* By name, so that every rank opens them in the same order. */
    faro_link_t plugins;
    size_t num_plugins;

    /* The outcome of the selection, once it has been tried. */
    bool tried;
    faro_status_t status;
    const char *failure;
    faro_plugin_t **accepted;
    size_t num_accepted;
} faro_framework_state_t;

struct faro_plugin {
    faro_link_t link;
    faro_framework_state_t *home;
    const char *path;
    const char *name;      /* "ucx" */
    const char *full_name; /* "comm/ucx" */
    const char *prefix;    /* "comm_ucx_" */

    faro_plugin_stage_t stage;
    /* Why it is broken, misconfigured or declined. */
    const char *reason;
    /* If it was named and declined: the one of lower priority that was selected in its place. */
    const faro_plugin_t *replacement;

    /* Copies of its tables, at the library's sizes. */
    faro_component_t component;
    void *ops;

    int64_t priority;
    void *config;
    void *state;
};

/* A folder of the component path that could not be read. */
typedef struct faro_bad_folder {
    faro_link_t link;
    const char *reason;
} faro_bad_folder_t;

struct faro_mca {
    faro_services_t *services;
    faro_arena_t arena;
    faro_registry_t registry;

    const char *component_path;
    const char *param_files;
    bool scanned;
    /* The folders that the path stands for, for messages. */
    const char *searched;
    faro_link_t bad_folders;

    size_t num_frameworks;
    faro_framework_state_t frameworks[];
};

/* The plugin that holds a link of faro_framework_state_t.plugins. */
static inline faro_plugin_t *faro_plugin_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_plugin_t, link);
}

/* One line on standard error, if the framework's verbosity is at least FARO_LOG_STEP. */
void faro_framework_log(const faro_framework_state_t *home, const char *format, ...)
    FARO_PRINTF(2, 3);

/* The place of a framework in mca->frameworks. It must be one of those given to faro_mca_create. */
size_t faro_mca_index(const faro_mca_t *mca, const faro_framework_t *framework);

/* Lists the files on the component path, the first time. It loads none. */
faro_status_t faro_mca_scan(faro_mca_t *mca);
faro_plugin_t *faro_framework_find(const faro_framework_state_t *home, faro_text_t name);
/* FARO_ERR_PLUGIN, described, if the filter has a name that no file on the path has. */
faro_status_t faro_framework_check_names(const faro_framework_state_t *home);
/* Loads what the filter allows. Fails for a bad value, or a named plugin that cannot be had. */
faro_status_t faro_framework_load_candidates(faro_framework_state_t *home);

/* Takes a plugin out of the stage FOUND: loads it, checks it, and registers its parameters. It
 * fails only for lack of memory; any other outcome is in the plugin's stage. */
faro_status_t faro_plugin_load(faro_plugin_t *plugin);
/* Moves a plugin to a stage that has a reason, which is this thread's last failure. */
faro_status_t faro_plugin_set_aside(faro_plugin_t *plugin, faro_plugin_stage_t stage);
/* Calls the component's `close`. */
void faro_plugin_close(faro_plugin_t *plugin);

#endif

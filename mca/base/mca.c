/* The life of a context's component architecture, and the parameters that every framework has. */
#include "mca/base/state.h"

#include "opal/util/log.h"

#include <assert.h>
#include <stdlib.h>

#define DEFAULT_PARAM_FILES "USER_DEFAULT:SYSTEM_DEFAULT"

static const faro_param_t mca_params[] = {
    {.name = "component_path",
     .default_value = "SYSTEM_DEFAULT:USER_DEFAULT",
     .help = "Folders to search for components, separated by colons. The first file of a name "
             "wins. SYSTEM_DEFAULT is faro/ beside the library, and USER_DEFAULT is "
             "~/.faro/components.",
     .type = FARO_PARAM_STRING,
     .level = 2,
     .offset = offsetof(faro_mca_t, component_path)},
    {.name = "param_files",
     .default_value = DEFAULT_PARAM_FILES,
     .help = "Files of NAME = VALUE lines, separated by colons, the strongest first. USER_DEFAULT "
             "is ~/.faro/mca-params.conf, and SYSTEM_DEFAULT is faro-mca-params.conf in "
             "sysconfdir.",
     .type = FARO_PARAM_STRING,
     .level = 2,
     .offset = offsetof(faro_mca_t, param_files)},
    {0}};

/* Each name follows the framework's. */
static const faro_param_t framework_params[] = {
    {.name = "",
     .default_value = "",
     .help = "The components to choose from, separated by commas, or after ^ those to leave out. "
             "Empty allows all.",
     .type = FARO_PARAM_STRING,
     .level = 1,
     .offset = offsetof(faro_framework_state_t, filter_text)},
    {.name = "_base_verbose",
     .default_value = "0",
     .help = "How much this framework prints to standard error: 10 for each step of the "
             "selection, 20 for details.",
     .type = FARO_PARAM_INT,
     .level = 3,
     .offset = offsetof(faro_framework_state_t, verbose),
     .max = INT64_MAX},
    {0}};

/* The one parameter that names the files is needed before the others, which the files may set. */
static faro_status_t read_sources(faro_mca_t *mca, const faro_options_t *options)
{
    faro_sources_t *sources = &mca->registry.sources;
    faro_status_t status =
        faro_sources_init(sources, &mca->arena, options, mca->services->ignores_launcher);
    if (status != FARO_OK) {
        return status;
    }
    const faro_assignment_t *files = faro_sources_find(sources, "mca_base_param_files");
    status = faro_sources_read_files(sources, files != NULL ? files->value : DEFAULT_PARAM_FILES);
    if (status != FARO_OK) {
        return status;
    }
    return faro_registry_add(&mca->registry, (faro_param_owner_t){"mca", "base"}, "mca_base_",
                             mca_params, mca);
}

static faro_status_t register_framework(faro_framework_state_t *home)
{
    faro_registry_t *registry = &home->mca->registry;
    const faro_framework_t *framework = home->framework;
    const faro_param_owner_t owner = {framework->name, "base"};

    const faro_status_t status =
        faro_registry_add(registry, owner, framework->name, framework_params, home);
    if (status != FARO_OK) {
        return status;
    }
    if (!faro_filter_parse(home->filter_text, &home->filter)) {
        return faro_mca_refuse(home->mca, framework->name,
                               "component names separated by commas, with one ^ before the "
                               "whole list to leave them out");
    }
    home->config = faro_arena_allocate(&home->mca->arena, framework->config_size);
    if (home->config == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    return faro_registry_add(registry, owner, "", framework->params, home->config);
}

faro_status_t faro_mca_create(faro_services_t *services, const faro_options_t *options,
                              const faro_framework_t *const *frameworks, faro_mca_t **mca)
{
    size_t count = 0;
    while (frameworks[count] != NULL) {
        count++;
    }
    faro_mca_t *made = calloc(1, sizeof *made + count * sizeof made->frameworks[0]);
    if (made == NULL) {
        return faro_fail_no_memory("parameters and components");
    }
    made->services = services;
    made->num_frameworks = count;
    faro_list_init(&made->registry.params);
    faro_list_init(&made->bad_folders);

    faro_status_t status = read_sources(made, options);
    for (size_t i = 0; status == FARO_OK && i < count; i++) {
        faro_framework_state_t *home = &made->frameworks[i];
        home->mca = made;
        home->framework = frameworks[i];
        faro_list_init(&home->plugins);
        status = register_framework(home);
    }
    if (status != FARO_OK) {
        faro_mca_destroy(made);
        return status;
    }
    *mca = made;
    return FARO_OK;
}

void faro_mca_destroy(faro_mca_t *mca)
{
    if (mca == NULL) {
        return;
    }
    for (size_t i = mca->num_frameworks; i-- > 0;) {
        const faro_framework_state_t *home = &mca->frameworks[i];
        for (size_t j = home->num_accepted; j-- > 0;) {
            faro_plugin_close(home->accepted[j]);
        }
    }
    faro_arena_release(&mca->arena);
    free(mca);
}

faro_services_t *faro_mca_services(const faro_mca_t *mca)
{
    return mca->services;
}

faro_status_t faro_mca_register(faro_mca_t *mca, const faro_param_t *params, void *config)
{
    return faro_registry_add(&mca->registry, (faro_param_owner_t){"faro", "base"}, "", params,
                             config);
}

const char *faro_mca_source(const faro_mca_t *mca, const char *name)
{
    const faro_assignment_t *assignment = faro_sources_find(&mca->registry.sources, name);
    return assignment != NULL ? assignment->source : "default";
}

faro_status_t faro_mca_refuse(const faro_mca_t *mca, const char *name, const char *allowed)
{
    return faro_registry_refuse(faro_sources_find(&mca->registry.sources, name), allowed);
}

size_t faro_mca_index(const faro_mca_t *mca, const faro_framework_t *framework)
{
    size_t index = 0;
    while (index < mca->num_frameworks && mca->frameworks[index].framework != framework) {
        index++;
    }
    assert(index < mca->num_frameworks);
    return index;
}

const void *faro_mca_config(const faro_mca_t *mca, const faro_framework_t *framework)
{
    return mca->frameworks[faro_mca_index(mca, framework)].config;
}

int64_t faro_mca_verbosity(const faro_mca_t *mca, const faro_framework_t *framework)
{
    return mca->frameworks[faro_mca_index(mca, framework)].verbose;
}

bool faro_mca_names_components(const faro_mca_t *mca, const faro_framework_t *framework)
{
    return mca->frameworks[faro_mca_index(mca, framework)].filter.includes;
}

void faro_framework_log(const faro_framework_state_t *home, const char *format, ...)
{
    if (home->verbose >= FARO_LOG_STEP) {
        va_list args;
        va_start(args, format);
        faro_vlog(home->mca->services, home->framework->name, format, args);
        va_end(args);
    }
}

/* Copies the frameworks, plugins and parameters into the structs of <faro/info.h>. */
#include "mca/base/inventory.h"

#include "mca/base/param_value.h"
#include "mca/base/state.h"

static const char *or_empty(const char *text)
{
    return text != NULL ? text : "";
}

/* Room for `count` pointers and the NULL after them. */
static void *allocate_list(faro_mca_t *mca, size_t count)
{
    return faro_arena_allocate(&mca->arena, (count + 1) * sizeof(void *));
}

static faro_status_t list_frameworks(faro_mca_t *mca, faro_info_t *info)
{
    const faro_info_framework_t **list = allocate_list(mca, mca->num_frameworks);
    faro_info_framework_t *rows =
        faro_arena_allocate(&mca->arena, mca->num_frameworks * sizeof *rows);
    if (list == NULL || rows == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    for (size_t i = 0; i < mca->num_frameworks; i++) {
        const faro_framework_t *framework = mca->frameworks[i].framework;
        rows[i] = (faro_info_framework_t){framework->name, or_empty(framework->description),
                                          framework->major, framework->minor};
        list[i] = &rows[i];
    }
    info->frameworks = list;
    return FARO_OK;
}

static faro_status_t describe_plugin(faro_plugin_t *plugin, faro_info_component_t *row)
{
    const faro_status_t status = faro_plugin_load(plugin);
    if (status != FARO_OK) {
        return status;
    }
    if (plugin->stage == FARO_PLUGIN_MISCONFIGURED) {
        return faro_fail(FARO_ERR_INVALID, "%s", plugin->reason);
    }
    row->framework = plugin->home->framework->name;
    row->name = plugin->name;
    row->path = plugin->path;
    row->excluded = !faro_filter_allows(&plugin->home->filter, plugin->name);
    if (plugin->stage == FARO_PLUGIN_BROKEN) {
        row->problem = plugin->reason;
        return FARO_OK;
    }
    const faro_component_t *component = &plugin->component;
    row->version = or_empty(component->version);
    row->description = or_empty(component->description);
    row->mca_major = component->mca_major;
    row->mca_minor = component->mca_minor;
    row->framework_major = component->framework_major;
    row->framework_minor = component->framework_minor;
    row->priority = (int)plugin->priority;
    row->declines = plugin->stage == FARO_PLUGIN_DECLINED ? plugin->reason : NULL;
    return FARO_OK;
}

static size_t length_of(const faro_link_t *list)
{
    size_t length = 0;
    FARO_LIST_FOR_EACH (link, list) {
        length++;
    }
    return length;
}

static faro_status_t query_if_of_the_host(faro_mca_t *mca, const faro_framework_t *framework)
{
    faro_plugin_t *const *plugins;
    size_t count;
    return framework->is_of_the_host ? faro_mca_select(mca, framework, &plugins, &count) : FARO_OK;
}

static faro_status_t list_components(faro_mca_t *mca, faro_info_t *info)
{
    size_t count = 0;
    for (size_t i = 0; i < mca->num_frameworks; i++) {
        count += mca->frameworks[i].num_plugins;
    }
    const faro_info_component_t **list = allocate_list(mca, count);
    faro_info_component_t *row = faro_arena_allocate(&mca->arena, count * sizeof *row);
    if (list == NULL || row == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    info->components = list;
    for (size_t i = 0; i < mca->num_frameworks; i++) {
        /* Whatever else goes wrong shows in the rows. */
        if (query_if_of_the_host(mca, mca->frameworks[i].framework) == FARO_ERR_NO_MEMORY) {
            return FARO_ERR_NO_MEMORY;
        }
        FARO_LIST_FOR_EACH (link, &mca->frameworks[i].plugins) {
            const faro_status_t status = describe_plugin(faro_plugin_at(link), row);
            if (status != FARO_OK) {
                return status;
            }
            *list++ = row++;
        }
    }
    return FARO_OK;
}

static faro_status_t describe_param(faro_arena_t *arena, const faro_registered_t *param,
                                    faro_info_param_t *row)
{
    char allowed[FARO_FAILURE_SIZE];
    faro_param_describe(&param->row, sizeof allowed, allowed);
    const faro_assignment_t *assignment = param->assignment;
    *row = (faro_info_param_t){
        .framework = param->owner.framework,
        .component = param->owner.component,
        .name = param->row.name,
        .help = or_empty(param->row.help),
        .type = param->row.type,
        .level = param->row.level,
        .allowed = faro_arena_format(arena, "%s", allowed),
        .value = assignment != NULL ? assignment->value : or_empty(param->row.default_value),
        .default_value = or_empty(param->row.default_value),
        .source = assignment != NULL ? assignment->source : "default",
    };
    return row->allowed != NULL ? FARO_OK : FARO_ERR_NO_MEMORY;
}

static faro_status_t list_params(faro_mca_t *mca, faro_info_t *info)
{
    const size_t count = length_of(&mca->registry.params);
    const faro_info_param_t **list = allocate_list(mca, count);
    faro_info_param_t *row = faro_arena_allocate(&mca->arena, count * sizeof *row);
    if (list == NULL || row == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    info->params = list;
    FARO_LIST_FOR_EACH (link, &mca->registry.params) {
        const faro_status_t status =
            describe_param(&mca->arena, FARO_CONTAINER_OF(link, faro_registered_t, link), row);
        if (status != FARO_OK) {
            return status;
        }
        *list++ = row++;
    }
    return FARO_OK;
}

faro_status_t faro_mca_inventory(faro_mca_t *mca, faro_info_t *info)
{
    faro_status_t status = faro_mca_scan(mca);
    if (status == FARO_OK) {
        status = list_frameworks(mca, info);
    }
    if (status == FARO_OK) {
        status = list_components(mca, info);
    }
    /* Last, since loading a component is what makes its parameters known. */
    return status == FARO_OK ? list_params(mca, info) : status;
}

faro_status_t faro_mca_check_named(faro_mca_t *mca)
{
    faro_status_t status = faro_mca_scan(mca);
    for (size_t i = 0; status == FARO_OK && i < mca->num_frameworks; i++) {
        status = faro_framework_load_candidates(&mca->frameworks[i]);
        if (status == FARO_OK && mca->frameworks[i].filter.includes) {
            status = query_if_of_the_host(mca, mca->frameworks[i].framework);
        }
    }
    return status;
}

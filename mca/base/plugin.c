/* The services that a component reaches through its handle. */
#include "mca/base/state.h"

#include "opal/util/log.h"

#include <faro/hosts.h>

const void *faro_plugin_config(const faro_plugin_t *plugin)
{
    return plugin->config;
}

void faro_plugin_set_state(faro_plugin_t *plugin, void *state)
{
    plugin->state = state;
}

void *faro_plugin_state(const faro_plugin_t *plugin)
{
    return plugin->state;
}

bool faro_plugin_is_named(const faro_plugin_t *plugin)
{
    const faro_filter_t *filter = &plugin->home->filter;
    return filter->includes && faro_filter_allows(filter, plugin->name);
}

void faro_plugin_log(const faro_plugin_t *plugin, int level, const char *format, ...)
{
    if (plugin->home->verbose >= level) {
        va_list args;
        va_start(args, format);
        faro_vlog(plugin->home->mca->services, plugin->full_name, format, args);
        va_end(args);
    }
}

faro_buffer_manager_t *faro_plugin_buffers(const faro_plugin_t *plugin)
{
    return plugin->home->mca->services->buffers;
}

const faro_host_map_t *faro_plugin_host_map(const faro_plugin_t *plugin)
{
    return plugin->home->mca->services->hosts;
}

faro_mca_t *faro_plugin_mca(const faro_plugin_t *plugin)
{
    return plugin->home->mca;
}

const char *faro_plugin_name(const faro_plugin_t *plugin)
{
    return plugin->full_name;
}

const void *faro_plugin_ops(const faro_plugin_t *plugin)
{
    return plugin->ops;
}

faro_status_t faro_plugin_set_aside(faro_plugin_t *plugin, faro_plugin_stage_t stage)
{
    plugin->reason = faro_arena_format(&plugin->home->mca->arena, "%s", faro_error_message());
    if (plugin->reason == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    plugin->stage = stage;
    return FARO_OK;
}

void faro_plugin_begin_call(void)
{
    faro_error_clear();
}

faro_status_t faro_plugin_end_call(faro_status_t status)
{
    if (status != FARO_OK && faro_error_message()[0] == '\0') {
        faro_error_set("%s", faro_status_string(status < 0 ? status : FARO_ERR_PLUGIN));
    }
    /* Callers may take any positive status for a success. */
    return status > 0 ? FARO_ERR_PLUGIN : status;
}

void faro_plugin_close(faro_plugin_t *plugin)
{
    if (plugin->component.close != NULL) {
        plugin->component.close(plugin);
    }
}

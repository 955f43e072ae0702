/* Chooses among a framework's components: filter, load, open, query, and sort by priority. */
#include "mca/base/state.h"

/* Declining is not failing, but a lack of memory must not change which component is selected. */
static faro_status_t decline(faro_plugin_t *plugin, faro_status_t status)
{
    if (status == FARO_ERR_NO_MEMORY) {
        return status;
    }
    return faro_plugin_set_aside(plugin, FARO_PLUGIN_DECLINED);
}

/* Of equal priorities the earlier name stays first, so every rank makes the same choice. */
static void accept_plugin(faro_plugin_t *plugin, int priority)
{
    faro_framework_state_t *home = plugin->home;
    plugin->stage = FARO_PLUGIN_ACCEPTED;
    plugin->priority = priority;
    size_t place = home->num_accepted++;
    for (; place > 0 && home->accepted[place - 1]->priority < priority; place--) {
        home->accepted[place] = home->accepted[place - 1];
    }
    home->accepted[place] = plugin;
}

static faro_status_t open_and_query(faro_plugin_t *plugin)
{
    const faro_component_t *component = &plugin->component;
    faro_plugin_begin_call();
    faro_status_t status = component->open != NULL ? component->open(plugin) : FARO_OK;
    if (status != FARO_OK) {
        return decline(plugin, faro_plugin_end_call(status));
    }
    int priority = (int)plugin->priority;
    status = component->query != NULL ? component->query(plugin, &priority) : FARO_OK;
    if (status != FARO_OK) {
        status = decline(plugin, faro_plugin_end_call(status));
        faro_plugin_close(plugin);
        return status;
    }
    accept_plugin(plugin, priority);
    return FARO_OK;
}

/* What has become of a plugin, to follow its name. */
static void append_verdict(const faro_plugin_t *plugin, size_t size, char *text)
{
    const faro_framework_state_t *home = plugin->home;
    if (!faro_filter_allows(&home->filter, plugin->name)) {
        faro_text_append(text, size, "left out by %s=%s", home->framework->name, home->filter_text);
    } else if (plugin->stage == FARO_PLUGIN_ACCEPTED) {
        faro_text_append(text, size, "accepts, with priority %d", (int)plugin->priority);
    } else {
        faro_text_append(text, size, "%s%s",
                         plugin->stage == FARO_PLUGIN_DECLINED ? "declines: " : "", plugin->reason);
    }
}

static faro_status_t load_candidate(faro_plugin_t *plugin)
{
    const faro_framework_state_t *home = plugin->home;
    faro_framework_log(home, "loading %s from %s", plugin->full_name, plugin->path);
    const faro_status_t status = faro_plugin_load(plugin);
    if (status != FARO_OK) {
        return status;
    }
    if (plugin->stage == FARO_PLUGIN_MISCONFIGURED) {
        return faro_fail(FARO_ERR_INVALID, "%s", plugin->reason);
    }
    if (plugin->stage == FARO_PLUGIN_BROKEN && home->filter.includes) {
        return faro_fail(FARO_ERR_PLUGIN, "%s=%s names %s: %s", home->framework->name,
                         home->filter_text, plugin->full_name, plugin->reason);
    }
    return FARO_OK;
}

faro_status_t faro_framework_load_candidates(faro_framework_state_t *home)
{
    faro_status_t status = home->filter.includes ? faro_framework_check_names(home) : FARO_OK;
    FARO_LIST_FOR_EACH (link, &home->plugins) {
        if (status == FARO_OK && faro_filter_allows(&home->filter, faro_plugin_at(link)->name)) {
            status = load_candidate(faro_plugin_at(link));
        }
    }
    return status;
}

static faro_status_t query_candidates(faro_framework_state_t *home)
{
    home->accepted =
        faro_arena_allocate(&home->mca->arena, home->num_plugins * sizeof *home->accepted);
    if (home->accepted == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    FARO_LIST_FOR_EACH (link, &home->plugins) {
        faro_plugin_t *plugin = faro_plugin_at(link);
        if (plugin->stage == FARO_PLUGIN_LOADED &&
            faro_filter_allows(&home->filter, plugin->name)) {
            const faro_status_t status = open_and_query(plugin);
            if (status != FARO_OK) {
                return faro_fail_while(status, "%s", plugin->full_name);
            }
        }
        char verdict[FARO_ERROR_SIZE] = "";
        append_verdict(plugin, sizeof verdict, verdict);
        faro_framework_log(home, "%s: %s", plugin->full_name, verdict);
    }
    return FARO_OK;
}

static faro_status_t none_is_usable(const faro_framework_state_t *home)
{
    char text[FARO_ERROR_SIZE] = "";
    FARO_LIST_FOR_EACH (link, &home->plugins) {
        faro_text_append(text, sizeof text, "\n  %s: ", faro_plugin_at(link)->full_name);
        append_verdict(faro_plugin_at(link), sizeof text, text);
    }
    if (faro_list_is_empty(&home->plugins)) {
        faro_text_append(text, sizeof text, " mca_base_component_path (%s) has no mca_%s_*.so",
                         home->mca->searched, home->framework->name);
    }
    FARO_LIST_FOR_EACH (link, &home->mca->bad_folders) {
        faro_text_append(text, sizeof text, "\n  %s",
                         FARO_CONTAINER_OF(link, faro_bad_folder_t, link)->reason);
    }
    return faro_fail(home->filter.includes ? FARO_ERR_PLUGIN : FARO_ERR_NOT_FOUND,
                     "no %s component can be used:%s", home->framework->name, text);
}

static faro_status_t choose(faro_framework_state_t *home)
{
    faro_status_t status = faro_mca_scan(home->mca);
    if (status != FARO_OK) {
        return status;
    }
    faro_framework_log(home, "searched %s", home->mca->searched);
    /* All are loaded before any is opened, so that a mistake in the settings starts nothing. */
    status = faro_framework_load_candidates(home);
    if (status == FARO_OK) {
        status = query_candidates(home);
    }
    return status == FARO_OK && home->num_accepted == 0 ? none_is_usable(home) : status;
}

faro_status_t faro_mca_select(faro_mca_t *mca, const faro_framework_t *framework,
                              faro_plugin_t *const **plugins, size_t *count)
{
    faro_framework_state_t *home = &mca->frameworks[faro_mca_index(mca, framework)];
    if (!home->tried) {
        home->tried = true;
        home->status = choose(home);
        if (home->status != FARO_OK) {
            home->failure = faro_arena_format(&mca->arena, "%s", faro_error_message());
        }
    }
    if (home->status != FARO_OK) {
        return home->failure != NULL ? faro_fail(home->status, "%s", home->failure)
                                     : faro_fail_no_memory("selecting a component");
    }
    *plugins = home->accepted;
    *count = home->num_accepted;
    return FARO_OK;
}

faro_status_t faro_mca_select_unnamed(faro_mca_t *mca, const faro_framework_t *framework,
                                      size_t *count)
{
    faro_framework_state_t *home = &mca->frameworks[faro_mca_index(mca, framework)];
    FARO_LIST_FOR_EACH (link, &home->plugins) {
        faro_plugin_t *plugin = faro_plugin_at(link);
        if (home->filter.includes && !faro_filter_allows(&home->filter, plugin->name)) {
            faro_framework_log(home, "trying %s too, for what %s=%s does not cover",
                               plugin->full_name, framework->name, home->filter_text);
            faro_status_t status = faro_plugin_load(plugin);
            if (status == FARO_OK && plugin->stage == FARO_PLUGIN_LOADED) {
                status = open_and_query(plugin);
            }
            if (status != FARO_OK) {
                return faro_fail_while(status, "%s", plugin->full_name);
            }
        }
    }
    *count = home->num_accepted;
    return FARO_OK;
}

void faro_plugin_selected(faro_plugin_t *plugin)
{
    FARO_LIST_FOR_EACH (link, &plugin->home->plugins) {
        faro_plugin_t *other = faro_plugin_at(link);
        if (other->stage == FARO_PLUGIN_DECLINED && faro_plugin_is_named(other) &&
            other->priority >= plugin->priority && other->replacement == NULL) {
            other->replacement = plugin;
        }
    }
    faro_framework_log(plugin->home, "selected %s", plugin->full_name);
}

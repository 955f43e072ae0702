/*
 * What the user should hear of, though the job goes on. Nothing warns at the moment it is seen,
 * because most ranks see the same, and the job is to say it once.
 */
#include "mca/base/state.h"

#include "mca/base/spelling.h"
#include "opal/util/log.h"

#include <stdio.h>

/* How far the start of a mistyped name may be from a component's prefix for us to look inside. */
enum { NEAR_PREFIX = 2 };

typedef struct listener {
    faro_warn_fn warn;
    void *arg;
} listener_t;

FARO_PRINTF(2, 3) static void warn(const listener_t *listener, const char *format, ...)
{
    char text[FARO_ERROR_SIZE];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args); /* what does not fit is cut */
    va_end(args);
    listener->warn(listener->arg, text);
}

static bool was_skipped(const faro_plugin_t *plugin)
{
    return plugin->stage == FARO_PLUGIN_BROKEN && plugin->home->tried &&
           faro_filter_allows(&plugin->home->filter, plugin->name);
}

static void warn_of_plugin(const listener_t *listener, const faro_plugin_t *plugin)
{
    const faro_framework_state_t *home = plugin->home;
    if (plugin->replacement != NULL) {
        warn(listener, "using %s in place of %s, which %s=%s names too but which declines: %s",
             plugin->replacement->full_name, plugin->full_name, home->framework->name,
             home->filter_text, plugin->reason);
    } else if (plugin->stage == FARO_PLUGIN_MISCONFIGURED) {
        warn(listener, "%s", plugin->reason);
    } else if (was_skipped(plugin)) {
        warn(listener, "skipping %s: %s", plugin->full_name, plugin->reason);
    }
}

static void warn_of_framework(const listener_t *listener, const faro_framework_state_t *home)
{
    if (faro_framework_check_names(home) != FARO_OK) {
        warn(listener, "%s", faro_error_message());
    }
    FARO_LIST_FOR_EACH (link, &home->plugins) {
        warn_of_plugin(listener, faro_plugin_at(link));
    }
}

/* Loads, without opening, each component whose prefix is within `distance` of the start of `name`.
 * False if the name may be a parameter of one that cannot be loaded. */
static bool load_possible_owners(faro_mca_t *mca, const char *name, size_t distance)
{
    bool can_judge = true;
    for (size_t i = 0; i < mca->num_frameworks; i++) {
        FARO_LIST_FOR_EACH (link, &mca->frameworks[i].plugins) {
            faro_plugin_t *plugin = faro_plugin_at(link);
            const faro_text_t prefix = faro_text_of(plugin->prefix);
            const faro_text_t start = {name, strnlen(name, prefix.size)};
            if (faro_spelling_distance(start, prefix) <= distance &&
                (faro_plugin_load(plugin) != FARO_OK || plugin->stage == FARO_PLUGIN_BROKEN)) {
                can_judge = false;
            }
        }
    }
    return can_judge;
}

static void warn_if_unknown(const listener_t *listener, faro_mca_t *mca,
                            const faro_assignment_t *assignment)
{
    const char *name = assignment->name;
    if (faro_registry_find(&mca->registry, name) != NULL || !load_possible_owners(mca, name, 0) ||
        faro_registry_find(&mca->registry, name) != NULL) {
        return;
    }
    (void)load_possible_owners(mca, name, NEAR_PREFIX); /* it only makes the guess better */
    faro_guess_t guess = {.typed = faro_text_of(name)};
    FARO_LIST_FOR_EACH (link, &mca->registry.params) {
        faro_guess_offer(&guess, FARO_CONTAINER_OF(link, faro_registered_t, link)->row.name);
    }
    warn(listener, "unknown parameter '%s' (from %s) is ignored; the nearest known name is '%s'",
         name, assignment->source, guess.nearest);
}

void faro_mca_visit_warnings(faro_mca_t *mca, faro_warn_fn on_warning, void *arg)
{
    const listener_t *listener = &(listener_t){on_warning, arg};
    if (faro_mca_scan(mca) != FARO_OK) {
        warn(listener, "cannot check the names of parameters: %s", faro_error_message());
        return;
    }
    FARO_LIST_FOR_EACH (link, &mca->bad_folders) {
        warn(listener, "%s", FARO_CONTAINER_OF(link, faro_bad_folder_t, link)->reason);
    }
    const faro_sources_t *sources = &mca->registry.sources;
    FARO_LIST_FOR_EACH (link, &sources->assignments) {
        const faro_assignment_t *assignment = FARO_CONTAINER_OF(link, faro_assignment_t, link);
        if (faro_sources_find(sources, assignment->name) == assignment) {
            warn_if_unknown(listener, mca, assignment);
        }
    }
    for (size_t i = 0; i < mca->num_frameworks; i++) {
        warn_of_framework(listener, &mca->frameworks[i]);
    }
}

static void print_warning(void *services, const char *text)
{
    faro_log(services, "warning", "%s", text);
}

void faro_mca_print_warnings(faro_mca_t *mca)
{
    faro_mca_visit_warnings(mca, print_warning, mca->services);
}

void faro_mca_mention_skipped(const faro_mca_t *mca, const faro_framework_t *framework)
{
    FARO_LIST_FOR_EACH (link, &mca->frameworks[faro_mca_index(mca, framework)].plugins) {
        const faro_plugin_t *plugin = faro_plugin_at(link);
        if (was_skipped(plugin)) {
            faro_error_set("%s\n  this rank skipped %s: %s", faro_error_message(),
                           plugin->full_name, plugin->reason);
        }
    }
}

void faro_mca_mention_declined(const faro_mca_t *mca, const faro_framework_t *framework)
{
    FARO_LIST_FOR_EACH (link, &mca->frameworks[faro_mca_index(mca, framework)].plugins) {
        const faro_plugin_t *plugin = faro_plugin_at(link);
        if (plugin->stage == FARO_PLUGIN_DECLINED) {
            faro_error_set("%s\n  %s declines: %s", faro_error_message(), plugin->full_name,
                           plugin->reason);
        }
    }
}

/*
 * What the user should hear of, though the job goes on. Nothing warns at the moment it is seen,
 * because every rank sees the same; one rank calls this once the ranks are known.
 */
#include "mca/base/state.h"

#include "mca/base/spelling.h"
#include "opal/log.h"

#define warn(mca, ...) faro_log((mca)->services, "warning", __VA_ARGS__)

/* How far the start of a mistyped name may be from a component's prefix for us to look inside. */
enum { NEAR_PREFIX = 2 };

static void warn_of_plugin(const faro_plugin_t *plugin)
{
    const faro_framework_state_t *home = plugin->home;
    if (plugin->replacement != NULL) {
        warn(home->mca, "using %s in place of %s, which %s=%s names too but which declines: %s",
             plugin->replacement->full_name, plugin->full_name, home->framework->name,
             home->filter_text, plugin->reason);
    } else if (plugin->stage == FARO_PLUGIN_MISCONFIGURED) {
        warn(home->mca, "%s", plugin->reason);
    } else if (plugin->stage == FARO_PLUGIN_BROKEN && home->tried &&
               faro_filter_allows(&home->filter, plugin->name)) {
        warn(home->mca, "skipping %s: %s", plugin->full_name, plugin->reason);
    }
}

static void warn_of_framework(const faro_framework_state_t *home)
{
    if (faro_framework_check_names(home) != FARO_OK) {
        warn(home->mca, "%s", faro_error_message());
    }
    FARO_LIST_FOR_EACH (link, &home->plugins) {
        warn_of_plugin(faro_plugin_at(link));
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
            const faro_span_t prefix = faro_span_of(plugin->prefix);
            const faro_span_t start = {name, strnlen(name, prefix.size)};
            if (faro_spelling_distance(start, prefix) <= distance &&
                (faro_plugin_load(plugin) != FARO_OK || plugin->stage == FARO_PLUGIN_BROKEN)) {
                can_judge = false;
            }
        }
    }
    return can_judge;
}

static void warn_if_unknown(faro_mca_t *mca, const faro_assignment_t *assignment)
{
    const char *name = assignment->name;
    if (faro_registry_find(&mca->registry, name) != NULL || !load_possible_owners(mca, name, 0) ||
        faro_registry_find(&mca->registry, name) != NULL) {
        return;
    }
    (void)load_possible_owners(mca, name, NEAR_PREFIX); /* it only makes the guess better */
    faro_guess_t guess = {.typed = faro_span_of(name)};
    FARO_LIST_FOR_EACH (link, &mca->registry.params) {
        faro_guess_offer(&guess, FARO_CONTAINER_OF(link, faro_registered_t, link)->row.name);
    }
    warn(mca, "unknown parameter '%s' (from %s) is ignored; the nearest known name is '%s'", name,
         assignment->source, guess.nearest);
}

void faro_mca_warn_unknown(faro_mca_t *mca)
{
    if (faro_mca_scan(mca) != FARO_OK) {
        warn(mca, "cannot check the names of parameters: %s", faro_error_message());
        return;
    }
    FARO_LIST_FOR_EACH (link, &mca->bad_folders) {
        warn(mca, "%s", FARO_CONTAINER_OF(link, faro_bad_folder_t, link)->reason);
    }
    const faro_sources_t *sources = &mca->registry.sources;
    FARO_LIST_FOR_EACH (link, &sources->assignments) {
        const faro_assignment_t *assignment = FARO_CONTAINER_OF(link, faro_assignment_t, link);
        if (faro_sources_find(sources, assignment->name) == assignment) {
            warn_if_unknown(mca, assignment);
        }
    }
    for (size_t i = 0; i < mca->num_frameworks; i++) {
        warn_of_framework(&mca->frameworks[i]);
    }
}

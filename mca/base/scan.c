/* Finds which components are installed, from the names of the files on the component path. */
#include "mca/base/state.h"

#include "mca/base/path.h"
#include "mca/base/spelling.h"

#include <dirent.h>
#include <errno.h>

faro_plugin_t *faro_framework_find(const faro_framework_state_t *home, faro_text_t name)
{
    FARO_LIST_FOR_EACH (link, &home->plugins) {
        if (faro_text_is(name, faro_plugin_at(link)->name)) {
            return faro_plugin_at(link);
        }
    }
    return NULL;
}

/* Whether `file` is mca_<framework>_<name>.so. */
static bool match_file(const char *file, const char *framework, faro_text_t *name)
{
    const char *const parts[] = {"mca_", framework, "_"};
    for (size_t i = 0; file != NULL && i < FARO_ARRAY_SIZE(parts); i++) {
        file = faro_after_prefix(file, parts[i]);
    }
    const char *suffix = file != NULL ? strrchr(file, '.') : NULL;
    if (suffix == NULL || suffix == file || strcmp(suffix, ".so") != 0) {
        return false;
    }
    *name = (faro_text_t){file, (size_t)(suffix - file)};
    return true;
}

static void insert_by_name(faro_link_t *plugins, faro_plugin_t *plugin)
{
    faro_link_t *place = plugins->prev;
    while (place != plugins && strcmp(faro_plugin_at(place)->name, plugin->name) > 0) {
        place = place->prev;
    }
    faro_list_insert_after(place, &plugin->link);
}

static faro_status_t add_file(faro_framework_state_t *home, const char *folder, const char *file,
                              faro_text_t name)
{
    const faro_plugin_t *earlier = faro_framework_find(home, name);
    if (earlier != NULL) {
        faro_framework_log(home, "%s/%s is hidden by %s", folder, file, earlier->path);
        return FARO_OK;
    }
    faro_arena_t *arena = &home->mca->arena;
    faro_plugin_t *plugin = faro_arena_allocate(arena, sizeof *plugin);
    if (plugin == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    const char *framework = home->framework->name;
    plugin->home = home;
    plugin->path = faro_arena_format(arena, "%s/%s", folder, file);
    plugin->full_name = faro_arena_format(arena, "%s/%.*s", framework, FARO_TEXT_ARGS(name));
    plugin->prefix = faro_arena_format(arena, "%s_%.*s_", framework, FARO_TEXT_ARGS(name));
    if (plugin->path == NULL || plugin->full_name == NULL || plugin->prefix == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    plugin->name = plugin->full_name + strlen(framework) + 1;
    insert_by_name(&home->plugins, plugin);
    home->num_plugins++;
    return FARO_OK;
}

static faro_status_t add_if_component(faro_mca_t *mca, const char *folder, const char *file)
{
    for (size_t i = 0; i < mca->num_frameworks; i++) {
        faro_text_t name;
        if (match_file(file, mca->frameworks[i].framework->name, &name)) {
            return add_file(&mca->frameworks[i], folder, file, name);
        }
    }
    return FARO_OK;
}

/* The search goes on. Only a folder that the user spelled out is worth a warning. */
static faro_status_t pass_over(faro_mca_t *mca, const char *folder, bool is_default, int error)
{
    if (error == ENOMEM) {
        return faro_fail_no_memory("reading the component path");
    }
    if (is_default) {
        return FARO_OK;
    }
    faro_error_set_errno(error, "cannot read %s, a folder of mca_base_component_path", folder);
    faro_bad_folder_t *bad = faro_arena_allocate(&mca->arena, sizeof *bad);
    const char *reason = faro_arena_format(&mca->arena, "%s", faro_error_message());
    if (bad == NULL || reason == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    bad->reason = reason;
    faro_list_push_back(&mca->bad_folders, &bad->link);
    return FARO_OK;
}

static faro_status_t scan_folder(void *arg, const char *folder, bool is_default)
{
    faro_mca_t *mca = arg;
    const char *searched = faro_arena_format(&mca->arena, "%s%s%s", mca->searched,
                                             mca->searched[0] != '\0' ? ":" : "", folder);
    if (searched == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    mca->searched = searched;

    DIR *listing = opendir(folder);
    if (listing == NULL) {
        return pass_over(mca, folder, is_default, errno);
    }
    faro_status_t status = FARO_OK;
    while (status == FARO_OK) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (entry == NULL) {
            status = errno != 0 ? pass_over(mca, folder, is_default, errno) : FARO_OK;
            break;
        }
        status = add_if_component(mca, folder, entry->d_name);
    }
    (void)closedir(listing); /* nothing was written */
    return status;
}

faro_status_t faro_mca_scan(faro_mca_t *mca)
{
    static const faro_path_defaults_t defaults = {.system = "faro", .user = ".faro/components"};
    if (mca->scanned) {
        return FARO_OK;
    }
    mca->searched = "";
    const faro_status_t status =
        faro_path_visit(&mca->arena, mca->component_path, &defaults, scan_folder, mca);
    mca->scanned = status == FARO_OK;
    return status;
}

static faro_status_t not_installed(const faro_framework_state_t *home, faro_text_t name)
{
    const char *framework = home->framework->name;
    faro_guess_t guess = {.typed = name};
    char known[FARO_FAILURE_SIZE] = "";
    FARO_LIST_FOR_EACH (link, &home->plugins) {
        faro_guess_offer(&guess, faro_plugin_at(link)->name);
        faro_text_append(known, sizeof known, "%s%s", known[0] != '\0' ? ", " : "",
                         faro_plugin_at(link)->full_name);
    }
    if (guess.nearest != NULL && guess.distance <= 1 + name.size / 3) {
        faro_text_append(known, sizeof known, ". Did you mean '%s'?", guess.nearest);
    }
    return faro_fail(FARO_ERR_PLUGIN,
                     "%s=%s (from %s) names %s/%.*s, but mca_base_component_path (%s) has no "
                     "mca_%s_%.*s.so. It has %s",
                     framework, home->filter_text, faro_mca_source(home->mca, framework), framework,
                     FARO_TEXT_ARGS(name), home->mca->searched, framework, FARO_TEXT_ARGS(name),
                     guess.nearest != NULL ? known : "none of this framework");
}

faro_status_t faro_framework_check_names(const faro_framework_state_t *home)
{
    faro_text_t name;
    for (faro_text_t rest = home->filter.names; faro_filter_next(&rest, &name);) {
        if (faro_framework_find(home, name) == NULL) {
            return not_installed(home, name);
        }
    }
    return FARO_OK;
}

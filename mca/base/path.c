/* Expands lists of places. Nothing here is fixed at build time, so an installed tree can move. */
#include "mca/base/path.h"

#include <faro/text.h>

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

/* Empty if it cannot be told. */
static char library_folder[PATH_MAX];

/* At load time, because the loader's name for us may be relative to a folder that the program
 * leaves later. */
__attribute__((constructor)) static void find_library_folder(void)
{
    Dl_info info;
    if (dladdr(library_folder, &info) == 0 || realpath(info.dli_fname, library_folder) == NULL) {
        library_folder[0] = '\0';
        return;
    }
    *strrchr(library_folder, '/') = '\0';
}

static const char *home_folder(void)
{
    const char *home = secure_getenv("HOME");
    return home != NULL ? home : "";
}

static faro_status_t visit_entry(faro_arena_t *arena, faro_text_t entry,
                                 const faro_path_defaults_t *defaults, faro_path_fn visit,
                                 void *arg)
{
    const bool is_system = faro_text_is(entry, "SYSTEM_DEFAULT");
    const bool is_default = is_system || faro_text_is(entry, "USER_DEFAULT");
    const char *base = NULL;
    if (is_default) {
        entry = faro_text_of(is_system ? defaults->system : defaults->user);
        if (entry.data[0] != '/') {
            base = is_system ? library_folder : home_folder();
        }
    } else if (entry.size >= 2 && memcmp(entry.data, "~/", 2) == 0 && home_folder()[0] == '/') {
        base = home_folder();
        entry = faro_text_from(entry, 2);
    }
    if (entry.size == 0 || (base != NULL && base[0] != '/')) {
        return FARO_OK; /* no default may depend on the current folder */
    }
    const char *path = base != NULL
                           ? faro_arena_format(arena, "%s/%.*s", base, FARO_TEXT_ARGS(entry))
                           : faro_arena_format(arena, "%.*s", FARO_TEXT_ARGS(entry));
    return path != NULL ? visit(arg, path, is_default) : FARO_ERR_NO_MEMORY;
}

faro_status_t faro_path_visit(faro_arena_t *arena, const char *list,
                              const faro_path_defaults_t *defaults, faro_path_fn visit, void *arg)
{
    faro_status_t status = FARO_OK;
    for (faro_text_t rest = faro_text_of(list); status == FARO_OK && rest.size > 0;) {
        status = visit_entry(arena, faro_text_take(&rest, ':'), defaults, visit, arg);
    }
    return status;
}

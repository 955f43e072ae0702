/* Collects assignments from the options, the environment and the files, in order of strength. */
#include "mca/base/sources.h"

#include "mca/base/param_file.h"
#include "mca/base/path.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#define FILE_LIMIT FARO_MIB

/* Each source inserts after the same place, so that its last word on a name comes first. `source`
 * is NULL if there was no memory for it. */
static faro_status_t insert(faro_sources_t *sources, faro_link_t *place, faro_text_t name,
                            faro_text_t value, const char *source)
{
    faro_assignment_t *assignment = faro_arena_allocate(sources->arena, sizeof *assignment);
    if (assignment == NULL || source == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    assignment->name = faro_arena_format(sources->arena, "%.*s", FARO_TEXT_ARGS(name));
    assignment->value = faro_arena_format(sources->arena, "%.*s", FARO_TEXT_ARGS(value));
    assignment->source = source;
    if (assignment->name == NULL || assignment->value == NULL) {
        return FARO_ERR_NO_MEMORY;
    }
    faro_list_insert_after(place, &assignment->link);
    return FARO_OK;
}

static faro_status_t read_options(faro_sources_t *sources, const faro_options_t *given)
{
    if (given->struct_size < sizeof given->struct_size) {
        return faro_fail(FARO_ERR_INVALID, "the options have no size: use FARO_OPTIONS_INIT");
    }
    faro_options_t options;
    faro_copy_sized(&options, sizeof options, given);

    faro_link_t *place = sources->assignments.prev;
    faro_status_t status = FARO_OK;
    for (size_t i = 0; status == FARO_OK && i < options.num_settings; i++) {
        if (options.settings == NULL || options.settings[i].name == NULL ||
            options.settings[i].value == NULL) {
            return faro_fail(FARO_ERR_INVALID, "setting %zu of the options has no name or no value",
                             i);
        }
        status = insert(sources, place, faro_text_of(options.settings[i].name),
                        faro_text_of(options.settings[i].value), "--mca or the program's options");
    }
    return status;
}

static faro_status_t read_environment(faro_sources_t *sources, const char *prefix)
{
    faro_status_t status = FARO_OK;
    for (char **entry = environ; status == FARO_OK && entry != NULL && *entry != NULL; entry++) {
        const char *text = faro_after_prefix(*entry, prefix);
        if (text != NULL) {
            faro_text_t value = faro_text_of(text);
            const faro_text_t name = faro_text_take(&value, '=');
            status = insert(sources, sources->assignments.prev, name, value,
                            faro_arena_format(sources->arena, "environment variable %s%.*s", prefix,
                                              FARO_TEXT_ARGS(name)));
        }
    }
    return status;
}

faro_status_t faro_sources_init(faro_sources_t *sources, faro_arena_t *arena,
                                const faro_options_t *options, bool ignores_launcher)
{
    /* All but the first are the launchers'. */
    static const char *const prefixes[] = {"FARO_MCA_", "OMPI_MCA_faro_", "PMIX_MCA_faro_"};
    const size_t num_prefixes = ignores_launcher ? 1 : FARO_ARRAY_SIZE(prefixes);
    sources->arena = arena;
    faro_list_init(&sources->assignments);

    faro_status_t status = options != NULL ? read_options(sources, options) : FARO_OK;
    if (getauxval(AT_SECURE) != 0) {
        return status; /* a set-user-ID program must not let its caller choose plugins */
    }
    for (size_t i = 0; status == FARO_OK && i < num_prefixes; i++) {
        status = read_environment(sources, prefixes[i]);
    }
    return status;
}

static faro_status_t read_lines(faro_sources_t *sources, const char *path, faro_param_file_t file)
{
    faro_link_t *place = sources->assignments.prev;
    faro_text_t name;
    faro_text_t value;
    faro_status_t status;
    while ((status = faro_param_file_next(&file, &name, &value)) == FARO_OK) {
        if (faro_text_is(name, "mca_base_param_files")) {
            status = faro_fail(FARO_ERR_INVALID, "mca_base_param_files cannot be set in a file");
        } else {
            status = insert(sources, place, name, value,
                            faro_arena_format(sources->arena, "%s:%zu", path, file.line));
        }
        if (status != FARO_OK) {
            break;
        }
    }
    return status == FARO_END ? FARO_OK : faro_fail_while(status, "%s:%zu", path, file.line);
}

static faro_status_t read_stream(faro_sources_t *sources, const char *path, FILE *stream)
{
    char *bytes = malloc(FILE_LIMIT + 1);
    if (bytes == NULL) {
        return faro_fail_no_memory("a parameter file");
    }
    const size_t size = fread(bytes, 1, FILE_LIMIT + 1, stream);
    faro_status_t status;
    if (ferror(stream)) {
        status = faro_fail_errno(errno, "cannot read the parameter file %s", path);
    } else if (size > FILE_LIMIT) {
        status = faro_fail(FARO_ERR_LIMIT, "the parameter file %s is larger than %zu MiB", path,
                           FILE_LIMIT / FARO_MIB);
    } else {
        status = read_lines(sources, path, faro_param_file_start(bytes, size));
    }
    free(bytes);
    return status;
}

static faro_status_t read_file(void *sources, const char *path, bool is_default)
{
    /* A default file that exists must be readable; its folder need not even be ours to enter. */
    if (is_default && access(path, F_OK) != 0) {
        return FARO_OK;
    }
    FILE *stream = fopen(path, "re");
    if (stream == NULL) {
        return faro_fail_errno(errno, "cannot open %s, a file of mca_base_param_files", path);
    }
    const faro_status_t status = read_stream(sources, path, stream);
    (void)fclose(stream); /* nothing was written */
    return status;
}

faro_status_t faro_sources_read_files(faro_sources_t *sources, const char *list)
{
    static const faro_path_defaults_t defaults = {
        .system = FARO_SYSCONFDIR "/faro-mca-params.conf",
        .user = ".faro/mca-params.conf",
    };
    return faro_path_visit(sources->arena, list, &defaults, read_file, sources);
}

const faro_assignment_t *faro_sources_find(const faro_sources_t *sources, const char *name)
{
    FARO_LIST_FOR_EACH (link, &sources->assignments) {
        const faro_assignment_t *assignment = FARO_CONTAINER_OF(link, faro_assignment_t, link);
        if (strcmp(assignment->name, name) == 0) {
            return assignment;
        }
    }
    return NULL;
}

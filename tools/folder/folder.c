/* An output folder's life: recovering from killed runs, checking it, committing, cleaning up. */
#include "tools/folder/folder.h"

#include "tools/folder/lock.h"
#include "tools/folder/path.h"
#include "tools/folder/swap.h"

#include <faro/text.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define STAGING_TEMPLATE FARO_STAGING_PREFIX "XXXXXX"

struct faro_folder {
    char path[PATH_MAX - sizeof STAGING_TEMPLATE - sizeof(faro_part_name_t)];
    char staging[PATH_MAX];
    char extension[sizeof(faro_part_name_t)];
    uint32_t partitions;
    bool overwrite;

    /* What has to be undone. Descriptors are -1, and swap.staging is NULL, until they are set. */
    faro_made_path_t made;
    faro_directory_t directory;
    int lock;
    faro_swap_t swap;
};

/* With the lock held, any hidden folder is a killed run's. */
static faro_status_t settle_killed_run(const char *entry, void *directory)
{
    return faro_swap_settle(&(faro_swap_t){directory, entry, .sync = true});
}

static faro_status_t settle_killed_runs(faro_directory_t *directory)
{
    return faro_directory_visit(directory, ".", FARO_STAGING_PREFIX, settle_killed_run, directory);
}

static faro_status_t stop_at_unfinished(const char *entry, void *directory)
{
    const faro_status_t status =
        faro_swap_find_unfinished(&(faro_swap_t){.folder = directory, .staging = entry});
    return status == FARO_OK ? FARO_ERR_AGAIN : status == FARO_END ? FARO_OK : status;
}

/* A sound folder is only looked at, so it may be read-only, or have a live run in it. */
static faro_status_t restore(faro_directory_t *directory, bool was_listed)
{
    faro_status_t status =
        faro_directory_visit(directory, ".", FARO_STAGING_PREFIX, stop_at_unfinished, directory);
    if (status != FARO_ERR_AGAIN) {
        return status;
    }
    int lock;
    status = faro_folder_lock(directory, &lock);
    if (status != FARO_OK) {
        return faro_fail_while(status, "%s is half replaced", directory->path);
    }
    status = settle_killed_runs(directory);
    faro_folder_unlock(directory, lock);
    if (status != FARO_OK || !was_listed) {
        return status;
    }
    return faro_fail(FARO_ERR_INVALID,
                     "a run was killed while it replaced %s, so the inputs may lack some of its "
                     "parts; they have now been put back: run the command again",
                     directory->path);
}

/* Finds the folder that `input` is, or that another program may have listed to get it: that of a
 * file or, for a pipe, the output. Returns true in the second case. */
static bool folder_of(const char *input, const char *output, char path[PATH_MAX])
{
    const char *name = basename(input);
    struct stat info;
    const mode_t mode = strcmp(input, "-") == 0   ? S_IFIFO
                        : stat(input, &info) == 0 ? info.st_mode
                                                  : S_IFREG;
    const faro_text_t folder = S_ISDIR(mode)    ? faro_text_of(input)
                               : !S_ISREG(mode) ? faro_text_of(output)
                               : name == input  ? faro_text_of(".")
                                                : (faro_text_t){input, (size_t)(name - input)};
    (void)snprintf(path, PATH_MAX, "%.*s", FARO_TEXT_ARGS(folder));
    return !S_ISDIR(mode);
}

static faro_status_t restore_inputs(const faro_folder_options_t *options)
{
    char previous[PATH_MAX] = "";
    for (size_t i = 0; i < options->num_inputs; i++) {
        char path[PATH_MAX];
        const bool was_listed = folder_of(options->inputs[i], options->path, path);
        faro_directory_t directory;
        /* The caller reports an input that cannot be opened. */
        if (strcmp(path, previous) == 0 || faro_directory_open(path, &directory) != FARO_OK) {
            continue;
        }
        const faro_status_t status = restore(&directory, was_listed);
        faro_directory_close(&directory);
        if (status != FARO_OK) {
            return status;
        }
        memcpy(previous, path, strlen(path) + 1);
    }
    return FARO_OK;
}

static faro_status_t check_entry(const char *entry, void *arg)
{
    faro_folder_t *folder = arg;
    /* What is replaced may be the only copy, so the new parts must be durable before it goes. */
    folder->swap.sync |= faro_swap_replaces(entry);
    if (folder->overwrite || strcmp(entry, FARO_FOLDER_LOCK_NAME) == 0 ||
        faro_text_starts_with(faro_text_of(entry), faro_text_of(FARO_STAGING_PREFIX))) {
        return FARO_OK;
    }
    return faro_fail(FARO_ERR_INVALID,
                     "%s is not empty; --overwrite replaces its part files and " FARO_SUCCESS_NAME
                     ", and leaves the rest",
                     folder->path);
}

/* Unlike mkdtemp's own, the hidden folder's mode lets other users of the folder recover it. */
static faro_status_t make_staging(faro_folder_t *folder)
{
    (void)snprintf(folder->staging, sizeof folder->staging, "%s/" STAGING_TEMPLATE, folder->path);
    struct stat info;
    if (fstat(folder->directory.descriptor, &info) != 0 || mkdtemp(folder->staging) == NULL) {
        return faro_fail_errno(errno, "cannot write in %s", folder->path);
    }
    folder->swap.staging = basename(folder->staging);
    (void)chmod(folder->staging,
                (info.st_mode & ALLPERMS) | S_IRWXU); /* some file systems cannot */
    return FARO_OK;
}

static faro_status_t prepare(const faro_folder_options_t *options, faro_folder_t *folder)
{
    if (strlen(options->path) >= sizeof folder->path) {
        return faro_fail_errno(ENAMETOOLONG, "cannot make the output folder");
    }
    (void)snprintf(folder->path, sizeof folder->path, "%s", options->path);
    (void)snprintf(folder->extension, sizeof folder->extension, "%s", options->extension);
    faro_directory_t *directory = &folder->directory;
    faro_status_t status = restore_inputs(options);
    if (status != FARO_OK || (status = faro_path_make(folder->path, &folder->made)) != FARO_OK ||
        (status = faro_directory_open(folder->path, directory)) != FARO_OK ||
        (status = faro_folder_lock(directory, &folder->lock)) != FARO_OK ||
        (status = settle_killed_runs(directory)) != FARO_OK ||
        (status = faro_directory_visit(directory, ".", "", check_entry, folder)) != FARO_OK) {
        return status;
    }
    return make_staging(folder);
}

faro_status_t faro_folder_open(const faro_folder_options_t *options, faro_folder_t **folder)
{
    if (!faro_swap_knows_extension(options->extension)) {
        return faro_fail(FARO_ERR_INVALID, "a part cannot end in '%s'", options->extension);
    }
    faro_folder_t *opened = malloc(sizeof *opened);
    if (opened == NULL) {
        return faro_fail_no_memory("the output folder");
    }
    *opened = (faro_folder_t){.partitions = options->partitions,
                              .overwrite = options->overwrite,
                              .directory = {.descriptor = -1},
                              .lock = -1,
                              .swap = {.folder = &opened->directory, .sync = options->sync}};
    const faro_status_t status = prepare(options, opened);
    if (status != FARO_OK) {
        faro_folder_close(opened);
        return status;
    }
    *folder = opened;
    return FARO_OK;
}

const char *faro_folder_staging(const faro_folder_t *folder)
{
    return folder->staging;
}

bool faro_folder_must_sync(const faro_folder_t *folder)
{
    return folder->swap.sync;
}

/* The caller frees `success`, after a failure too. */
static faro_status_t describe(uint32_t partitions, const char *const *key, size_t num_key_columns,
                              const char *rule, char **success)
{
    size_t size;
    FILE *out = open_memstream(success, &size);
    if (out == NULL) {
        return faro_fail_no_memory(FARO_SUCCESS_NAME);
    }
    (void)fputs("{\"key\": [", out);
    for (size_t i = 0; i < num_key_columns; i++) {
        (void)fputs(i > 0 ? ", " : "", out);
        faro_write_json_string(key[i], out);
    }
    (void)fputs("], \"rule\": ", out);
    faro_write_json_string(rule, out);
    (void)fprintf(out, ", \"partitions\": %" PRIu32 "}\n", partitions);
    const bool failed = ferror(out) != 0;
    return fclose(out) != 0 || failed ? faro_fail_no_memory(FARO_SUCCESS_NAME) : FARO_OK;
}

faro_status_t faro_folder_commit(faro_folder_t *folder, const char *const *key,
                                 size_t num_key_columns, const char *rule)
{
    char *success = NULL;
    faro_status_t status = describe(folder->partitions, key, num_key_columns, rule, &success);
    if (status != FARO_OK ||
        (folder->swap.sync && (status = faro_path_sync(&folder->made)) != FARO_OK)) {
        free(success);
        return status;
    }
    faro_failure_t failure = {0};
    faro_failure_keep_first(
        &failure, faro_swap_run(&folder->swap, folder->partitions, folder->extension, success));
    free(success);
    status = faro_swap_settle(&folder->swap);
    folder->swap.staging = NULL;
    if (failure.status == FARO_OK) {
        folder->made.count = 0;
    } else if (status != FARO_OK) {
        return faro_fail_while(failure.status, "%s; the next run must put the old parts back",
                               failure.message);
    }
    return faro_failure_raise(&failure);
}

void faro_folder_close(faro_folder_t *folder)
{
    if (folder == NULL) {
        return;
    }
    if (folder->swap.staging != NULL) {
        faro_directory_remove_tree(&folder->directory, folder->swap.staging);
    }
    if (folder->lock >= 0) {
        faro_folder_unlock(&folder->directory, folder->lock);
    }
    if (folder->directory.descriptor >= 0) {
        faro_directory_close(&folder->directory);
    }
    faro_path_unmake(&folder->made);
    free(folder);
}

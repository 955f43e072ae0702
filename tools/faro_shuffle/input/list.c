/* Lists the input files, and makes sure that every rank sees the same ones. */
#include "list.h"

#include "tools/faro_shuffle/runtime/report.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define NEEDS_SHARING "every rank must see the same input, as on a shared file system"

/* A NULL `info` is standard input. */
static faro_status_t add_input(inputs_t *inputs, const char *path, const struct stat *info)
{
    if (inputs->count == inputs->capacity) {
        const size_t capacity = 2 * inputs->capacity + 8;
        input_t *items = reallocarray(inputs->items, capacity, sizeof *items);
        if (items == NULL) {
            return faro_fail_no_memory("the list of inputs");
        }
        inputs->items = items;
        inputs->capacity = capacity;
    }
    input_t *input = &inputs->items[inputs->count];
    *input = (input_t){.path = strdup(path),
                       .is_stdin = info == NULL,
                       .is_pipe = info == NULL || !S_ISREG(info->st_mode)};
    if (input->path == NULL) {
        return faro_fail_no_memory("the list of inputs");
    }
    inputs->count++;
    if (info == NULL || input->is_pipe) {
        return FARO_OK;
    }
    return input_failed(input, input_identify(input, info));
}

static faro_status_t look_at(const char *path, struct stat *info)
{
    return stat(path, info) == 0 ? FARO_OK : faro_fail_errno(errno, "%s: cannot open it", path);
}

static int is_data(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && entry->d_name[0] != '_';
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static faro_status_t add_entry(const team_t *team, inputs_t *inputs, const char *folder,
                               const char *name)
{
    char *path;
    if (asprintf(&path, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name) < 0) {
        return faro_fail_no_memory("the list of inputs");
    }
    struct stat info;
    faro_status_t status = look_at(path, &info);
    if (status == FARO_OK && S_ISREG(info.st_mode)) {
        status = add_input(inputs, path, &info);
    } else if (status == FARO_OK) {
        report_note(team, "%s: not a file, so it is left out; name it to have it read", path);
    }
    free(path);
    return status;
}

static faro_status_t add_folder(const team_t *team, inputs_t *inputs, const char *folder)
{
    struct dirent **entries;
    const int count = scandir(folder, &entries, is_data, by_name);
    if (count < 0) {
        return faro_fail_errno(errno, "%s: cannot list it", folder);
    }
    const size_t before = inputs->count;
    faro_status_t status = FARO_OK;
    for (int i = 0; i < count; i++) {
        if (status == FARO_OK) {
            status = add_entry(team, inputs, folder, entries[i]->d_name);
        }
        free(entries[i]);
    }
    free(entries);
    if (status == FARO_OK && inputs->count == before) {
        return faro_fail(FARO_ERR_INVALID, "%s: the folder has no files to read", folder);
    }
    return status;
}

static bool names_stdin(const char *argument)
{
    return strcmp(argument, "-") == 0 || strcmp(argument, "/dev/stdin") == 0 ||
           strcmp(argument, "/dev/fd/0") == 0 || strcmp(argument, "/proc/self/fd/0") == 0;
}

static faro_status_t add_argument(const team_t *team, inputs_t *inputs, const char *argument)
{
    if (names_stdin(argument)) {
        for (size_t i = 0; i < inputs->count; i++) {
            if (inputs->items[i].is_stdin) {
                return faro_fail(FARO_ERR_INVALID, "standard input can be read only once");
            }
        }
        return add_input(inputs, "standard input", NULL);
    }
    struct stat info;
    const faro_status_t status = look_at(argument, &info);
    if (status != FARO_OK) {
        return status;
    }
    return S_ISDIR(info.st_mode) ? add_folder(team, inputs, argument)
                                 : add_input(inputs, argument, &info);
}

/* A failure of every rank is the input's; one of some ranks is theirs. */
static faro_status_t agree_on_listing(team_t *team, faro_status_t status)
{
    uint64_t failures = status != FARO_OK;
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, status);
    const faro_status_t counted = team_reduce(team, FARO_REDUCE_SUM, 1, &failures);
    if (counted != FARO_OK) {
        return counted;
    }
    if (status != FARO_OK && failures < (uint64_t)team->size) {
        status = faro_fail(status, "rank %d: %s; " NEEDS_SHARING, team->rank, failure.message);
        return team_agree_as_is(team, status);
    }
    return team_agree_as_is(team, faro_failure_raise(&failure));
}

static faro_status_t compare(const inputs_t *inputs, const uint64_t *theirs, size_t count)
{
    for (size_t i = 0; i < MIN_OF(count, inputs->count); i++) {
        if (inputs->items[i].fingerprint != theirs[i]) {
            return faro_fail(FARO_ERR_MISMATCH,
                             "%s: it differs from what rank 0 sees; " NEEDS_SHARING,
                             inputs->items[i].path);
        }
    }
    if (count != inputs->count) {
        return faro_fail(FARO_ERR_MISMATCH,
                         "%zu input files, where rank 0 sees %zu; " NEEDS_SHARING, inputs->count,
                         count);
    }
    return FARO_OK;
}

static faro_status_t compare_with_rank_0(team_t *team, const inputs_t *inputs)
{
    size_t count = inputs->count;
    uint64_t *theirs;
    faro_status_t status = team_share(team, sizeof count, &count);
    if (status != FARO_OK ||
        (status = team_allocate(team, count, sizeof *theirs, &theirs)) != FARO_OK) {
        return status;
    }
    for (size_t i = 0; team->rank == 0 && i < count; i++) {
        theirs[i] = inputs->items[i].fingerprint;
    }
    status = team_share(team, count * sizeof *theirs, theirs);
    if (status == FARO_OK) {
        status = team_agree(team, compare(inputs, theirs, count));
    }
    free(theirs);
    return status;
}

faro_status_t inputs_list(team_t *team, char *const *arguments, size_t count, inputs_t *inputs)
{
    faro_status_t status = FARO_OK;
    *inputs = (inputs_t){0};
    for (size_t i = 0; i < count && status == FARO_OK; i++) {
        status = add_argument(team, inputs, arguments[i]);
    }
    status = agree_on_listing(team, status);
    return status == FARO_OK ? compare_with_rank_0(team, inputs) : status;
}

faro_status_t inputs_check_unchanged(team_t *team, const inputs_t *inputs)
{
    /* Each rank checks every file, since two ranks may have listed two versions. */
    faro_status_t status = FARO_OK;
    for (size_t i = 0; i < inputs->count && status == FARO_OK; i++) {
        status = input_failed(&inputs->items[i], input_check_version(&inputs->items[i]));
    }
    return team_agree(team, status);
}

void inputs_free(inputs_t *inputs)
{
    for (size_t i = 0; i < inputs->count; i++) {
        source_close(inputs->items[i].opened);
        free(inputs->items[i].path);
    }
    free(inputs->items);
}

/*
 * A swap takes many renames, and may be killed between any two. The hidden folder H always shows
 * how far it has got:
 *
 *     step                                        to undo it
 *     1  write H/_SUCCESS                         remove H
 *     2  move _SUCCESS, then parts, to H/aside    move them back, _SUCCESS last
 *     3  rename H/aside to H/old                  rename it back
 *     4  move the new parts out of H              remove every part that is visible
 *     5  move H/_SUCCESS out: the commit
 *
 * So H/_SUCCESS marks an unfinished swap, and H/old says that the visible parts are new. Undoing
 * goes through the same states in reverse, and may be killed too. Each step is durable before the
 * next begins. Later releases must be able to undo these states.
 */
#include "tools/folder/swap.h"

#include "tools/folder/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PART_PREFIX "part-"

/* A path from the folder to something in the hidden one. */
typedef struct hidden {
    char path[2 * NAME_MAX + sizeof "/aside//"];
} hidden_t;

static hidden_t hidden(const faro_swap_t *swap, const char *subfolder, const char *name)
{
    hidden_t result;
    (void)snprintf(result.path, sizeof result.path, "%s/%s%s", swap->staging, subfolder, name);
    return result;
}

faro_part_name_t faro_folder_part_name(uint32_t partition, const char *extension)
{
    faro_part_name_t name;
    (void)snprintf(name.text, sizeof name.text, PART_PREFIX "%05" PRIu32 "%s", partition,
                   extension);
    return name;
}

bool faro_swap_knows_extension(const char *extension)
{
    static const char *const known[] = {".csv", ".txt", ".bin", ".parquet", ".arrow", NULL};
    for (const char *const *each = known; *each != NULL; each++) {
        if (strcmp(extension, *each) == 0) {
            return true;
        }
    }
    return false;
}

bool faro_swap_replaces(const char *entry)
{
    if (strncmp(entry, PART_PREFIX, strlen(PART_PREFIX)) != 0) {
        return strcmp(entry, FARO_SUCCESS_NAME) == 0;
    }
    const char *number = entry + strlen(PART_PREFIX);
    const size_t digits = strspn(number, "0123456789");
    return digits >= 5 && digits <= 10 && faro_swap_knows_extension(number + digits);
}

/* Makes the renames so far durable. `subfolder` is where in the hidden folder they went. */
static faro_status_t flush(const faro_swap_t *swap, const char *subfolder)
{
    if (!swap->sync) {
        return FARO_OK;
    }
    const faro_status_t status =
        faro_directory_sync(swap->folder, hidden(swap, subfolder, "").path);
    return status == FARO_OK ? faro_directory_sync(swap->folder, ".") : status;
}

/* FARO_OK if the entry is ours to replace, FARO_END if not, or a failure. */
static faro_status_t find_replaceable(const faro_swap_t *swap, const char *entry)
{
    struct stat info;
    if (!faro_swap_replaces(entry)) {
        return FARO_END;
    }
    if (fstatat(swap->folder->descriptor, entry, &info, AT_SYMLINK_NOFOLLOW) == 0) {
        return S_ISDIR(info.st_mode) ? FARO_END : FARO_OK;
    }
    return errno == ENOENT
               ? FARO_END
               : faro_fail_errno(errno, "cannot look at %s/%s", swap->folder->path, entry);
}

/* Where a missing entry means that there is nothing to do. */
static faro_status_t unless_absent(faro_status_t status)
{
    return status == FARO_END ? FARO_OK : status;
}

/* Runs `visit` on the parts of the folder `from`. */
static faro_status_t visit_parts(faro_swap_t *swap, const char *from, faro_visit_fn visit)
{
    const faro_status_t status = faro_directory_visit(swap->folder, from, PART_PREFIX, visit, swap);
    return status == FARO_OK ? flush(swap, "") : status;
}

static faro_status_t rename_hidden(const faro_swap_t *swap, const char *from, const char *to)
{
    const faro_status_t status =
        faro_directory_move(swap->folder, hidden(swap, "", from).path, hidden(swap, "", to).path);
    return status == FARO_OK ? flush(swap, "") : status;
}

static faro_status_t begin(const faro_swap_t *swap, const char *success)
{
    const int folder = swap->folder->descriptor;
    const int file = openat(folder, hidden(swap, "", FARO_SUCCESS_NAME).path,
                            O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    int error = 0;
    if (file < 0 || dprintf(file, "%s", success) < 0 || (swap->sync && fsync(file) != 0)) {
        error = errno;
    }
    if (file >= 0 && close(file) != 0 && error == 0) {
        error = errno;
    }
    if (error != 0) {
        return faro_fail_errno(error, "cannot write %s/" FARO_SUCCESS_NAME, swap->folder->path);
    }
    if (mkdirat(folder, hidden(swap, "", "aside").path, 0777) != 0) {
        return faro_fail_errno(errno, "cannot write in %s", swap->folder->path);
    }
    return flush(swap, "");
}

static faro_status_t set_aside(const char *entry, void *arg)
{
    const faro_swap_t *swap = arg;
    const faro_status_t status = find_replaceable(swap, entry);
    if (status != FARO_OK) {
        return unless_absent(status);
    }
    return faro_directory_move(swap->folder, entry, hidden(swap, "aside/", entry).path);
}

static faro_status_t set_all_aside(faro_swap_t *swap)
{
    faro_status_t status = set_aside(FARO_SUCCESS_NAME, swap);
    if (status != FARO_OK || (status = flush(swap, "aside")) != FARO_OK ||
        (status = visit_parts(swap, ".", set_aside)) != FARO_OK ||
        (status = flush(swap, "aside")) != FARO_OK) {
        return status;
    }
    return rename_hidden(swap, "aside", "old");
}

static faro_status_t move_out(const faro_swap_t *swap, const char *name)
{
    return faro_directory_move(swap->folder, hidden(swap, "", name).path, name);
}

static faro_status_t commit(const faro_swap_t *swap)
{
    faro_status_t status = flush(swap, "");
    if (status != FARO_OK || (status = move_out(swap, FARO_SUCCESS_NAME)) != FARO_OK) {
        return status;
    }
    status = flush(swap, "");
    if (status != FARO_OK) {
        /* The run will fail, so the swap must count as unfinished. */
        (void)renameat(swap->folder->descriptor, FARO_SUCCESS_NAME, swap->folder->descriptor,
                       hidden(swap, "", FARO_SUCCESS_NAME).path);
    }
    return status;
}

faro_status_t faro_swap_run(faro_swap_t *swap, uint32_t partitions, const char *extension,
                            const char *success)
{
    faro_status_t status = begin(swap, success);
    if (status != FARO_OK || (status = set_all_aside(swap)) != FARO_OK) {
        return status;
    }
    for (uint32_t partition = 0; partition < partitions; partition++) {
        status = move_out(swap, faro_folder_part_name(partition, extension).text);
        if (status != FARO_OK) {
            return status;
        }
    }
    return commit(swap);
}

/* Someone else may have written the folder since the kill. Then we cannot tell what to keep. */
static faro_status_t check_vacant(const faro_swap_t *swap, const char *entry)
{
    const faro_status_t status = find_replaceable(swap, entry);
    if (status != FARO_OK) {
        return unless_absent(status);
    }
    const char *path = swap->folder->path;
    return faro_fail(FARO_ERR_INVALID,
                     "a run was killed while it replaced %s, and %s/%s has been written since; "
                     "the earlier parts are under %s/%s: move them back, or remove that folder",
                     path, path, entry, path, swap->staging);
}

static faro_status_t remove_new_part(const char *entry, void *arg)
{
    const faro_swap_t *swap = arg;
    const faro_status_t status = find_replaceable(swap, entry);
    if (status == FARO_OK && unlinkat(swap->folder->descriptor, entry, 0) != 0) {
        return faro_fail_errno(errno, "cannot remove %s/%s", swap->folder->path, entry);
    }
    return unless_absent(status);
}

static faro_status_t remove_new_parts(faro_swap_t *swap)
{
    faro_status_t status = faro_directory_find(swap->folder, hidden(swap, "", "old").path);
    if (status != FARO_OK || (status = check_vacant(swap, FARO_SUCCESS_NAME)) != FARO_OK ||
        (status = visit_parts(swap, ".", remove_new_part)) != FARO_OK) {
        return unless_absent(status);
    }
    return rename_hidden(swap, "old", "aside");
}

static faro_status_t put_back(const char *entry, void *arg)
{
    const faro_swap_t *swap = arg;
    const hidden_t aside = hidden(swap, "aside/", entry);
    faro_status_t status = faro_directory_find(swap->folder, aside.path);
    if (status != FARO_OK || (status = check_vacant(swap, entry)) != FARO_OK) {
        return unless_absent(status);
    }
    return faro_directory_move(swap->folder, aside.path, entry);
}

static faro_status_t put_all_back(faro_swap_t *swap)
{
    const hidden_t aside = hidden(swap, "", "aside");
    faro_status_t status = faro_directory_find(swap->folder, aside.path);
    if (status != FARO_OK || (status = visit_parts(swap, aside.path, put_back)) != FARO_OK ||
        (status = put_back(FARO_SUCCESS_NAME, swap)) != FARO_OK) {
        return unless_absent(status);
    }
    return flush(swap, "aside");
}

/* Release 0.1 set parts aside as old-NAME, and kept no record of which visible parts are new. */
static faro_status_t refuse_unrecorded(const char *entry, void *arg)
{
    (void)entry;
    const faro_swap_t *swap = arg;
    const char *path = swap->folder->path;
    return faro_fail(FARO_ERR_INVALID,
                     "an earlier release was killed while it replaced %s, which may lack parts; "
                     "they are %s/%s/old-*: move them back under their own names, in place of "
                     "any new parts, or remove that folder",
                     path, path, swap->staging);
}

faro_status_t faro_swap_find_unfinished(faro_swap_t *swap)
{
    faro_status_t status = faro_directory_find(swap->folder, FARO_SUCCESS_NAME);
    if (status == FARO_END) {
        status = faro_directory_visit(swap->folder, swap->staging, "old-" PART_PREFIX,
                                      refuse_unrecorded, swap);
    }
    if (status != FARO_OK) {
        return status;
    }
    return faro_directory_find(swap->folder, hidden(swap, "", FARO_SUCCESS_NAME).path);
}

faro_status_t faro_swap_settle(faro_swap_t *swap)
{
    faro_status_t status = faro_swap_find_unfinished(swap);
    if (status == FARO_OK && (status = remove_new_parts(swap)) == FARO_OK) {
        status = put_all_back(swap);
    }
    if (unless_absent(status) != FARO_OK) {
        return status;
    }
    faro_directory_remove_tree(swap->folder, swap->staging);
    return FARO_OK;
}

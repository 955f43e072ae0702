/* The output folder: checking it, filling it all at once, and cleaning up. */
#include "folder.h"

#include "failure.h"
#include "signals.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAGING_PREFIX ".faro_shuffle-"
#define NEW_PREFIX "new-"
#define OLD_PREFIX "old-"
#define SUCCESS_NAME "_SUCCESS"

static const char *const extensions[] = {
    [FORMAT_CSV] = ".csv", [FORMAT_LINES] = ".txt", [FORMAT_FIXED] = ".bin"};

/* A walk through a folder's entries. */
typedef struct walk {
    const folder_t *folder;
    /* The hidden folder, where the walk needs it. */
    int staging;
    /* Sweeping also removes what --overwrite had set aside. */
    bool replaced;
} walk_t;

typedef faro_status_t (*visit_fn)(const walk_t *walk, int parent, const char *name);

part_name_t folder_staged_name(uint32_t partition)
{
    part_name_t name;
    (void)snprintf(name.text, sizeof name.text, NEW_PREFIX "%05" PRIu32, partition);
    return name;
}

part_name_t folder_final_name(const options_t *options, uint32_t partition)
{
    part_name_t name;
    (void)snprintf(name.text, sizeof name.text, "part-%05" PRIu32 "%s", partition,
                   extensions[options->format.kind]);
    return name;
}

static bool starts_with(const char *name, const char *prefix)
{
    return text_starts_with(text_of(name), text_of(prefix));
}

static bool is_part_name(const char *name)
{
    if (!starts_with(name, "part-")) {
        return false;
    }
    const char *number = name + strlen("part-");
    const size_t digits = strspn(number, "0123456789");
    for (size_t i = 0; i < COUNT_OF(extensions) && digits >= 5 && digits <= 10; i++) {
        if (strcmp(number + digits, extensions[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* `name` is relative to `parent`. */
static faro_status_t visit_all(const walk_t *walk, int parent, const char *name, visit_fn visit)
{
    const char *path = walk->folder->options->output;
    const int descriptor = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *entries = descriptor >= 0 ? fdopendir(descriptor) : NULL;
    if (entries == NULL) {
        const int error = errno;
        if (descriptor >= 0) {
            (void)close(descriptor);
        }
        return faro_fail_errno(error, "cannot list %s", path);
    }
    faro_status_t status = FARO_OK;
    while (status == FARO_OK) {
        errno = 0;
        const struct dirent *entry = readdir(entries);
        if (entry == NULL) {
            status = errno == 0 ? FARO_OK : faro_fail_errno(errno, "cannot list %s", path);
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            status = visit(walk, descriptor, entry->d_name);
        }
    }
    (void)closedir(entries);
    return status;
}

static faro_status_t remove_staged(const walk_t *walk, int parent, const char *name)
{
    if (starts_with(name, NEW_PREFIX) || (walk->replaced && starts_with(name, OLD_PREFIX))) {
        (void)unlinkat(parent, name, 0);
    }
    return FARO_OK;
}

static faro_status_t remove_staging(const walk_t *walk, int parent, const char *name)
{
    if (starts_with(name, STAGING_PREFIX)) {
        (void)visit_all(walk, parent, name, remove_staged);
        (void)unlinkat(parent, name, AT_REMOVEDIR);
    }
    return FARO_OK;
}

/* We hold the lock, so any other hidden folder is a killed run's. What that run had set aside may
 * be someone's only copy, and stays until new output is in place. */
static void sweep(const folder_t *folder, bool replaced)
{
    (void)visit_all(&(walk_t){folder, .replaced = replaced}, folder->descriptor, ".",
                    remove_staging);
}

static faro_status_t refuse_entry(const walk_t *walk, int parent, const char *name)
{
    (void)parent;
    if (starts_with(name, STAGING_PREFIX)) {
        return FARO_OK;
    }
    return faro_fail(FARO_ERR_INVALID,
                     "%s is not empty; --overwrite replaces its part files and " SUCCESS_NAME
                     ", and leaves the rest",
                     walk->folder->options->output);
}

static faro_status_t prepare(folder_t *folder)
{
    const char *output = folder->options->output;
    if (strlen(output) + sizeof "/" STAGING_PREFIX "XXXXXX" > sizeof folder->staging) {
        return faro_fail_errno(ENAMETOOLONG, "cannot make the output folder");
    }
    faro_status_t status = path_make(output, &folder->made);
    if (status != FARO_OK) {
        return status;
    }
    const int descriptor = open(output, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) {
        return faro_fail_errno(errno, "cannot use %s as the output folder", output);
    }
    /* Some file systems have no locks, and we go without. */
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        (void)close(descriptor);
        return faro_fail(FARO_ERR_INVALID, "another faro_shuffle is writing to %s", output);
    }
    folder->descriptor = descriptor;
    sweep(folder, false);
    if (!folder->options->overwrite) {
        status = visit_all(&(walk_t){.folder = folder}, descriptor, ".", refuse_entry);
    }
    (void)snprintf(folder->staging, sizeof folder->staging, "%s/" STAGING_PREFIX "XXXXXX", output);
    if (status == FARO_OK && mkdtemp(folder->staging) == NULL) {
        return faro_fail_errno(errno, "cannot write in %s", output);
    }
    return status;
}

static faro_status_t move(const walk_t *walk, int from, const char *from_name, int to,
                          const char *to_name, const char *shown)
{
    if (renameat(from, from_name, to, to_name) != 0) {
        return faro_fail_errno(errno, "cannot replace %s/%s", walk->folder->options->output, shown);
    }
    return FARO_OK;
}

static faro_status_t set_aside(const walk_t *walk, const char *name)
{
    const int parent = walk->folder->descriptor;
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) != 0 || S_ISDIR(info.st_mode)) {
        return FARO_OK;
    }
    part_name_t aside;
    (void)snprintf(aside.text, sizeof aside.text, OLD_PREFIX "%s", name);
    return move(walk, parent, name, walk->staging, aside.text, name);
}

static faro_status_t set_part_aside(const walk_t *walk, int parent, const char *name)
{
    (void)parent;
    return is_part_name(name) ? set_aside(walk, name) : FARO_OK;
}

static faro_status_t put_part_back(const walk_t *walk, int parent, const char *name)
{
    if (starts_with(name, OLD_PREFIX "part-")) {
        const char *original = name + strlen(OLD_PREFIX);
        return move(walk, parent, name, walk->folder->descriptor, original, original);
    }
    return FARO_OK;
}

static faro_status_t sync_folder(const folder_t *folder, int descriptor)
{
    if (folder->options->sync && fsync(descriptor) != 0) {
        return faro_fail_errno(errno, "cannot make %s durable", folder->options->output);
    }
    return FARO_OK;
}

static faro_status_t mark_success(const folder_t *folder)
{
    const int marker =
        openat(folder->descriptor, SUCCESS_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (marker < 0) {
        return faro_fail_errno(errno, "cannot write %s/" SUCCESS_NAME, folder->options->output);
    }
    faro_status_t status = sync_folder(folder, marker);
    (void)close(marker);
    if (status == FARO_OK) {
        status = sync_folder(folder, folder->descriptor);
    }
    if (status != FARO_OK) {
        (void)unlinkat(folder->descriptor, SUCCESS_NAME, 0);
    }
    return status;
}

/* The marker goes first and comes back last, so that it never vouches for a mixture. */
static faro_status_t swap_in(const walk_t *walk, uint32_t *moved)
{
    const folder_t *folder = walk->folder;
    faro_status_t status = set_aside(walk, SUCCESS_NAME);
    if (status == FARO_OK) {
        status = sync_folder(folder, folder->descriptor);
    }
    if (status == FARO_OK) {
        status = visit_all(walk, folder->descriptor, ".", set_part_aside);
    }
    while (status == FARO_OK && *moved < folder->options->partitions) {
        const part_name_t name = folder_final_name(folder->options, *moved);
        status = move(walk, walk->staging, folder_staged_name(*moved).text, folder->descriptor,
                      name.text, name.text);
        *moved += status == FARO_OK;
    }
    if (status == FARO_OK) {
        status = sync_folder(folder, folder->descriptor);
    }
    if (status == FARO_OK && folder->options->sync) {
        status = path_sync(&folder->made);
    }
    return status == FARO_OK ? mark_success(folder) : status;
}

static void swap_back(const walk_t *walk, uint32_t moved)
{
    const folder_t *folder = walk->folder;
    for (uint32_t partition = 0; partition < moved; partition++) {
        (void)unlinkat(folder->descriptor, folder_final_name(folder->options, partition).text, 0);
    }
    if (visit_all(walk, walk->staging, ".", put_part_back) == FARO_OK) {
        (void)renameat(walk->staging, OLD_PREFIX SUCCESS_NAME, folder->descriptor, SUCCESS_NAME);
    }
}

static faro_status_t commit(folder_t *folder)
{
    const walk_t walk = {folder, .staging = open(folder->staging, O_DIRECTORY | O_CLOEXEC)};
    if (walk.staging < 0) {
        return faro_fail_errno(errno, "cannot open %s", folder->staging);
    }
    uint32_t moved = 0;
    failure_t failure;
    failure_keep(swap_in(&walk, &moved), &failure);
    if (failure.status != FARO_OK) {
        swap_back(&walk, moved);
    } else {
        sweep(folder, true);
        (void)close(folder->descriptor);
        folder->descriptor = -1;
        folder->made.count = 0;
    }
    (void)close(walk.staging);
    return failure_raise(&failure);
}

/* After a signal the folder has been abandoned, or is about to be. */
static faro_status_t unless_interrupted(folder_t *folder, faro_status_t (*step)(folder_t *folder))
{
    pthread_mutex_lock(&folder->mutex);
    faro_status_t status = signals_check();
    if (status == FARO_OK) {
        status = step(folder);
    }
    pthread_mutex_unlock(&folder->mutex);
    return status;
}

faro_status_t folder_prepare(folder_t *folder)
{
    return unless_interrupted(folder, prepare);
}

faro_status_t folder_commit(folder_t *folder)
{
    return unless_interrupted(folder, commit);
}

void folder_abandon(void *argument)
{
    folder_t *folder = argument;
    pthread_mutex_lock(&folder->mutex);
    if (folder->descriptor >= 0) {
        sweep(folder, false);
    }
    path_unmake(&folder->made);
    pthread_mutex_unlock(&folder->mutex);
}

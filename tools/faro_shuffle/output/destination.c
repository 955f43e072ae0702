/* The output folder, as the ranks and the signal thread share it. */
#include "destination.h"

#include "tools/faro_shuffle/csv/key.h"
#include "tools/faro_shuffle/runtime/signals.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static const char *const extensions[] = {
    [FORMAT_CSV] = ".csv", [FORMAT_LINES] = ".txt", [FORMAT_FIXED] = ".bin"};

faro_part_name_t destination_part_name(const options_t *options, uint32_t partition)
{
    return faro_folder_part_name(partition, extensions[options->hints.format.kind]);
}

/* After a signal the folder has been closed, or is about to be. */
static faro_status_t open_unless_interrupted(destination_t *destination, const options_t *options,
                                             staging_t *staging)
{
    const faro_folder_options_t wanted = {.path = options->output,
                                          .extension = extensions[options->hints.format.kind],
                                          .partitions = options->partitions,
                                          .overwrite = options->overwrite,
                                          .sync = options->sync,
                                          .inputs = (const char *const *)options->inputs,
                                          .num_inputs = options->num_inputs};
    pthread_mutex_lock(&destination->mutex);
    faro_status_t status = signals_check();
    if (status == FARO_OK &&
        (status = faro_folder_open(&wanted, &destination->folder)) == FARO_OK) {
        staging->sync = faro_folder_must_sync(destination->folder);
        (void)snprintf(staging->path, sizeof staging->path, "%s",
                       faro_folder_staging(destination->folder));
    }
    pthread_mutex_unlock(&destination->mutex);
    return status;
}

faro_status_t destination_open(destination_t *destination, team_t *team, const options_t *options,
                               staging_t *staging)
{
    memset(staging, 0, sizeof *staging);
    faro_status_t status =
        team->rank == 0 ? open_unless_interrupted(destination, options, staging) : FARO_OK;
    if ((status = team_agree(team, status)) != FARO_OK ||
        (status = team_share(team, sizeof *staging, staging)) != FARO_OK) {
        return status;
    }
    if (access(staging->path, W_OK) != 0) {
        status = faro_fail_errno(errno,
                                 "cannot write in the %s that rank 0 sees, as it could on a shared "
                                 "file system",
                                 options->output);
    }
    return team_agree(team, status);
}

static faro_status_t commit_unless_interrupted(destination_t *destination, const char *key)
{
    const char *items[MAX_KEY_PARTS];
    char *storage = malloc(key != NULL ? strlen(key) + 1 : 1);
    if (storage == NULL) {
        return faro_fail_no_memory("the key");
    }
    const size_t count = key != NULL ? key_items(key, storage, items) : 0;
    pthread_mutex_lock(&destination->mutex);
    faro_status_t status = signals_check();
    if (status == FARO_OK) {
        status = faro_folder_commit(destination->folder, items, count, "faro-text");
    }
    pthread_mutex_unlock(&destination->mutex);
    free(storage);
    return status;
}

/* A signal that comes after the commit has begun is too late to fail the job. */
faro_status_t destination_commit(destination_t *destination, team_t *team, const char *key)
{
    const faro_status_t status =
        team->rank == 0 ? commit_unless_interrupted(destination, key) : FARO_OK;
    return team_adopt(team, team_blame(team, status));
}

void destination_close(void *argument)
{
    destination_t *destination = argument;
    pthread_mutex_lock(&destination->mutex);
    faro_folder_close(destination->folder);
    destination->folder = NULL;
    pthread_mutex_unlock(&destination->mutex);
}

/* The output folder, which rank 0 opens and commits. A signal may make another thread close it at
 * any time. */
#ifndef FARO_SHUFFLE_DESTINATION_H
#define FARO_SHUFFLE_DESTINATION_H

#include "tools/faro_shuffle/runtime/options.h"
#include "tools/faro_shuffle/runtime/team.h"
#include "tools/folder/folder.h"

#include <limits.h>
#include <pthread.h>

/* One for the process. */
typedef struct destination {
    pthread_mutex_t mutex;
    faro_folder_t *folder;
} destination_t;

/* What every rank needs to know to write its parts. */
typedef struct staging {
    bool sync;
    char path[PATH_MAX];
} staging_t;

/* Both are collective. */
faro_status_t destination_open(destination_t *destination, team_t *team, const options_t *options,
                               staging_t *staging);
faro_status_t destination_commit(destination_t *destination, team_t *team, const char *key);

/* Removes all that this run has made, unless it has committed. May be called at any time, and
 * again. The argument is a destination_t. */
void destination_close(void *argument);

/* Such as part-00007.csv. */
faro_part_name_t destination_part_name(const options_t *options, uint32_t partition);

#endif

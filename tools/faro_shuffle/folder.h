/*
 * The output folder. Parts are written in a hidden folder within it, and moved into place once all
 * are complete, so that a failed run leaves nothing and destroys nothing:
 *
 *     DIR/.faro_shuffle-XXXXXX/new-00000   ->   DIR/part-00000.csv, ..., then DIR/_SUCCESS
 *     DIR/.faro_shuffle-XXXXXX/old-NAME    <-   what --overwrite replaces, until that is done
 *
 * Rank 0 does all this, but a signal may make another thread abandon the folder at any time.
 */
#ifndef FARO_SHUFFLE_FOLDER_H
#define FARO_SHUFFLE_FOLDER_H

#include "options.h"
#include "path.h"

#include <pthread.h>

typedef struct folder {
    pthread_mutex_t mutex;
    const options_t *options;
    /* Open and locked from folder_prepare until the end, or -1. */
    int descriptor;
    /* Until the commit. */
    made_path_t made;
    /* The hidden folder's path. */
    char staging[PATH_MAX];
} folder_t;

#define FOLDER_INIT(options_)                                                                      \
    {                                                                                              \
        .mutex = PTHREAD_MUTEX_INITIALIZER, .options = (options_), .descriptor = -1                \
    }

typedef struct part_name {
    char text[32];
} part_name_t;

/* A part's name in the hidden folder, and in the end. */
part_name_t folder_staged_name(uint32_t partition);
part_name_t folder_final_name(const options_t *options, uint32_t partition);

/* Makes the folder, or checks the one that is there, and sets `staging`. */
faro_status_t folder_prepare(folder_t *folder);

/* Moves every part into place. A failure puts back what was there. */
faro_status_t folder_commit(folder_t *folder);

/* Removes all that this run has made, unless it has committed. May be called at any time, and
 * again. The argument is a folder_t. */
void folder_abandon(void *argument);

#endif

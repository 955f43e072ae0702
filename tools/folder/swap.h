/* Exchanging a folder's parts for those of a hidden folder, and undoing half of an exchange. */
#ifndef FARO_TOOLS_FOLDER_SWAP_H
#define FARO_TOOLS_FOLDER_SWAP_H

#include "tools/folder/directory.h"

#define FARO_STAGING_PREFIX ".faro_shuffle-"
#define FARO_SUCCESS_NAME "_SUCCESS"

typedef struct faro_swap {
    const faro_directory_t *folder;
    /* The hidden folder's name within it. */
    const char *staging;
    bool sync;
} faro_swap_t;

bool faro_swap_knows_extension(const char *extension);

/* Whether a swap replaces the entry of this name. */
bool faro_swap_replaces(const char *entry);

/* The caller of these two holds the folder's lock. */

/* The hidden folder has every part. `success` is the text of the new _SUCCESS. After a failure,
 * call faro_swap_settle. */
faro_status_t faro_swap_run(faro_swap_t *swap, uint32_t partitions, const char *extension,
                            const char *success);

/* Undoes the swap if it was begun and not finished, and then removes the hidden folder. */
faro_status_t faro_swap_settle(faro_swap_t *swap);

/* FARO_OK if the swap was begun and not finished, FARO_END if not, or a failure. */
faro_status_t faro_swap_find_unfinished(faro_swap_t *swap);

#endif

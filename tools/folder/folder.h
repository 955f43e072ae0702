/*
 * A folder of part files that is written, or replaced, as a whole. Wherever a run dies, the next
 * one finds the whole old set or the whole new one.
 *
 *     one rank      faro_folder_open        before any rank lists the inputs
 *     every rank    writes its parts in faro_folder_staging, and closes them
 *     that rank     faro_folder_commit      once all ranks have agreed that they succeeded
 *                   faro_folder_close       in any case
 *
 * One thread uses a folder at a time.
 */
#ifndef FARO_TOOLS_FOLDER_H
#define FARO_TOOLS_FOLDER_H

#include <faro/status.h>

FARO_BEGIN_DECLS

typedef struct faro_folder faro_folder_t;

/* Nothing here is used after the call that takes it. */
typedef struct faro_folder_options {
    /* It is made if it is missing, with its parents. */
    const char *path;
    /* ".csv", ".txt", ".bin", ".parquet" or ".arrow". */
    const char *extension;
    uint32_t partitions;
    /* Accept a folder that is not empty, and replace its _SUCCESS and its parts, whichever of those
     * extensions they have. Other files stay. */
    bool overwrite;
    /* Make the output durable even if it replaces nothing. */
    bool sync;

    /* The files and folders that the run will read, as the user gave them; - is a pipe. */
    const char *const *inputs;
    size_t num_inputs;
} faro_folder_options_t;

/* Locks the folder and makes a hidden one within it. First it undoes any commit that a killed run
 * left unfinished, here or in a folder of inputs. If an input is a file of such a folder, or a
 * pipe that may come from this one, it then fails, because the shell has listed only some parts. */
faro_status_t faro_folder_open(const faro_folder_options_t *options, faro_folder_t **folder);

/* The path of the hidden folder, valid until the close. */
const char *faro_folder_staging(const faro_folder_t *folder);

/* Whether the writer of each part must fsync it before the commit: `sync` was asked for, or there
 * is something to replace. */
bool faro_folder_must_sync(const faro_folder_t *folder);

typedef struct faro_part_name {
    char text[32];
} faro_part_name_t;

/* Such as part-00007.csv, in the hidden folder and afterwards. Any rank may call it. */
faro_part_name_t faro_folder_part_name(uint32_t partition, const char *extension);

/* Moves the parts into place, and last a _SUCCESS that records the key, the rule and the partition
 * count. Every part must exist, even an empty one. A failure puts back what was there. Call it at
 * most once. */
faro_status_t faro_folder_commit(faro_folder_t *folder, const char *const *key,
                                 size_t num_key_columns, const char *rule);

/* Unlocks and frees. Without a commit, it removes all that this run made. It keeps the thread's
 * error message, and ignores NULL. */
void faro_folder_close(faro_folder_t *folder);

FARO_END_DECLS

#endif

/* The lock that keeps a second run out of a folder, from any host. */
#ifndef FARO_TOOLS_FOLDER_LOCK_H
#define FARO_TOOLS_FOLDER_LOCK_H

#include "tools/folder/directory.h"

#define FARO_FOLDER_LOCK_NAME ".faro_shuffle.lock"

/* Fails at once if another run has it. */
faro_status_t faro_folder_lock(const faro_directory_t *folder, int *lock);
void faro_folder_unlock(const faro_directory_t *folder, int lock);

#endif

/* The system calls on a spill file. `directory` is where it lies, for messages. */
#ifndef FARO_OPAL_SPILL_FILE_H
#define FARO_OPAL_SPILL_FILE_H

#include "opal/memory/disk.h"

/* An extent's bytes are followed by their checksum. */
#define FARO_EXTENT_TRAILER sizeof(uint64_t)

/* The first of the usual folders that does not lie in memory. */
faro_status_t faro_spill_file_default_directory(const char **directory);

faro_status_t faro_spill_file_open(const char *directory, int *fd);
faro_status_t faro_spill_file_write(int fd, const char *directory, faro_extent_t extent,
                                    const void *data);
faro_status_t faro_spill_file_read(int fd, const char *directory, faro_extent_t extent, void *data);

#endif

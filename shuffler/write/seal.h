/* From a retired block to chunks, or to records of a log. Any failure fails the shuffle. */
#ifndef FARO_SHUFFLER_SEAL_H
#define FARO_SHUFFLER_SEAL_H

#include "shuffler/write/writer.h"

/* A block of a lane that holds less than this is copied into a log. */
#define FARO_SMALLEST_CHUNK (2 * FARO_KIB)

/* Frees the block, whatever it returns. */
faro_status_t faro_block_seal(faro_writer_t *writer, faro_block_t *block);
void faro_block_destroy(faro_writer_t *writer, faro_block_t *block);

#endif

/* Putting a message together from the fragments that fragment.c made of it. */
#ifndef FARO_SHUFFLER_JOIN_H
#define FARO_SHUFFLER_JOIN_H

#include "shuffler/format/chunk.h"

#include <faro/reader.h>

/* All zeros before the first fragment. */
typedef struct faro_join {
    faro_buffer_t *buffer;
    size_t metadata_size;
    size_t bytes;  /* of the whole message */
    size_t joined; /* of those, so far */
} faro_join_t;

static inline bool faro_join_is_whole(const faro_join_t *join)
{
    return join->buffer != NULL && join->joined == join->bytes;
}

/* FARO_ERR_CORRUPT, with no message, if the chunk is not the next fragment. After any failure the
 * same chunk may be tried again. */
faro_status_t faro_join_add(faro_join_t *join, faro_buffer_manager_t *buffers,
                            const faro_sealed_t *chunk);
/* Fills in all of a whole message but its source. */
void faro_join_read(const faro_join_t *join, faro_message_t *message);
void faro_join_clear(faro_join_t *join);

#endif

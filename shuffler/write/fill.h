/* Finding room for a message of any size. <faro/inline_writer.h> has the steps that small ones
 * take. */
#ifndef FARO_SHUFFLER_FILL_H
#define FARO_SHUFFLER_FILL_H

#include "shuffler/write/writer.h"

/* Whether the partition's lane has room for the message, and nothing else needs thought. */
static FARO_ALWAYS_INLINE bool faro_writer_find_room(faro_writer_t *writer, uint32_t partition,
                                                     size_t metadata_size, size_t payload_size,
                                                     faro_fill_t **fill)
{
    return FARO_LIKELY((metadata_size | payload_size) <= FARO_MAX_METADATA_SIZE) &&
           faro_fill_find(&writer->head, partition, fill) &&
           faro_fill_has_room(
               *fill, faro_record_layout((*fill)->cursor, metadata_size, payload_size).size);
}

static inline size_t faro_record_size(size_t metadata_size, size_t payload_size)
{
    return faro_record_layout(NULL, metadata_size, payload_size).size;
}

static FARO_ALWAYS_INLINE bool faro_has_its_bytes(const void *metadata, size_t metadata_size,
                                                  const void *payload, size_t payload_size)
{
    return (metadata != NULL || metadata_size == 0) && (payload != NULL || payload_size == 0);
}

/* admit.c: what comes first when a message does not simply fit. */

faro_status_t faro_writer_check_item(const faro_writer_t *writer, const faro_batch_item_t *item);
/* For a message that has been checked. */
faro_status_t faro_writer_make_room(faro_writer_t *writer, uint32_t partition, size_t metadata_size,
                                    size_t payload_size, faro_fill_t **fill);

#endif

/* Checking a message, and finding room for it. <faro/inline_writer.h> has the steps that small ones
 * take. */
#ifndef FARO_SHUFFLER_ADMIT_H
#define FARO_SHUFFLER_ADMIT_H

#include "shuffler/write/writer.h"

/* Returns false unless the partition has a fill that is clear, and has room for the message. */
static FARO_ALWAYS_INLINE bool faro_writer_find_room(faro_writer_t *writer, uint32_t partition,
                                                     size_t metadata_size, size_t payload_size,
                                                     faro_fill_t **fill)
{
    return FARO_LIKELY((metadata_size | payload_size) <= FARO_MAX_METADATA_SIZE) &&
           faro_fill_find(&writer->head, partition, fill) &&
           faro_fill_has_room(
               *fill, faro_record_layout((*fill)->cursor, metadata_size, payload_size).size);
}

static FARO_ALWAYS_INLINE bool faro_has_its_bytes(const void *metadata, size_t metadata_size,
                                                  const void *payload, size_t payload_size)
{
    return (metadata != NULL || metadata_size == 0) && (payload != NULL || payload_size == 0);
}

/* Each says what is wrong, if anything. */
faro_status_t faro_writer_check(const faro_writer_t *writer);
faro_status_t faro_writer_check_message(const faro_writer_t *writer, uint32_t partition,
                                        size_t metadata_size, size_t payload_size);
faro_status_t faro_writer_check_item(const faro_writer_t *writer, const faro_batch_item_t *item);
faro_status_t faro_writer_check_batch(const faro_writer_t *writer, const faro_batch_item_t *items,
                                      size_t count, size_t item_size);

/* A stream's chunks are read as they come, so an open slot must not hold back the earlier records
 * of other partitions. */
static inline bool faro_slot_must_be_private(const faro_writer_t *writer, uint32_t partition)
{
    return writer->set->is_stream && faro_writer_shares_lane(writer, partition);
}

/* Finds or opens a block for a message that has been checked. */
faro_status_t faro_writer_make_room(faro_writer_t *writer, uint32_t partition, size_t metadata_size,
                                    size_t payload_size, bool is_private, faro_fill_t **fill);

#endif

/*
 * A table's messages. One holds either rows, or the values of one dictionary. A dictionary holds
 * for the later messages of the same source, writer and partition, until it is sent again.
 *
 *     metadata   | faro_table_label_t |
 *     payload    | an extent for each field | each field's buffers, padded to 16 bytes |
 *
 * The fields are the labelled one and all below it, in preorder, without the values of
 * dictionaries. The buffers are Arrow's, with no offset; their sizes follow from the extents. It is
 * never stored.
 */
#ifndef FARO_SHUFFLER_TABLE_FORMAT_MESSAGE_H
#define FARO_SHUFFLER_TABLE_FORMAT_MESSAGE_H

#include "shuffler/table/arrow/sink.h"

typedef struct faro_table_label {
    /* The index of the field: 0 for rows, or else that of a dictionary's values. */
    uint32_t field;
    /* Tells a source's writers apart. */
    uint32_t writer;
} faro_table_label_t;

/* The size of the payload for what the sinks have measured. */
size_t faro_table_payload_size(const faro_field_t *field, const faro_sink_t *sinks);

/* Writes the extents and the padding, and turns the sinks into empty ones over the payload. */
void faro_table_payload_open(const faro_field_t *field, faro_sink_t *sinks, void *payload);

/* Points sinks at a received payload's buffers, which they must not write. FARO_ERR_CORRUPT unless
 * all buffers lie inside it, and the last offset of each string or list inside its data. The other
 * values are left to faro_array_check. */
faro_status_t faro_table_payload_parse(const faro_field_t *field, faro_text_t payload,
                                       faro_sink_t *sinks);

#endif

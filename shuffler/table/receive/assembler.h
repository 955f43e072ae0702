/* Turns messages into record batches. It checks each message, keeps track of dictionaries, hands
 * large messages over where they lie, and combines small ones. */
#ifndef FARO_SHUFFLER_TABLE_RECEIVE_ASSEMBLER_H
#define FARO_SHUFFLER_TABLE_RECEIVE_ASSEMBLER_H

#include "shuffler/table/receive/origins.h"

#include <faro/reader.h>

typedef struct faro_assembler faro_assembler_t;

/* Where messages come from. The calls are those of a reader. */
typedef struct faro_message_source {
    faro_status_t (*next)(faro_reader_t *reader, faro_message_t *message);
    faro_status_t (*detach)(faro_reader_t *reader, faro_message_t *message, faro_buffer_t **hold);
    faro_reader_t *reader;
} faro_message_source_t;

static inline faro_message_source_t faro_source_of(faro_reader_t *reader)
{
    return (faro_message_source_t){faro_reader_next, faro_reader_detach, reader};
}

/* For one partition's messages, which come to about `expected_bytes`. It keeps the schema. The
 * values of messages from `own_rank` were checked as they were inserted, and are not checked again.
 */
faro_status_t faro_assembler_create(faro_schema_t *schema, int own_rank, uint64_t expected_bytes,
                                    faro_assembler_t **assembler);

/* For messages as they arrive: those of different partitions, sources and writers alternate. A
 * batch then has rows of one partition and source. */
faro_status_t faro_assembler_create_streaming(faro_schema_t *schema, int own_rank,
                                              faro_assembler_t **assembler);

/* NULL is ignored. */
void faro_assembler_destroy(faro_assembler_t *assembler);

/* FARO_OK, FARO_END once the source has no more, or an error. After an error the same message is
 * tried again. */
faro_status_t faro_assembler_next(faro_assembler_t *assembler, faro_message_source_t source,
                                  struct ArrowArray *batch);

/* That of the last batch of a streaming assembler. */
faro_origin_t faro_assembler_origin(const faro_assembler_t *assembler);

#endif

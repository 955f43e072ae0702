/* Turns a reader's messages into record batches. It checks each message, keeps track of
 * dictionaries, hands large messages over where they lie, and combines small ones. */
#ifndef FARO_SHUFFLER_TABLE_RECEIVE_ASSEMBLER_H
#define FARO_SHUFFLER_TABLE_RECEIVE_ASSEMBLER_H

#include "shuffler/table/arrow/schema.h"

#include <faro/reader.h>

typedef struct faro_assembler faro_assembler_t;

/* `expected_bytes` is about what its messages will come to. It keeps the schema. */
faro_status_t faro_assembler_create(faro_schema_t *schema, uint64_t expected_bytes,
                                    faro_assembler_t **assembler);
/* NULL is ignored. */
void faro_assembler_destroy(faro_assembler_t *assembler);

/* FARO_OK, FARO_END once the reader has no more, or an error. After an error the same message is
 * tried again. */
faro_status_t faro_assembler_next(faro_assembler_t *assembler, faro_reader_t *reader,
                                  struct ArrowArray *batch);

#endif

/* A partition as an ArrowArrayStream. */
#ifndef FARO_SHUFFLER_TABLE_RECEIVE_STREAM_H
#define FARO_SHUFFLER_TABLE_RECEIVE_STREAM_H

#include "shuffler/table/arrow/schema.h"

#include <faro/shuffler.h>

/* Extracts a partition of a finished shuffle. The stream keeps the schema. */
faro_status_t faro_table_stream_open(faro_shuffler_t *shuffler, int rank, uint32_t partition,
                                     faro_schema_t *schema, struct ArrowArrayStream *stream);

#endif

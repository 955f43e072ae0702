/* Where one table writer's messages go. */
#ifndef FARO_SHUFFLER_TABLE_SEND_OUTLET_H
#define FARO_SHUFFLER_TABLE_SEND_OUTLET_H

#include "shuffler/table/format/message.h"

#include <faro/writer.h>

typedef struct faro_outlet {
    faro_shuffler_t *shuffler;
    faro_writer_t *writer;
    faro_buffer_manager_t *memory;
    const faro_schema_t *schema;
    uint32_t num_partitions;
    /* For the messages' labels. */
    uint32_t serial;
    /* For each partition, over all writers. */
    _Atomic uint64_t *rows_sent;
} faro_outlet_t;

/* Reserves a message for what the sinks have measured, and turns them into empty sinks over it. If
 * it fails, they are unchanged. */
faro_status_t faro_outlet_reserve(const faro_outlet_t *outlet, uint32_t partition,
                                  const faro_field_t *field, faro_sink_t *sinks, faro_slot_t *slot);

/* Sends rows of an array as one message. `sinks` is room to work in. */
faro_status_t faro_outlet_send(const faro_outlet_t *outlet, uint32_t partition,
                               const faro_field_t *field, const struct ArrowArray *array,
                               faro_rows_t rows, faro_sink_t *sinks);

#endif

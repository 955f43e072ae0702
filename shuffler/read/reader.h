/* Readers, as the shuffler sees them. */
#ifndef FARO_SHUFFLER_READER_H
#define FARO_SHUFFLER_READER_H

#include "shuffler/store/inbox.h"

#include <faro/reader.h>

/* A reader of a sealed inbox's partitions from `first` to `last`, as faro_cursor_open takes them.
 * The device has been started for `kind`. */
faro_status_t faro_reader_open(faro_inbox_t *inbox, uint32_t first, uint32_t last,
                               faro_memory_kind_t kind, faro_stream_t stream,
                               faro_reader_t **reader);

#endif

/* Tells a table's header from the lines above it. */
#ifndef FARO_SHUFFLE_HEADER_H
#define FARO_SHUFFLE_HEADER_H

#include "delimiter.h"
#include "head.h"

/* `text` is the whole lines that `table` was found in, and has a row. Sets `header` to the text
 * from the header on or, with a failure, from the line that is in doubt. */
faro_status_t header_find(const head_hints_t *hints, const table_t *table, faro_text_t text,
                          faro_text_t *header);

#endif

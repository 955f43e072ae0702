/* Records that have one reading, which their author is unlikely to have meant. No I/O. */
#ifndef FARO_SHUFFLE_DOUBTS_H
#define FARO_SHUFFLE_DOUBTS_H

#include "records.h"

typedef enum doubt { DOUBT_QUOTE, DOUBT_HEADER, NUM_DOUBTS } doubt_t;

/* The offset of the first such doubt in a batch that was split from `text`, or batch->consumed.
 * `header` has its line end, and is empty if there is none. */
size_t doubt_find(doubt_t doubt, char delimiter, faro_text_t header, faro_text_t text,
                  const batch_t *batch);

/* For a note, after the file and line. */
const char *doubt_describe(doubt_t doubt);

#endif

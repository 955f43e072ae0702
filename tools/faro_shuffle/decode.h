/* Recognises compression and encodings by their first bytes, and puts decoders over a source. */
#ifndef FARO_SHUFFLE_DECODE_H
#define FARO_SHUFFLE_DECODE_H

#include "source.h"

/* Each looks at the start of *source and, if a decoder is called for, replaces *source with one
 * that owns it. After FARO_ERR_AGAIN the call may be repeated. */

/* gzip and zstd, of any number of members. */
faro_status_t decode_compression(source_t **source);
/* UTF-16 and UTF-32 with a byte-order mark become UTF-8. What is known not to be text is
 * refused. */
faro_status_t decode_text(source_t **source);

#endif

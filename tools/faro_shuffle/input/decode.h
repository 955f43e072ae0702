/* Recognises compression and encodings by their first bytes, and puts decoders over a source. */
#ifndef FARO_SHUFFLE_DECODE_H
#define FARO_SHUFFLE_DECODE_H

#include "source.h"

/* Each looks at the start of *source and, if a decoder is called for, replaces *source with one
 * that owns it. That is so after a failure too. */

/* gzip, zstd, xz, bzip2 and lz4, of any number of members. */
faro_status_t decode_compression(source_t **source);

/* Converts to UTF-8 from the encoding of a byte-order mark, if there is one and `by_mark` is set,
 * or else from `encoding`, which may be NULL. */
faro_status_t decode_text(const char *encoding, bool by_mark, source_t **source);

#endif

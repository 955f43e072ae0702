/* What a file is, by its first bytes. */
#ifndef FARO_SHUFFLE_SIGNATURE_H
#define FARO_SHUFFLE_SIGNATURE_H

#include <faro/text.h>

/* Enough to recognise any file by. */
enum { SIGNATURE_SIZE = 512 };

/* "gzip", "zstd", "xz", "bzip2", "lz4" or NULL. */
const char *signature_compression(faro_text_t start);

/* The most of its own output that the decompressor of the first member will keep, or 0 if that
 * is little. */
uint64_t signature_window(faro_text_t start);

/* iconv's name for the encoding of a byte-order mark, or NULL. */
const char *signature_encoding(faro_text_t start);

/* Refuses, by name, what is not text. `start` has been decoded. */
faro_status_t signature_check_text(faro_text_t start);

/* Refuses, by name, text that is not a table. */
faro_status_t signature_check_table(faro_text_t start);

#endif

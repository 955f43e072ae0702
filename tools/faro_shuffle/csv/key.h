/* The meaning of -k: a list of columns, by name or number, or of byte ranges. */
#ifndef FARO_SHUFFLE_KEY_H
#define FARO_SHUFFLE_KEY_H

#include "format.h"
#include "names.h"

/* Each of these sets the key of `format`, or says what is wrong with `key`. */

/* Columns of `header`. `key` is itself a row of CSV. */
faro_status_t key_from_header(const char *key, names_t header, format_t *format);
/* Column numbers alone or, for fixed records, ranges of bytes as in cut(1): 1-10,15. */
faro_status_t key_from_numbers(const char *key, format_t *format);

/* Whether `key` is a list of a length that we can take. */
faro_status_t key_check(const char *key);

/* The items of a key that has passed key_check, without their quoting. They are written to
 * `storage`, which is as large as the key. Returns how many there are. */
size_t key_items(const char *key, char *storage, const char *items[MAX_KEY_PARTS]);

/* Whether `row` could be the header: it has each name of the key, and reaches each number. */
bool key_fits(const char *key, names_t row);

/* Whether the key names a column, as opposed to only counting them. */
bool key_has_names(const char *key);

#endif

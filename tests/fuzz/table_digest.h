/* Reads a value as a consumer of Arrow would, with none of the code that copies arrays. */
#ifndef FARO_TESTS_FUZZ_TABLE_DIGEST_H
#define FARO_TESTS_FUZZ_TABLE_DIGEST_H

#include "shuffler/table/arrow/schema.h"

/* Equal values have equal digests. Each value that it visits takes one from `effort`; once that is
 * 0, the digest means nothing. */
uint64_t table_digest(const faro_field_t *field, const struct ArrowArray *array, size_t row,
                      size_t *effort);

#endif

/* What must hold of the parsers on any input, for the seeded tests and the fuzzer alike. Each gives
 * NULL, or the property that is broken. */
#ifndef FARO_TESTS_SHUFFLE_PROPERTIES_H
#define FARO_TESTS_SHUFFLE_PROPERTIES_H

#include "tools/faro_shuffle/csv/head.h"
#include "tools/faro_shuffle/csv/records.h"

/* Every form of the scan finds the marks that the plain grammar does. */
const char *check_scanners(faro_text_t text, csv_dialect_t dialect);

/* Splitting gives the records, hashes, fault and line that a naive reader does, when the text comes
 * in two parts that meet at `seam`. */
const char *check_split(const format_t *format, faro_text_t text, size_t seam);

/* From the line end before `offset`, a guess is either 0 or a true start of a record. */
const char *check_guess(faro_text_t text, csv_dialect_t dialect, size_t offset);

/* What the head says lies within the text, and in order. */
const char *check_head(const head_hints_t *hints, faro_text_t text);

#endif

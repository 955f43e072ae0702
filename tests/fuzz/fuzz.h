/* What the fuzz targets share. */
#ifndef FARO_TESTS_FUZZ_H
#define FARO_TESTS_FUZZ_H

#include <faro/status.h>

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* `broken` is NULL, or the property that does not hold. */
static inline void fuzz_report(const char *broken)
{
    if (broken != NULL) {
        (void)fprintf(stderr, "broken: %s\n", broken);
        abort();
    }
}

/* Reads both ends of what a parser has pointed to, for AddressSanitizer to judge. */
static inline void fuzz_touch(const void *bytes, size_t size)
{
    const volatile char *start = bytes;
    if (size > 0) {
        (void)start[0];
        (void)start[size - 1];
    }
}

#define REQUIRE(condition) fuzz_report((condition) ? NULL : #condition)
#define REQUIRE_OK(call) fuzz_report((call) == FARO_OK ? NULL : faro_error_message())

#endif

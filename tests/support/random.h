/* Repeatable random numbers. A failure prints the seed, and $FARO_TEST_SEED sets it. */
#ifndef FARO_TESTS_RANDOM_H
#define FARO_TESTS_RANDOM_H

#include <stddef.h>
#include <stdint.h>

typedef struct test_random {
    uint64_t state;
} test_random_t;

uint64_t test_seed(void);

/* A generator that depends on the seed and `stream` alone, so ranks can agree or differ. */
test_random_t test_random(uint64_t stream);

uint64_t test_random_next(test_random_t *random);
/* From 0 up to, but without, `bound`. */
size_t test_random_below(test_random_t *random, size_t bound);
void test_random_fill(test_random_t *random, void *data, size_t size);

#endif

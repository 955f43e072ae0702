/* The tests' generator: SplitMix64. */
#include "tests/support/harness.h"

#include <string.h>

uint64_t test_seed(void)
{
    return test_env_number("FARO_TEST_SEED", 1);
}

uint64_t test_random_next(test_random_t *random)
{
    uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

test_random_t test_random(uint64_t stream)
{
    test_random_t random = {test_seed()};
    random.state = test_random_next(&random) ^ stream;
    random.state = test_random_next(&random);
    return random;
}

size_t test_random_below(test_random_t *random, size_t bound)
{
    ASSERT(bound > 0);
    return test_random_next(random) % bound;
}

void test_random_fill(test_random_t *random, void *data, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        const uint64_t bits = test_random_next(random);
        memcpy((char *)data + done, &bits, size - done < sizeof bits ? size - done : sizeof bits);
    }
}

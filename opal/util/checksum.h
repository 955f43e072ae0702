/* The checksum of what goes to disk or to another host: XXH3, with the widest vector instructions
 * that the processor has. */
#ifndef FARO_OPAL_CHECKSUM_H
#define FARO_OPAL_CHECKSUM_H

#include <xxhash.h>
#ifdef FARO_HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

#include <stdint.h>

static inline uint64_t faro_checksum(const void *data, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, size, seed);
}

#endif

/* A stable sort of small items by a 32-bit key, in time that grows in line with their number. */
#ifndef FARO_SHUFFLER_RADIX_H
#define FARO_SHUFFLER_RADIX_H

#include <faro/status.h>

typedef struct faro_keyed {
    uint32_t key;
    uint32_t major; /* the caller's, as is the next */
    uint32_t minor;
} faro_keyed_t;

/* Every key is from `least` to `most`. `scratch` has room for `count` items. Returns whichever of
 * the two arrays holds the result. */
faro_keyed_t *faro_radix_sort(faro_keyed_t *items, faro_keyed_t *scratch, size_t count,
                              uint32_t least, uint32_t most);

#endif

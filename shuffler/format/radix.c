/* A radix sort, from the lowest digit up. */
#include "shuffler/format/radix.h"

#include <string.h>

enum { WIDEST_DIGIT = 10, MOST_INSERTED = 16 };

static void insertion_sort(faro_keyed_t *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const faro_keyed_t item = items[i];
        size_t at = i;
        for (; at > 0 && items[at - 1].key > item.key; at--) {
            items[at] = items[at - 1];
        }
        items[at] = item;
    }
}

static void sort_by_digit(const faro_keyed_t *from, faro_keyed_t *to, size_t count, uint32_t least,
                          unsigned shift, unsigned bits)
{
    const uint32_t mask = (UINT32_C(1) << bits) - 1;
    size_t starts[1 << WIDEST_DIGIT];
    memset(starts, 0, (mask + 1) * sizeof starts[0]);
    for (size_t i = 0; i < count; i++) {
        starts[(from[i].key - least) >> shift & mask]++;
    }
    size_t before = 0;
    for (uint32_t digit = 0; digit <= mask; digit++) {
        const size_t here = starts[digit];
        starts[digit] = before;
        before += here;
    }
    for (size_t i = 0; i < count; i++) {
        to[starts[(from[i].key - least) >> shift & mask]++] = from[i];
    }
}

faro_keyed_t *faro_radix_sort(faro_keyed_t *items, faro_keyed_t *scratch, size_t count,
                              uint32_t least, uint32_t most)
{
    if (most <= least) {
        return items;
    }
    if (count <= MOST_INSERTED) {
        insertion_sort(items, count);
        return items;
    }
    const unsigned bits = 32 - (unsigned)__builtin_clz(most - least);
    const unsigned passes = (bits + WIDEST_DIGIT - 1) / WIDEST_DIGIT;
    const unsigned width = (bits + passes - 1) / passes;
    for (unsigned shift = 0; shift < bits; shift += width) {
        sort_by_digit(items, scratch, count, least, shift, width);
        faro_keyed_t *sorted = scratch;
        scratch = items;
        items = sorted;
    }
    return items;
}

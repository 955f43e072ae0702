/* A bit for each page of an arena. */
#ifndef FARO_MPE_SHM_BITMAP_H
#define FARO_MPE_SHM_BITMAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SHM_WORD_BITS = 64 };

/* The pages from `first` up to, but without, `end`. */
typedef struct shm_pages {
    uint32_t first;
    uint32_t end;
} shm_pages_t;

static inline size_t shm_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t shm_count(shm_pages_t pages)
{
    return pages.end - pages.first;
}

static inline void shm_bitmap_fill(uint64_t *bitmap, shm_pages_t pages, bool value)
{
    for (size_t at = pages.first; at < pages.end;) {
        const size_t shift = at % SHM_WORD_BITS;
        const size_t count = shm_min(SHM_WORD_BITS - shift, pages.end - at);
        const uint64_t mask = UINT64_MAX >> (SHM_WORD_BITS - count) << shift;
        uint64_t *word = &bitmap[at / SHM_WORD_BITS];
        *word = value ? *word | mask : *word & ~mask;
        at += count;
    }
}

/* The first of the pages whose bit in the union of two bitmaps is `value`, or else their end. */
static inline uint32_t shm_bitmap_find(const uint64_t *a, const uint64_t *b, shm_pages_t pages,
                                       bool value)
{
    for (size_t at = pages.first; at < pages.end; at += SHM_WORD_BITS - at % SHM_WORD_BITS) {
        const uint64_t word = a[at / SHM_WORD_BITS] | b[at / SHM_WORD_BITS];
        const uint64_t matches = (value ? word : ~word) >> at % SHM_WORD_BITS;
        if (matches != 0) {
            return (uint32_t)shm_min(at + (size_t)__builtin_ctzll(matches), pages.end);
        }
    }
    return pages.end;
}

/* Finds the first run of such pages in `rest`, and moves `rest` past it. False if there is none. */
static inline bool shm_bitmap_next_run(const uint64_t *a, const uint64_t *b, bool value,
                                       shm_pages_t *rest, shm_pages_t *run)
{
    run->first = rest->first = shm_bitmap_find(a, b, *rest, value);
    run->end = rest->first = shm_bitmap_find(a, b, *rest, !value);
    return run->first < run->end;
}

#endif

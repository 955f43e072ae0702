/*
 * Part of <faro/inline.h>, and not for programs: how a small message lies in a block. A record is
 * 8-byte aligned, and so is each part.
 *
 *     | word | metadata | pad | payload | pad |       word: metadata size << 36 | payload size
 */
#ifndef FARO_INLINE_RECORD_H
#define FARO_INLINE_RECORD_H

#include <faro/status.h>

#include <string.h>

#define FARO_INLINE static inline __attribute__((always_inline))

FARO_BEGIN_DECLS

#define FARO_INLINE_LINE 64 /* of the cache */
#define FARO_FARTHEST_AHEAD 2048
#define FARO_RECORD_WORD sizeof(uint64_t)
#define FARO_RECORD_SHIFT 36
#define FARO_LARGE_PAYLOAD ((size_t)4096)

FARO_INLINE bool faro_message_is_small(size_t metadata_size, size_t payload_size)
{
    return (metadata_size | payload_size) < FARO_LARGE_PAYLOAD;
}

FARO_INLINE uint64_t faro_record_word(size_t metadata_size, size_t payload_size)
{
    return (uint64_t)metadata_size << FARO_RECORD_SHIFT | payload_size;
}

FARO_INLINE uint64_t faro_load_word(const char *place)
{
    uint64_t word;
    memcpy(&word, place, sizeof word);
    return word;
}

FARO_INLINE void faro_store_word(char *place, uint64_t word)
{
    memcpy(place, &word, sizeof word);
}

/* Where the parts lie, from the record's start. */
typedef struct faro_record_layout {
    size_t metadata;
    size_t payload;
    size_t size;
} faro_record_layout_t;

FARO_INLINE faro_record_layout_t faro_record_small_layout(size_t metadata_size, size_t payload_size)
{
    const size_t payload = FARO_RECORD_WORD + ((metadata_size + 7) & ~(size_t)7);
    const faro_record_layout_t layout = {FARO_RECORD_WORD, payload,
                                         payload + ((payload_size + 7) & ~(size_t)7)};
    return layout;
}

/* A line that is to be written is also taken from other cores. Unless it is told the processor's
 * model, an x86 compiler would leave that out. */
FARO_INLINE void faro_prefetch(const void *address, bool to_write)
{
    if (to_write) {
#ifdef __x86_64__
        __asm__("prefetchw {(%0)|[%0]}" : : "r"(address));
#else
        __builtin_prefetch(address, 1);
#endif
    } else {
        __builtin_prefetch(address);
    }
}

/* A walk through a block asks for the lines from `ahead` on, as many as a record of `size` has.
 * Small records leave the processor too little time to do so by itself. It does well with large
 * ones, unless it is thrown off the track by being asked for only some of their lines. */
FARO_INLINE void faro_record_look_ahead(const char *ahead, size_t size, bool to_write)
{
    enum { LONGEST = 1024 };
    if (FARO_LIKELY(size <= FARO_RECORD_WORD + FARO_INLINE_LINE)) {
        faro_prefetch(ahead, to_write);
    } else if (size <= LONGEST) {
        for (size_t at = FARO_RECORD_WORD; at < size; at += FARO_INLINE_LINE) {
            faro_prefetch(ahead + at, to_write);
        }
    }
}

FARO_END_DECLS

#endif

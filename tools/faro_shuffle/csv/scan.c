/*
 * Finds the delimiters and line ends that lie outside quotes.
 *
 * Each block of 64 bytes becomes one bit mask for each byte of interest. A running parity of the
 * quotes then tells what is quoted:
 *
 *     text     a,"b,""c",5" d,e
 *     quotes   ..1...11.1..x...     x would open, but is not at the start of a field: it is data
 *     quoted   ..1111.11.......
 *     marks    .1........1....1
 */
#include "scan.h"

#include <endian.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define ALWAYS_INLINE inline __attribute__((always_inline))

enum { BLOCK = 64, MARKS_AT_ONCE = 6, ENDS_AT_ONCE = 2 };

/* What depends on the processor. Each form of the scan inlines its own. */
typedef struct primitives {
    /* Bit i is set where byte i of a block is `byte`. */
    uint64_t (*match)(const char *block, char byte);
    /* Bit i is the parity of bits 0 to i. */
    uint64_t (*running_parity)(uint64_t bits);
    /* The lowest bit that is set; anything if none is. */
    size_t (*lowest_bit)(uint64_t bits);
} primitives_t;

/* What one block leaves for the next. */
typedef struct cursor {
    /* All ones inside quotes. */
    uint64_t quoted;
    /* 1 where a quote may open. */
    uint64_t may_open;
    /* 1 after a closing quote. */
    uint64_t after_closing;
    /* Not 0 once text has followed one. */
    uint64_t untidy;
    uint64_t quoted_delimiters;
    /* 1 after a CR. */
    uint64_t after_cr;
    size_t lines;
} cursor_t;

/* A block's marks, and those of them that end a record. */
typedef struct masks {
    uint64_t marks;
    uint64_t ends;
} masks_t;

static ALWAYS_INLINE size_t count_bits(uint64_t bits)
{
    return (size_t)__builtin_popcountll(bits);
}

static inline size_t lowest_bit_portable(uint64_t bits)
{
    return (size_t)__builtin_ctzll(bits | UINT64_C(1) << 63);
}

static inline uint64_t parity_portable(uint64_t bits)
{
    bits ^= bits << 1;
    bits ^= bits << 2;
    bits ^= bits << 4;
    bits ^= bits << 8;
    bits ^= bits << 16;
    return bits ^ bits << 32;
}

/* Parity is right up to the first quote that is data, so those are struck out from the left. */
static ALWAYS_INLINE uint64_t find_quoted(primitives_t with, cursor_t *cursor, uint64_t quotes,
                                          uint64_t separators)
{
    for (;;) {
        const uint64_t quoted = with.running_parity(quotes) ^ cursor->quoted;
        const uint64_t before_opening = separators | quotes;
        const uint64_t stray = quotes & quoted & ~(before_opening << 1 | cursor->may_open);
        if (__builtin_expect(stray == 0, 1)) {
            const uint64_t closing = quotes & ~quoted;
            cursor->untidy |= (closing << 1 | cursor->after_closing) & ~before_opening;
            cursor->after_closing = closing >> 63;
            cursor->quoted = 0 - (quoted >> 63);
            cursor->may_open = before_opening >> 63;
            return quoted;
        }
        quotes ^= stray & (0 - stray);
    }
}

/* Both lists are written in groups, wanted or not: that costs less than a mispredicted branch.
 * Without volatile, GCC packs a group into a vector, which is slower than storing its entries. */
static ALWAYS_INLINE void list_marks(primitives_t with, volatile uint16_t *list, size_t offset,
                                     uint64_t marks)
{
    do {
#pragma GCC unroll 8
        for (int i = 0; i < MARKS_AT_ONCE; i++) {
            *list++ = (uint16_t)(offset + with.lowest_bit(marks));
            marks &= marks - 1;
        }
    } while (marks != 0);
}

static ALWAYS_INLINE void list_ends(uint16_t *list, size_t first, uint64_t marks, uint64_t ends)
{
    do {
#pragma GCC unroll 8
        for (int i = 0; i < ENDS_AT_ONCE; i++) {
            *list++ = (uint16_t)(first + count_bits(marks & ~ends & (ends - 1)));
            ends &= ends - 1;
        }
    } while (ends != 0);
}

static ALWAYS_INLINE void list_blocks(primitives_t with, const masks_t *blocks, size_t count,
                                      scan_t *scan)
{
    size_t num_marks = 0;
    size_t num_ends = 0;
    for (size_t i = 0; i < count; i++) {
        const masks_t block = blocks[i];
        list_marks(with, scan->marks + num_marks, i * BLOCK, block.marks);
        list_ends(scan->ends + num_ends, num_marks, block.marks, block.ends);
        num_marks += count_bits(block.marks);
        num_ends += count_bits(block.ends);
    }
    scan->num_ends = num_ends;
}

static ALWAYS_INLINE masks_t scan_block(primitives_t with, const char *block, uint64_t valid,
                                        csv_dialect_t dialect, cursor_t *cursor)
{
    const uint64_t cr = with.match(block, '\r');
    const uint64_t lf = with.match(block, '\n');
    const uint64_t ends = cr | (lf & ~(cr << 1 | cursor->after_cr));
    cursor->after_cr = cr >> 63;
    cursor->lines += count_bits(ends);
    if (dialect.delimiter == CSV_NO_FIELDS) {
        return (masks_t){ends, ends};
    }
    const uint64_t delimiters = with.match(block, dialect.delimiter) & valid;
    const uint64_t quotes = dialect.quote != '\0' ? with.match(block, dialect.quote) : 0;
    const uint64_t quoted = find_quoted(with, cursor, quotes, delimiters | cr | lf | ~valid);
    cursor->quoted_delimiters |= delimiters & quoted;
    return (masks_t){(ends | delimiters) & ~quoted, ends & ~quoted};
}

/* Masks and lists are made in separate loops, because one loop would run out of registers. */
static ALWAYS_INLINE void scan_with(primitives_t with, faro_text_t text, csv_dialect_t dialect,
                                    scan_t *scan)
{
    masks_t blocks[SCAN_WINDOW / BLOCK];
    cursor_t cursor = {.may_open = 1};
    size_t count = 0;
    for (; count < text.size / BLOCK; count++) {
        blocks[count] = scan_block(with, text.data + count * BLOCK, UINT64_MAX, dialect, &cursor);
    }
    const faro_text_t rest = faro_text_from(text, count * BLOCK);
    if (rest.size > 0) {
        char padded[BLOCK] = {0};
        memcpy(padded, rest.data, rest.size);
        const uint64_t valid = (UINT64_C(1) << rest.size) - 1;
        blocks[count++] = scan_block(with, padded, valid, dialect, &cursor);
    }
    list_blocks(with, blocks, count, scan);
    scan->lines = cursor.lines;
    scan->untidy = cursor.untidy != 0;
    scan->has_quoted_delimiter = cursor.quoted_delimiters != 0;
}

/* Eight bytes to a word: sets the top bit of each that matches, then gathers those bits. */
static inline uint64_t match_portable(const char *block, char byte)
{
    const uint64_t low_seven = UINT64_C(0x7f7f7f7f7f7f7f7f);
    uint64_t matches = 0;
    for (int at = 0; at < BLOCK; at += 8) {
        uint64_t word;
        memcpy(&word, block + at, sizeof word);
        word = le64toh(word) ^ UINT64_C(0x0101010101010101) * (unsigned char)byte;
        const uint64_t zeros = ~(((word & low_seven) + low_seven) | word | low_seven);
        matches |= (zeros * UINT64_C(0x0002040810204081)) >> 56 << at;
    }
    return matches;
}

static void scan_portable(faro_text_t text, csv_dialect_t dialect, scan_t *scan)
{
    scan_with((primitives_t){match_portable, parity_portable, lowest_bit_portable}, text, dialect,
              scan);
}

#if defined(__x86_64__)
#define TARGET_AVX2 __attribute__((target("avx2,bmi,pclmul,popcnt")))

static inline uint64_t match_sse2(const char *block, char byte)
{
    uint64_t matches = 0;
#pragma GCC unroll 4
    for (int at = 0; at < BLOCK; at += 16) {
        const __m128i bytes = _mm_loadu_si128((const void *)(block + at));
        matches |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte))) << at;
    }
    return matches;
}

static void scan_sse2(faro_text_t text, csv_dialect_t dialect, scan_t *scan)
{
    scan_with((primitives_t){match_sse2, parity_portable, lowest_bit_portable}, text, dialect,
              scan);
}

TARGET_AVX2 static inline uint64_t match_avx2(const char *block, char byte)
{
    const __m256i wanted = _mm256_set1_epi8(byte);
    const __m256i low = _mm256_cmpeq_epi8(_mm256_loadu_si256((const void *)block), wanted);
    const __m256i high = _mm256_cmpeq_epi8(_mm256_loadu_si256((const void *)(block + 32)), wanted);
    return (uint64_t)(uint32_t)_mm256_movemask_epi8(high) << 32 |
           (uint32_t)_mm256_movemask_epi8(low);
}

TARGET_AVX2 static inline uint64_t parity_clmul(uint64_t bits)
{
    const __m128i product =
        _mm_clmulepi64_si128(_mm_cvtsi64_si128((int64_t)bits), _mm_set1_epi8(-1), 0);
    return (uint64_t)_mm_cvtsi128_si64(product);
}

TARGET_AVX2 static inline size_t lowest_bit_bmi(uint64_t bits)
{
    return (size_t)_tzcnt_u64(bits);
}

TARGET_AVX2 static void scan_avx2(faro_text_t text, csv_dialect_t dialect, scan_t *scan)
{
    scan_with((primitives_t){match_avx2, parity_clmul, lowest_bit_bmi}, text, dialect, scan);
}
#endif

size_t scan_available(const scanner_t **scanners)
{
    static const scanner_t all[] = {
#if defined(__x86_64__)
        {"avx2", scan_avx2},
        {"sse2", scan_sse2},
#endif
        {"portable", scan_portable}
    };
    size_t first = 0;
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
        !__builtin_cpu_supports("pclmul") || !__builtin_cpu_supports("popcnt")) {
        first++;
    }
#endif
    *scanners = all + first;
    return COUNT_OF(all) - first;
}

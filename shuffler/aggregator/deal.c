/* Dealing items into buckets: one by one, in groups, or by sieving them for each of a few ranks. */
#include "shuffler/aggregator/deal.h"

#include "opal/util/util.h"

enum { GROUP = 8, LARGEST_GROUPED_ITEM = 32 };

typedef unsigned faro_rank_vector_t __attribute__((vector_size(16)));

/* A rank is out of range if it, or its distance to the last rank, has the sign bit. */
size_t faro_deal_find_bad_rank(const faro_deal_t *deal)
{
    const size_t lanes = sizeof(faro_rank_vector_t) / sizeof *deal->ranks;
    const unsigned last = (unsigned)deal->num_spaces - 1;
    faro_rank_vector_t signs = {0};
    size_t i = 0;
#pragma GCC unroll 4
    for (; i + lanes <= deal->count; i += lanes) {
        faro_rank_vector_t ranks;
        memcpy(&ranks, deal->ranks + i, sizeof ranks);
        signs |= ranks | (last - ranks);
    }
    if ((signs[0] | signs[1] | signs[2] | signs[3]) > INT32_MAX) {
        i = 0;
    }
    while (i < deal->count && (unsigned)deal->ranks[i] <= last) {
        i++;
    }
    return i;
}

static FARO_ALWAYS_INLINE size_t deal_singly(const faro_deal_t *deal, size_t first,
                                             size_t item_size)
{
    const faro_deal_t own = *deal;
    size_t i = first;
    for (; i < own.count; i++) {
        faro_bucket_space_t *space = &own.spaces[own.ranks[i]];
        char *place = space->next;
        if (FARO_UNLIKELY(place == space->end)) {
            break;
        }
        space->next = place + item_size;
        memcpy(place, own.items + i * item_size, item_size);
    }
    return i;
}

/* Many processors hold a load back until they know where every earlier store goes. So a group's
 * ranks and items are loaded first, then its places are found, and only then is it stored. */
static FARO_ALWAYS_INLINE size_t deal_in_groups(const faro_deal_t *deal, size_t first,
                                                size_t item_size)
{
    const faro_deal_t own = *deal;
    size_t i = first;
    for (; i + GROUP <= own.count; i += GROUP) {
        faro_bucket_space_t *spaces[GROUP];
        char *places[GROUP];
        char items[GROUP * LARGEST_GROUPED_ITEM];
#pragma GCC unroll 8
        for (size_t k = 0; k < GROUP; k++) {
            spaces[k] = &own.spaces[own.ranks[i + k]];
        }
        memcpy(items, own.items + i * item_size, GROUP * item_size);
#pragma GCC unroll 8
        for (size_t k = 0; k < GROUP; k++) {
            places[k] = spaces[k]->next;
            if (FARO_UNLIKELY(places[k] == spaces[k]->end)) {
                while (k-- > 0) {
                    own.spaces[own.ranks[i + k]].next -= item_size;
                }
                return deal_singly(deal, i, item_size);
            }
            spaces[k]->next = places[k] + item_size;
        }
#pragma GCC unroll 8
        for (size_t k = 0; k < GROUP; k++) {
            memcpy(places[k], items + k * item_size, item_size);
        }
    }
    return deal_singly(deal, i, item_size);
}

/* The usual sizes are copied with no call. */
static size_t deal_by_size(const faro_deal_t *deal, size_t first)
{
    switch (deal->item_size) {
    case 4:
        return deal_in_groups(deal, first, 4);
    case 8:
        return deal_in_groups(deal, first, 8);
    case 12:
        return deal_in_groups(deal, first, 12);
    case 16:
        return deal_in_groups(deal, first, 16);
    case 24:
        return deal_in_groups(deal, first, 24);
    case 32:
        return deal_in_groups(deal, first, 32);
    default:
        return deal_singly(deal, first, deal->item_size);
    }
}

#ifdef __x86_64__
#include <immintrin.h>

#define WITH_AVX2 __attribute__((target("avx2,popcnt,prfchw")))

/* The sieve takes this many 8-byte items at a time, and makes a pass over them for each rank. */
enum { SIEVE_ITEMS = 64, MOST_SIEVED_RANKS = 6 };
/* A ring's block was last read by another core, which must give its lines up. */
enum { PREFETCH_DISTANCE = 512 };

/* For each choice among four items, the shuffle of 32-bit lanes that moves those to the front. */
#define PICK(a, b, c, d)                                                                           \
    {                                                                                              \
        2 * (a), 2 * (a) + 1, 2 * (b), 2 * (b) + 1, 2 * (c), 2 * (c) + 1, 2 * (d), 2 * (d) + 1     \
    }
static const _Alignas(__m256i) int32_t picks[16][8] = {
    PICK(0, 0, 0, 0), PICK(0, 0, 0, 0), PICK(1, 0, 0, 0), PICK(0, 1, 0, 0),
    PICK(2, 0, 0, 0), PICK(0, 2, 0, 0), PICK(1, 2, 0, 0), PICK(0, 1, 2, 0),
    PICK(3, 0, 0, 0), PICK(0, 3, 0, 0), PICK(1, 3, 0, 0), PICK(0, 1, 3, 0),
    PICK(2, 3, 0, 0), PICK(0, 2, 3, 0), PICK(1, 2, 3, 0), PICK(0, 1, 2, 3)};

WITH_AVX2 static inline __m256i load(const void *bytes)
{
    return _mm256_loadu_si256(bytes);
}

/* 32 ranks, a byte each. */
WITH_AVX2 static inline __m256i load_narrowed(const int *ranks)
{
    const __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(load(ranks), load(ranks + 8)),
                           _mm256_packs_epi32(load(ranks + 16), load(ranks + 24)));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

WITH_AVX2 static inline uint64_t bits_of_rank(__m256i ranks, int rank)
{
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(ranks, _mm256_set1_epi8((char)rank)));
}

/* Copies the chosen items. It writes up to a vector beyond them. */
WITH_AVX2 static inline char *copy_chosen(char *next, const char *items, uint64_t chosen)
{
#pragma GCC unroll 16
    for (size_t k = 0; k < SIEVE_ITEMS / 4; k++) {
        if (k % 4 == 0) {
            __builtin_prefetch(next + PREFETCH_DISTANCE, 1);
        }
        const unsigned four = chosen >> 4 * k & 15;
        const __m256i all = load(items + k * sizeof all);
        _mm256_storeu_si256((void *)next, _mm256_permutevar8x32_epi32(all, load(picks[four])));
        next += sizeof(uint64_t) * (size_t)__builtin_popcount(four);
    }
    return next;
}

/* Stops before the first SIEVE_ITEMS that would nearly fill a space. */
WITH_AVX2 static size_t sieve(const faro_deal_t *deal, size_t first)
{
    const faro_deal_t own = *deal;
    size_t i = first;
    for (; i + SIEVE_ITEMS <= own.count; i += SIEVE_ITEMS) {
        const __m256i low = load_narrowed(own.ranks + i);
        const __m256i high = load_narrowed(own.ranks + i + SIEVE_ITEMS / 2);
        uint64_t chosen[MOST_SIEVED_RANKS];
        for (int rank = 0; rank < own.num_spaces; rank++) {
            chosen[rank] = bits_of_rank(low, rank) | bits_of_rank(high, rank) << SIEVE_ITEMS / 2;
            const size_t size = sizeof(uint64_t) * (size_t)__builtin_popcountll(chosen[rank]);
            const size_t room = (uintptr_t)own.spaces[rank].end - (uintptr_t)own.spaces[rank].next;
            if (size > 0 && size + sizeof(__m256i) > room) {
                return i;
            }
        }
        for (int rank = 0; rank < own.num_spaces; rank++) {
            if (chosen[rank] != 0) {
                own.spaces[rank].next = copy_chosen(own.spaces[rank].next,
                                                    own.items + i * sizeof(uint64_t), chosen[rank]);
            }
        }
    }
    return i;
}
#endif

size_t faro_deal(const faro_deal_t *deal, size_t first)
{
#ifdef __x86_64__
    if (deal->item_size == sizeof(uint64_t) && deal->num_spaces <= MOST_SIEVED_RANKS &&
        deal->count - first >= SIEVE_ITEMS && __builtin_cpu_supports("avx2")) {
        first = sieve(deal, first);
    }
#endif
    return deal_by_size(deal, first);
}

/*
 * What every method of shuffling writes, reads and is checked against.
 *
 * Each rank writes the same sequence of partitions. A message is a run of 64-bit words that count
 * up from its key, and keys differ between ranks and between runs, so what an earlier run left in a
 * warm buffer does not pass. The code for one message is inlined into every method alike.
 */
#ifndef FARO_BENCH_WORKLOAD_H
#define FARO_BENCH_WORKLOAD_H

#include "tools/faro_bench/job.h"

#include <string.h>

#define WORKLOAD_INLINE static inline __attribute__((always_inline))

/* For the loops that write and read: as if built with -O3 -march=native, on any processor. */
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12 && defined(__x86_64__) &&           \
    !defined(__SANITIZE_THREAD__)
#define WORKLOAD_TUNED                                                                             \
    __attribute__((optimize("O3"), target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define WORKLOAD_TUNED
#endif

/* Calls `loop(size, ...)`. A program with small messages mostly knows their size as it compiles. */
#define WORKLOAD_WITH_SIZE(loop, size, ...)                                                        \
    ((size) == WORKLOAD_LINE ? loop(WORKLOAD_LINE, __VA_ARGS__) : loop(size, __VA_ARGS__))

typedef struct workload {
    size_t message_size; /* a multiple of 8 */
    size_t messages;     /* that each rank writes */
    uint32_t partitions;
    uint64_t skew; /* the share that goes to partition 0 before the rest are dealt, in 2^-32 */
    uint64_t first_key;
    uint32_t first_partition; /* 0 for every method that has a layout */
} workload_t;

/* A place in a rank's sequence. Keep it in a local variable, so that it lives in registers. */
typedef struct cursor {
    uint64_t key;
    uint32_t partition;

    uint32_t dealt;
    uint32_t partitions;
    uint64_t skew;
    uint64_t skew_due;
} cursor_t;

/* What was read. Tallies of several ranks add up. */
typedef struct tally {
    uint64_t messages;
    uint64_t checksum;
} tally_t;

typedef uint64_t word_vector_t __attribute__((vector_size(32)));

enum { WORKLOAD_LINE = 2 * sizeof(word_vector_t) };

#define WORKLOAD_SKEW_ONE (UINT64_C(1) << 32)
#define WORKLOAD_KEY_STEP UINT64_C(0x9e3779b97f4a7c15)

/* As many messages as fit in `bytes`, and at least one, with the skew of the options and the
 * partition count that is at `index` among them. */
workload_t workload_make(const job_t *job, size_t bytes, size_t message_size, size_t index);

/* As many whole rounds of the partitions as fit in `size` bytes, and at least one. */
size_t workload_messages_in_step(const workload_t *workload, size_t size);

/* Gives the workload keys that no other rank and no earlier run has had. */
void workload_renew(workload_t *workload, job_t *job);

/* Collective. FARO_ERR_CORRUPT unless the ranks together read just what they were to write. */
faro_status_t workload_verify(const workload_t *workload, job_t *job, const char *method,
                              tally_t read);

/* What `method` is to write: the workload itself, or other keys if --spoil names the method. */
workload_t workload_for(const workload_t *workload, const job_t *job, const char *method);

WORKLOAD_INLINE cursor_t cursor_start(const workload_t *workload)
{
    return (cursor_t){.key = workload->first_key,
                      .dealt = workload->first_partition,
                      .partitions = workload->partitions,
                      .skew = workload->skew};
}

/* Sets the next message's key and partition. */
WORKLOAD_INLINE void cursor_advance(cursor_t *cursor)
{
    cursor->key += WORKLOAD_KEY_STEP;
    cursor->skew_due += cursor->skew;
    if (cursor->skew_due >= WORKLOAD_SKEW_ONE) {
        cursor->skew_due -= WORKLOAD_SKEW_ONE;
        cursor->partition = 0;
        return;
    }
    cursor->partition = cursor->dealt;
    cursor->dealt = cursor->dealt + 1 == cursor->partitions ? 0 : cursor->dealt + 1;
}

WORKLOAD_INLINE void message_fill(void *message, size_t size, uint64_t key)
{
    unsigned char *bytes = message;
    word_vector_t words = (word_vector_t){0, 1, 2, 3} + key;
    size_t at = 0;
    for (; at + WORKLOAD_LINE <= size; at += WORKLOAD_LINE) {
#pragma GCC unroll 2
        for (size_t i = 0; i < WORKLOAD_LINE; i += sizeof words) {
            memcpy(bytes + at + i, &words, sizeof words);
            words += 4;
        }
    }
    for (uint64_t word = key + at / sizeof word; at < size; at += sizeof word, word++) {
        memcpy(bytes + at, &word, sizeof word);
    }
}

/* The weight makes a message count differently in a partition that is not its own. */
WORKLOAD_INLINE void tally_add(tally_t *tally, uint32_t partition, uint64_t sum_of_words)
{
    tally->messages++;
    tally->checksum += sum_of_words * (2 * (uint64_t)partition + 1);
}

/* Empties one tally into another. */
WORKLOAD_INLINE void tally_move(tally_t *from, tally_t *to)
{
    to->messages += from->messages;
    to->checksum += from->checksum;
    *from = (tally_t){0};
}

WORKLOAD_INLINE void message_read(const void *message, size_t size, uint32_t partition,
                                  tally_t *tally)
{
    const unsigned char *bytes = message;
    word_vector_t sums = {0};
    size_t at = 0;
    for (; at + WORKLOAD_LINE <= size; at += WORKLOAD_LINE) {
#pragma GCC unroll 2
        for (size_t i = 0; i < WORKLOAD_LINE; i += sizeof sums) {
            word_vector_t words;
            memcpy(&words, bytes + at + i, sizeof words);
            sums += words;
        }
    }
    uint64_t sum = sums[0] + sums[1] + sums[2] + sums[3];
    for (uint64_t word; at < size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        sum += word;
    }
    tally_add(tally, partition, sum);
}

#endif

/* Where a run stands in the order of reading. */
#ifndef FARO_SHUFFLER_KEY_H
#define FARO_SHUFFLER_KEY_H

#include <faro/status.h>

typedef struct faro_run_key {
    uint32_t partition;
    uint32_t source;
    uint32_t writer;
    uint32_t padding; /* zero, since keys are written to disk */
    uint64_t id;
} faro_run_key_t;

static inline bool faro_key_is_before(const faro_run_key_t *a, const faro_run_key_t *b)
{
    const uint64_t major_a = (uint64_t)a->partition << 32 | a->source;
    const uint64_t major_b = (uint64_t)b->partition << 32 | b->source;
    if (major_a != major_b) {
        return major_a < major_b;
    }
    return a->writer != b->writer ? a->writer < b->writer : a->id < b->id;
}

static inline bool faro_key_is_same(const faro_run_key_t *a, const faro_run_key_t *b)
{
    return a->partition == b->partition && a->id == b->id && a->writer == b->writer &&
           a->source == b->source;
}

#endif

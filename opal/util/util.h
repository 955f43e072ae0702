/* Small things that every layer needs: arithmetic, the clock, sized structs. */
#ifndef FARO_OPAL_UTIL_H
#define FARO_OPAL_UTIL_H

#include <faro/status.h>

#include <string.h>
#include <time.h>

#define FARO_ALWAYS_INLINE inline __attribute__((always_inline))
/* For the unusual case of a hot path. */
#define FARO_SLOW_PATH __attribute__((noinline))
/* One load, where the default model costs a call. Keep such variables few and small: a library that
 * is opened at run time gets little room for them. */
#define FARO_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

#define FARO_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define FARO_CONTAINER_OF(pointer, type, member)                                                   \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define FARO_CACHE_LINE ((size_t)64)
#define FARO_KIB ((size_t)1 << 10)
#define FARO_MIB ((size_t)1 << 20)
#define FARO_GIB ((size_t)1 << 30)

#define FARO_NS_PER_US INT64_C(1000)
#define FARO_NS_PER_MS INT64_C(1000000)
#define FARO_NS_PER_S INT64_C(1000000000)

static inline size_t faro_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t faro_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* `alignment` is a power of two. */
static inline size_t faro_align_up(size_t size, size_t alignment)
{
    return (size + alignment - 1) & ~(alignment - 1);
}

/* The largest that is not above `size`, which is not 0. */
static inline size_t faro_power_of_two_below(size_t size)
{
    return (size_t)1 << (63 - __builtin_clzll(size));
}

/* memcpy that allows NULL with a size of 0. */
static inline void faro_copy(void *target, const void *source, size_t size)
{
    if (size > 0) {
        memcpy(target, source, size);
    }
}

/* Copies a caller's struct, which starts with its size, into ours: what it lacks becomes zero, and
 * what we do not know is ignored. */
static inline void faro_copy_sized(void *ours, size_t our_size, const void *theirs)
{
    size_t their_size;
    memcpy(&their_size, theirs, sizeof their_size);
    memset(ours, 0, our_size);
    memcpy(ours, theirs, faro_min(our_size, their_size));
}

/* What follows `prefix` in `string`, or NULL if it does not start so. */
static inline const char *faro_after_prefix(const char *string, const char *prefix)
{
    const size_t length = strlen(prefix);
    return strncmp(string, prefix, length) == 0 ? string + length : NULL;
}

static inline int64_t faro_now_ns(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now); /* fails only for an unknown clock */
    return now.tv_sec * FARO_NS_PER_S + now.tv_nsec;
}

/* A negative timeout never expires. */
static inline int64_t faro_deadline_ns(int64_t timeout_ms)
{
    if (timeout_ms < 0 || timeout_ms > INT64_MAX / 2 / FARO_NS_PER_MS) {
        return INT64_MAX;
    }
    return faro_now_ns() + timeout_ms * FARO_NS_PER_MS;
}

#endif

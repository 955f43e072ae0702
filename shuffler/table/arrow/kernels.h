/* The loops that touch every value, in a portable form and in one for wider vectors. Offsets have a
 * `width` of 4 or 8 bytes. */
#ifndef FARO_SHUFFLER_TABLE_ARROW_KERNELS_H
#define FARO_SHUFFLER_TABLE_ARROW_KERNELS_H

#include "shuffler/table/arrow/sink.h"

typedef struct faro_strings {
    /* What the picks count from. */
    const char *offsets;
    size_t width;
    const char *data;
    /* All data below this may be read. */
    size_t data_end;
    /* Of the whole array, to tell how long its strings are on average. */
    size_t data_size;
    size_t length;
} faro_strings_t;

typedef struct faro_kernels {
    /* Whether `count` + 1 offsets ascend from 0 or more. */
    bool (*ascend)(const char *offsets, size_t width, size_t count);
    /* Copies offsets, and adds `shift` to each. */
    void (*shift)(const char *offsets, size_t width, size_t count, size_t shift, char *target);
    size_t (*sum_sizes)(const char *offsets, size_t width, const uint32_t *picks, size_t count);
    /* Whether every view in a range of slots lies within the array's data. */
    bool (*views_are_sound)(const struct ArrowArray *array, size_t first, size_t count);
    /* `width` may be any. */
    void (*gather)(const char *values, size_t width, const uint32_t *picks, size_t count,
                   char *target);
    /* These two write the sink's values and data, and move only its `data_size` on. */
    void (*gather_strings)(const faro_strings_t *strings, const uint32_t *picks, size_t count,
                           faro_sink_t *sink);
    void (*gather_views)(const struct ArrowArray *array, const void *validity,
                         const faro_rows_t *slots, faro_sink_t *sink);
} faro_kernels_t;

extern const faro_kernels_t faro_portable_kernels;

#ifdef __x86_64__
extern const faro_kernels_t faro_avx2_kernels;
#endif

/* The best that this processor can run. */
static inline const faro_kernels_t *faro_kernels(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        return &faro_avx2_kernels;
    }
#endif
    return &faro_portable_kernels;
}

#endif

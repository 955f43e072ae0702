/* The vector kernels and the portable ones give what plain loops do. */
#include "shuffler/table/arrow/kernels.h"
#include "tests/support/harness.h"

enum { LENGTH = 100, LONGEST = 90, ROUNDS = 300, GUARD = 0x5A };

typedef struct strings {
    size_t width;
    char offsets[(LENGTH + 1) * 8];
    char data[LENGTH * LONGEST];
    faro_view_t views[LENGTH];
    uint32_t picks[LENGTH];
    size_t count;
    /* The picked strings, joined. */
    char picked[LENGTH * LONGEST];
    size_t picked_size;
} strings_t;

static size_t offset_at(const strings_t *s, size_t row)
{
    return faro_load_size(s->offsets, s->width, row);
}

static size_t size_at(const strings_t *s, size_t row)
{
    return offset_at(s, row + 1) - offset_at(s, row);
}

static void make_strings(test_random_t *random, strings_t *s)
{
    static const size_t bounds[] = {2, 10, 25, LONGEST};
    const size_t bound = bounds[test_random_below(random, FARO_ARRAY_SIZE(bounds))];
    *s = (strings_t){.width = (size_t)4 << test_random_below(random, 2),
                     .count = test_random_below(random, LENGTH)};
    test_random_fill(random, s->data, sizeof s->data);
    for (size_t row = 0, end = 0; row < LENGTH; row++) {
        const size_t size = test_random_below(random, row % 16 == 0 ? LONGEST : bound);
        s->views[row] = (faro_view_t){.size = (int32_t)size, .offset = (int32_t)end};
        end += size;
        faro_store_size(s->offsets, s->width, row + 1, end);
    }
    for (size_t i = 0; i < s->count; i++) {
        const size_t row = s->picks[i] = (uint32_t)test_random_below(random, LENGTH);
        memcpy(s->picked + s->picked_size, s->data + offset_at(s, row), size_at(s, row));
        s->picked_size += size_at(s, row);
    }
}

static void check_offsets(const faro_kernels_t *kernels, strings_t *s, test_random_t *random)
{
    char shifted[sizeof s->offsets];
    kernels->shift(s->offsets, s->width, s->count, (size_t)-7, shifted);
    for (size_t i = 0; i < s->count; i++) {
        ASSERT(faro_load_size(shifted, s->width, i) == offset_at(s, i) - 7);
    }
    ASSERT(kernels->sum_sizes(s->offsets, s->width, s->picks, s->count) == s->picked_size);

    ASSERT(kernels->ascend(s->offsets, s->width, LENGTH));
    const size_t row = 1 + test_random_below(random, LENGTH);
    const size_t least = (size_t)1 << (8 * s->width - 1);
    faro_store_size(s->offsets, s->width, row,
                    s->count % 2 == 0 ? offset_at(s, row - 1) - 1 : least);
    ASSERT(kernels->ascend(s->offsets, s->width, s->count) == (s->count < row));
}

static void check_values(const faro_kernels_t *kernels, const strings_t *s, size_t width)
{
    char target[sizeof s->data];
    kernels->gather(s->data, width, s->picks, s->count, target);
    for (size_t i = 0; i < s->count; i++) {
        ASSERT(memcmp(target + i * width, s->data + s->picks[i] * width, width) == 0);
    }
}

static void check_strings(const faro_kernels_t *kernels, const strings_t *s)
{
    char offsets[sizeof s->offsets], data[sizeof s->data + 1];
    memset(data, GUARD, sizeof data);
    const size_t end = offset_at(s, LENGTH);
    const faro_strings_t source = {s->offsets, s->width, s->data, end, end, LENGTH};
    faro_sink_t sink = {.data_capacity = s->picked_size, .buffers = {NULL, offsets, data}};
    kernels->gather_strings(&source, s->picks, s->count, &sink);
    ASSERT(sink.data_size == s->picked_size && memcmp(data, s->picked, s->picked_size) == 0);
    ASSERT(data[s->picked_size] == GUARD);
    for (size_t i = 0, total = 0; i < s->count; i++) {
        total += size_at(s, s->picks[i]);
        ASSERT(faro_load_size(offsets, s->width, i + 1) == total);
    }
}

static void check_views(const faro_kernels_t *kernels, const strings_t *s)
{
    const int64_t end = (int64_t)offset_at(s, LENGTH);
    const void *buffers[] = {NULL, s->views, s->data, &end};
    const struct ArrowArray array = {.length = LENGTH, .n_buffers = 4, .buffers = buffers};
    faro_view_t views[LENGTH];
    char data[sizeof s->data + 1];
    memset(data, GUARD, sizeof data);
    faro_sink_t sink = {.buffers = {NULL, (char *)views, data}};
    for (size_t i = 0; i < s->count; i++) {
        const size_t size = size_at(s, s->picks[i]);
        sink.data_capacity += size > FARO_INLINE_VIEW_SIZE ? size : 0;
    }
    kernels->gather_views(&array, NULL, &(faro_rows_t){s->picks, 0, s->count}, &sink);
    ASSERT(sink.data_size == sink.data_capacity && data[sink.data_size] == GUARD);
    for (size_t i = 0; i < s->count; i++) {
        const faro_view_t *source = &s->views[s->picks[i]];
        ASSERT(views[i].size == source->size);
        ASSERT(source->size <= FARO_INLINE_VIEW_SIZE
                   ? memcmp(&views[i], source, sizeof *source) == 0
                   : memcmp(data + views[i].offset, s->data + source->offset,
                            (size_t)source->size) == 0);
    }
}

static void check_view_bounds(const faro_kernels_t *kernels, strings_t *s, test_random_t *random)
{
    const int64_t end = (int64_t)offset_at(s, LENGTH);
    const void *buffers[] = {NULL, s->views, s->data, &end};
    const struct ArrowArray array = {.length = LENGTH, .n_buffers = 4, .buffers = buffers};
    const struct ArrowArray without_data = {.length = LENGTH, .n_buffers = 3, .buffers = buffers};
    bool are_short = true;
    for (size_t row = 1; row <= s->count % 16; row++) {
        are_short &= s->views[row].size <= FARO_INLINE_VIEW_SIZE;
    }
    ASSERT(kernels->views_are_sound(&without_data, 1, s->count % 16) == are_short);
    ASSERT(kernels->views_are_sound(&array, 0, LENGTH));

    const faro_view_t faults[] = {{.size = -1},
                                  {.size = 13, .buffer = 1},
                                  {.size = 13, .buffer = -1},
                                  {.size = 13, .offset = -1},
                                  {.size = 13, .offset = (int32_t)end - 12}};
    const size_t row = test_random_below(random, LENGTH);
    s->views[row] = faults[test_random_below(random, FARO_ARRAY_SIZE(faults))];
    ASSERT(kernels->views_are_sound(&array, 0, s->count) == (s->count <= row));
}

static void check_kernels(const faro_kernels_t *kernels)
{
    test_random_t random = test_random(0);
    for (size_t round = 0; round < ROUNDS; round++) {
        strings_t strings;
        make_strings(&random, &strings);
        check_values(kernels, &strings, 1 + round % 33);
        check_strings(kernels, &strings);
        check_views(kernels, &strings);
        check_view_bounds(kernels, &strings, &random);
        check_offsets(kernels, &strings, &random);
    }
}

SERIAL_TEST(the_portable_kernels_agree_with_plain_loops)
{
    check_kernels(&faro_portable_kernels);
}

SERIAL_TEST(the_vector_kernels_agree_with_plain_loops)
{
    if (faro_kernels() == &faro_portable_kernels) {
        SKIP("this processor runs the portable kernels");
    }
    check_kernels(faro_kernels());
}

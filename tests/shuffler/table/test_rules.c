/* The rules are stored formats: these numbers must never change. Those of `faro` were worked out
 * from the manual in Python, and those of `iceberg` are its specification's examples. */
#include "tests/shuffler/table/sample.h"

#include <math.h>

/* A prime. */
#define PARTITIONS UINT32_C(2147483647)
#define OF(type, ...) ((const type[]){__VA_ARGS__})

/* One row of a column. */
typedef struct cell {
    const char *format;
    const void *values;
    const void *data;
    bool is_null;
} cell_t;

static uint32_t partition_of(faro_table_rule_t rule, uint32_t count, size_t num_keys,
                             const cell_t *cells)
{
    enum { MOST_KEYS = 3 };
    static const char *const names[MOST_KEYS] = {"a", "b", "c"};
    struct ArrowSchema fields[MOST_KEYS], *field_pointers[MOST_KEYS];
    struct ArrowArray columns[MOST_KEYS], *column_pointers[MOST_KEYS];
    const void *buffers[MOST_KEYS][4] = {{NULL}};
    for (size_t i = 0; i < num_keys; i++) {
        fields[i] = (struct ArrowSchema){.format = cells[i].format, .name = names[i]};
        buffers[i][0] = cells[i].is_null ? "" : NULL;
        buffers[i][1] = cells[i].values;
        buffers[i][2] = cells[i].data;
        columns[i] = (struct ArrowArray){.length = 1,
                                         .null_count = cells[i].is_null,
                                         .n_buffers = cells[i].data != NULL ? 3 : 2,
                                         .buffers = buffers[i]};
        field_pointers[i] = &fields[i];
        column_pointers[i] = &columns[i];
    }
    const struct ArrowSchema schema = {.format = "+s",
                                       .n_children = (int64_t)num_keys,
                                       .children = field_pointers,
                                       .release = keep_schema};
    const struct ArrowArray batch = {.length = 1,
                                     .n_buffers = 1,
                                     .n_children = (int64_t)num_keys,
                                     .buffers = &buffers[0][3],
                                     .children = column_pointers,
                                     .release = keep_array};
    const faro_table_options_t options = {
        .struct_size = sizeof options, .keys = names, .num_keys = num_keys, .rule = rule};
    uint32_t partition;
    ASSERT_OK(faro_table_partition(&schema, &batch, &options, count, &partition));
    return partition;
}

#define EXPECT_FARO(partition, ...)                                                                \
    ck_assert_uint_eq(                                                                             \
        partition_of(FARO_TABLE_RULE_FARO, PARTITIONS, 1, &(cell_t){.format = __VA_ARGS__}),       \
        partition)
#define EXPECT_ICEBERG(hash, ...)                                                                  \
    ck_assert_uint_eq(                                                                             \
        partition_of(FARO_TABLE_RULE_ICEBERG, PARTITIONS, 1, &(cell_t){.format = __VA_ARGS__}),    \
        (hash)&INT32_MAX)

SERIAL_TEST(whole_numbers_meet_in_every_type)
{
    EXPECT_FARO(1146366873, "b", OF(uint8_t, 1));
    EXPECT_FARO(1146366873, "C", OF(uint8_t, 1));
    EXPECT_FARO(1146366873, "i", OF(int32_t, 1));
    EXPECT_FARO(1146366873, "e", OF(uint16_t, 0x3C00));
    EXPECT_FARO(1146366873, "d:9,3,32", OF(int32_t, 1000));
    EXPECT_FARO(2122195538, "l", OF(int64_t, 0));
    EXPECT_FARO(2122195538, "g", OF(double, -0.0));
    EXPECT_FARO(2122195538, "d:9,3,64", OF(int64_t, 0));
    EXPECT_FARO(766104483, "c", OF(int8_t, -42));
    EXPECT_FARO(766104483, "s", OF(int16_t, -42));
    EXPECT_FARO(766104483, "f", OF(float, -42));
    EXPECT_FARO(766104483, "d:50,1,256", OF(int64_t, -420, -1, -1, -1));
    EXPECT_FARO(2109232973, "L", OF(uint64_t, UINT64_C(1) << 63));
    EXPECT_FARO(2109232973, "g", OF(double, 0x1p63));
    EXPECT_FARO(2109232973, "d:38,1", OF(uint64_t, 0, 5));
}

SERIAL_TEST(other_numbers_meet_if_they_are_exactly_equal)
{
    EXPECT_FARO(305207070, "e", OF(uint16_t, 0xB800));
    EXPECT_FARO(305207070, "g", OF(double, -0.5));
    EXPECT_FARO(305207070, "d:9,2", OF(int64_t, -50, -1));
    EXPECT_FARO(1448458389, "g", OF(double, 1e20));
    EXPECT_FARO(1448458389, "d:9,-19,32", OF(int32_t, 10));
    EXPECT_FARO(179077265, "g", OF(double, 0.1));
    EXPECT_FARO(636028111, "d:9,1,32", OF(int32_t, -1));
    EXPECT_FARO(636028111, "d:20,4", OF(int64_t, -1000, -1));
    EXPECT_FARO(1314693454, "d:9,-28,64", OF(int64_t, 100));
    EXPECT_FARO(953023750, "f", OF(float, -NAN));
    EXPECT_FARO(953023750, "g", OF(uint64_t, UINT64_C(0x7FF0000000000001)));
}

SERIAL_TEST(bytes_meet_in_every_layout_and_null_has_none)
{
    EXPECT_FARO(1085495925, "u", OF(int32_t, 1, 5), "-faro");
    EXPECT_FARO(1085495925, "Z", OF(int64_t, 0, 4), "faro");
    EXPECT_FARO(1085495925, "w:4", "faro");
    EXPECT_FARO(1085495925, "vu", "\4\0\0\0faro\0\0\0\0\0\0\0", "");
    EXPECT_FARO(316708045, "u", OF(int32_t, 0, 0), "");
    EXPECT_FARO(316708045, "l", OF(int64_t, 1), .is_null = true);
    EXPECT_FARO(316708045, "g", OF(double, 1), .is_null = true);
    EXPECT_FARO(316708045, "n");
}

SERIAL_TEST(times_meet_in_every_unit_and_zone)
{
    EXPECT_FARO(3770591, "tdD", OF(int32_t, 1));
    EXPECT_FARO(3770591, "tdm", OF(int64_t, 86400000));
    EXPECT_FARO(3770591, "tss:", OF(int64_t, 86400));
    EXPECT_FARO(3770591, "tsu:Asia/Tokyo", OF(int64_t, 86400000000));
    EXPECT_FARO(1047140146, "tDs", OF(int64_t, -1));
    EXPECT_FARO(1047140146, "tDn", OF(int64_t, -1000000000));
    EXPECT_FARO(13534764, "tiM", OF(int32_t, 2));
    EXPECT_FARO(13534764, "tin", OF(int32_t, 2, 0, 0, 0));
    EXPECT_FARO(1509629251, "tiD", OF(int32_t, 3, 4));
    EXPECT_FARO(1509629251, "tin", OF(int32_t, 0, 3, 4000000, 0));
}

SERIAL_TEST(several_keys_are_joined)
{
    const cell_t cells[] = {
        {.format = "w:4", "faro"}, {.format = "n"}, {.format = "s", OF(int16_t, 1)}};
    ck_assert_uint_eq(partition_of(FARO_TABLE_RULE_FARO, PARTITIONS, 3, cells), 145562423);
    ck_assert_uint_eq(partition_of(FARO_TABLE_RULE_FARO, 1024, 3, cells), 669);
}

SERIAL_TEST(iceberg_gives_the_examples_of_its_specification)
{
    EXPECT_ICEBERG(2017239379, "i", OF(int32_t, 34));
    EXPECT_ICEBERG(2017239379, "l", OF(int64_t, 34));
    EXPECT_ICEBERG(-500754589, "d:4,2", OF(int64_t, 1420, 0));
    EXPECT_ICEBERG(-653330422, "tdD", OF(int32_t, 17486));
    EXPECT_ICEBERG(-662762989, "tts", OF(int32_t, 81068));
    EXPECT_ICEBERG(-2047944441, "tsu:", OF(int64_t, 1510871468000000));
    EXPECT_ICEBERG(-1207196810, "tsn:UTC", OF(int64_t, 1510871468000001001));
    EXPECT_ICEBERG(1210000089, "u", OF(int32_t, 0, 7), "iceberg");
    EXPECT_ICEBERG(-188683207, "w:4", OF(uint8_t, 0, 1, 2, 3));
    EXPECT_ICEBERG(0, "l", OF(int64_t, 34), .is_null = true);
}

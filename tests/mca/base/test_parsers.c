/* The pure parsers: values, files, and the distance between names. */
#include "mca/base/param_file.h"
#include "mca/base/param_value.h"
#include "mca/base/spelling.h"
#include "opal/util/util.h"
#include "tests/support/harness.h"

#include <stdio.h>
#include <stdlib.h>

static faro_param_value_t parsed(faro_param_type_t type, const char *text)
{
    faro_param_value_t value;
    ASSERT_MSG(faro_param_parse(&(faro_param_t){.type = type}, text, &value), "'%s' is refused",
               text);
    return value;
}

static void assert_refused(faro_param_type_t type, const char *const *texts)
{
    for (faro_param_value_t value; *texts != NULL; texts++) {
        ASSERT_MSG(!faro_param_parse(&(faro_param_t){.type = type}, *texts, &value),
                   "'%s' is accepted", *texts);
    }
}

#define ASSERT_REFUSED(type, ...) assert_refused(type, (const char *const[]){__VA_ARGS__, NULL})

SERIAL_TEST(an_integer_is_decimal_digits_that_fit_64_bits)
{
    ASSERT(parsed(FARO_PARAM_INT, "010").integer == 10);
    ASSERT(parsed(FARO_PARAM_INT, "+7").integer == 7);
    ASSERT(parsed(FARO_PARAM_INT, "9223372036854775807").integer == INT64_MAX);
    ASSERT(parsed(FARO_PARAM_INT, "-9223372036854775808").integer == INT64_MIN);
    ASSERT_REFUSED(FARO_PARAM_INT, "", "-", "--1", " 1", "1 ", "1x", "0x10", "1.0", "1e3", "1K",
                   "9223372036854775808", "-9223372036854775809", "18446744073709551617");
}

SERIAL_TEST(a_size_takes_a_binary_unit_and_a_fraction)
{
    ASSERT(parsed(FARO_PARAM_SIZE, "4096").size == 4096);
    ASSERT(parsed(FARO_PARAM_SIZE, "12B").size == 12);
    ASSERT(parsed(FARO_PARAM_SIZE, "64k").size == 65536);
    ASSERT(parsed(FARO_PARAM_SIZE, "2MiB").size == 2097152);
    ASSERT(parsed(FARO_PARAM_SIZE, "1.5G").size == 1610612736);
    ASSERT(parsed(FARO_PARAM_SIZE, "3TB").size == 3298534883328);
    ASSERT(parsed(FARO_PARAM_SIZE, "0.99999999999999999999999999K").size == 1023);
    ASSERT(parsed(FARO_PARAM_SIZE, "18446744073709551615").size == SIZE_MAX);
    ASSERT_REFUSED(FARO_PARAM_SIZE, "", "G", "-1", "1.5", "1.5B", "1.G", ".5G", "1,5G", "1 G",
                   "1GG", "1Gi", "1X", "1e9", "16777216T", "18446744073709551616");
}

SERIAL_TEST(a_program_can_read_a_size_as_parameters_do)
{
    size_t size = 0;
    ASSERT_OK(faro_parse_size("1.5M", &size));
    ASSERT_FAILS(FARO_ERR_INVALID, faro_parse_size("lots", &size), "'lots'");
    ck_assert_uint_eq(size, 1572864);
}

SERIAL_TEST(a_fractional_size_is_the_exact_product_rounded_down)
{
    test_random_t random = test_random(0);
    for (int round = 0; round < 10000; round++) {
        const size_t thousandths = test_random_below(&random, 10000000);
        const size_t unit = test_random_below(&random, 4);
        char text[32];
        (void)snprintf(text, sizeof text, "%zu.%03zu%c", thousandths / 1000, thousandths % 1000,
                       "KMGT"[unit]);
        ASSERT_MSG(parsed(FARO_PARAM_SIZE, text).size == (thousandths << (10 * (unit + 1))) / 1000,
                   "%s is misread", text);
    }
}

SERIAL_TEST(a_boolean_is_one_of_a_few_words)
{
    static const char *const pairs[][2] = {
        {"0", "1"}, {"false", "TRUE"}, {"No", "yes"}, {"off", "on"}, {"disabled", "enabled"}};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(pairs); i++) {
        ASSERT(!parsed(FARO_PARAM_BOOL, pairs[i][0]).boolean);
        ASSERT(parsed(FARO_PARAM_BOOL, pairs[i][1]).boolean);
    }
    ASSERT_REFUSED(FARO_PARAM_BOOL, "", "2", "tru", "truer", "y", "01");
}

SERIAL_TEST(a_range_includes_its_ends_and_is_told_in_units)
{
    faro_param_t row = {.type = FARO_PARAM_SIZE, .min = 256, .max = 64 * FARO_MIB};
    ASSERT(faro_param_in_range(&row, parsed(FARO_PARAM_SIZE, "256")));
    ASSERT(faro_param_in_range(&row, parsed(FARO_PARAM_SIZE, "64M")));
    ASSERT(!faro_param_in_range(&row, parsed(FARO_PARAM_SIZE, "255")));
    ASSERT(!faro_param_in_range(&row, parsed(FARO_PARAM_SIZE, "67108865")));
    ASSERT(!faro_param_in_range(&row, parsed(FARO_PARAM_SIZE, "18446744073709551615")));
    char text[128];
    faro_param_describe(&row, sizeof text, text);
    ASSERT_CONTAINS(text, "a size from 256 to 64M");

    row.max = 0;
    ASSERT(faro_param_in_range(&row, parsed(FARO_PARAM_SIZE, "18446744073709551615")));
    faro_param_describe(&row, sizeof text, text);
    ASSERT_CONTAINS(text, "a size of at least 256");
}

SERIAL_TEST(a_file_may_have_comments_quotes_crlf_and_a_byte_order_mark)
{
    static const char text[] = "\xEF\xBB\xBF# title\r\n\r\n a=1\r\nb\t= x y # why\nc = /a#b=c\n"
                               "d = \" #x \" # why\ne = 'say \"hi\"'\nf =\ng = # none\nh=last";
    static const char *const expected[][2] = {{"a", "1"},    {"b", "x y"},        {"c", "/a#b=c"},
                                              {"d", " #x "}, {"e", "say \"hi\""}, {"f", ""},
                                              {"g", ""},     {"h", "last"}};
    faro_param_file_t file = faro_param_file_start(text, sizeof text - 1);
    faro_text_t name;
    faro_text_t value;
    for (size_t i = 0; i < FARO_ARRAY_SIZE(expected); i++) {
        ASSERT_OK(faro_param_file_next(&file, &name, &value));
        ASSERT_MSG(faro_text_is(name, expected[i][0]) && faro_text_is(value, expected[i][1]),
                   "got '%.*s' = '%.*s'", FARO_TEXT_ARGS(name), FARO_TEXT_ARGS(value));
        ASSERT(file.line == i + 3);
    }
    ASSERT_STATUS(FARO_END, faro_param_file_next(&file, &name, &value));
}

static faro_status_t read_line(const char *bytes, size_t size)
{
    faro_param_file_t file = faro_param_file_start(bytes, size);
    faro_text_t name;
    faro_text_t value;
    return faro_param_file_next(&file, &name, &value);
}

#define ASSERT_BAD_LINE(text, words)                                                               \
    ASSERT_FAILS(FARO_ERR_INVALID, read_line(text, sizeof(text) - 1), words)

SERIAL_TEST(a_malformed_line_is_refused_with_its_fault)
{
    ASSERT_BAD_LINE("comm ucx", "expected NAME = VALUE, but found 'comm ucx'");
    ASSERT_BAD_LINE("comm", "expected NAME = VALUE");
    ASSERT_BAD_LINE("= ucx", "expected NAME = VALUE");
    ASSERT_BAD_LINE("export comm=ucx", "expected NAME = VALUE");
    ASSERT_BAD_LINE("comm = \"ucx", "not closed");
    ASSERT_BAD_LINE("comm = \"ucx\",mpi", "after the closing quote");
    ASSERT_BAD_LINE("comm = u\0cx", "zero byte");
}

SERIAL_TEST(whatever_a_file_holds_its_names_and_values_lie_inside_it)
{
    static const char alphabet[] = "ab==  #\"'\n\n\r";
    test_random_t random = test_random(0);
    for (int round = 0; round < 20000; round++) {
        const size_t size = 1 + test_random_below(&random, 24);
        char *bytes = malloc(size);
        ASSERT(bytes != NULL);
        for (size_t i = 0; i < size; i++) {
            bytes[i] = alphabet[test_random_below(&random, sizeof alphabet)];
        }
        faro_param_file_t file = faro_param_file_start(bytes, size);
        for (faro_text_t name, value; faro_param_file_next(&file, &name, &value) == FARO_OK;) {
            ASSERT(name.data >= bytes && name.size > 0 && name.data + name.size < value.data + 1);
            ASSERT(value.data + value.size <= bytes + size);
            ASSERT(memchr(value.data, '\n', value.size) == NULL);
        }
        free(bytes);
    }
}

static size_t distance(const char *a, const char *b)
{
    return faro_spelling_distance(faro_text_of(a), faro_text_of(b));
}

SERIAL_TEST(each_slip_of_the_fingers_counts_once)
{
    ASSERT(distance("ucx", "UCX") == 0);
    ASSERT(distance("ucx", "uxc") == 1);
    ASSERT(distance("ucx", "uc") == 1);
    ASSERT(distance("ucx", "ucp") == 1);
    ASSERT(distance("", "mpi") == 3);
    ASSERT(distance("kitten", "sitting") == 3);
}

/* Finding the delimiter, the header and the key's columns. */
#include "tests/support/harness.h"
#include "tools/faro_shuffle/head.h"
#include "tools/faro_shuffle/key.h"

#include <locale.h>
#include <stdio.h>

typedef struct example {
    const char *text;
    /* NULL: the file has no header. */
    const char *key;
    char delimiter;
    uint64_t header_line;
} example_t;

static faro_status_t read_whole(const char *text, const char *key, head_t *head)
{
    const head_hints_t hints = {.key = key, .has_header = key != NULL, .skip = HEAD_DETECT_TITLES};
    return head_read(&hints, "in.csv", faro_text_of(text), SAMPLE_WHOLE_FILE, head);
}

static void check_examples(const example_t *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        head_t head;
        test_note("%s", examples[i].text);
        ASSERT_OK(read_whole(examples[i].text, examples[i].key, &head));
        ck_assert_int_eq(head.delimiter, examples[i].delimiter);
        ck_assert_uint_eq(head.header_line, examples[i].header_line);
    }
}

static size_t column_of(const char *key, const char *header)
{
    format_t format = {.delimiter = ','};
    ASSERT_OK(key_from_header(key, faro_text_of(header), &format));
    return format.key[0].at + 1;
}

SERIAL_TEST(the_delimiter_is_the_one_that_makes_a_table)
{
    static const example_t examples[] = {
        {"a;b\n1,5;2,5\n3,5;4,5\n", "a", ';', 1},
        {"a;b\n1,5;2,5\n3,5;4,5\n", "1", ';', 1},
        {"a\tb, c\n1\t2\n", "1", '\t', 1},
        {"a|b\n", "b", '|', 1},
        {"id,tags\n1,x|y|z\n2,u|v|w\n", "2", ',', 1},
        {"\"a,b\";\"c,d\"\n\"1,2\";\"3,4\"\n", NULL, ';', 0},
        {"name\nSmith; John\nDoe; Jane\n", "name", ',', 1},
        {"Price; net\n1\n", "Price; net", ',', 1},
        {"sep=;\na,x;b\n1,2;3\n", "1", ';', 2},
        {"\xef\xbb\xbf\"a\";\"b\"\r\n1;2\r\n", "a", ';', 1},
    };
    check_examples(examples, COUNT_OF(examples));
}

SERIAL_TEST(title_lines_are_told_by_their_shape)
{
    static const example_t examples[] = {
        {"Report\na,b\n1,2\n", "a", ',', 2},
        {"Report\na,b\n1,2\n", "1", ',', 2},
        {"Report, March\n\na;b;c\n1;2;3\n4;5;6\n", "1", ';', 3},
        {"Report, March\na,b,c\n1,2,3\n", "c", ',', 2},
        {"Report,,\n,,\na,b,c\n1,2,3\n", "2", ',', 3},
        {"Report,\n,\na,b\n1,2\n", "2", ',', 3},
        {"# Exported: today\n# Source: here\na,b\n1,2\n", "2", ',', 3},
        {"City\n\nCity,People\nOslo,7\n", "City", ',', 3},
    };
    check_examples(examples, COUNT_OF(examples));
}

SERIAL_TEST(a_header_that_looks_unusual_is_not_taken_for_a_title)
{
    static const example_t examples[] = {
        {"#id,b\n1,2\n", "1", ',', 1},        {",a,b\n0,x,y\n", "2", ',', 1},
        {",a\r\r\n0,x\r\r\n", "2", ',', 1},   {"id,,\n1,x,y\n", "id", ',', 1},
        {"id,,\n1,,\n", "1", ',', 1},         {"a,b\n\n1,2\n\n3,4\n", "1", ',', 1},
        {"a,b\n1,2,3\n4,5,6\n", "a", ',', 1}, {"a,b\n1,2,3\n4,5\n6,7,8\n9,10,11\n", "1", ',', 1},
        {"\n\r\na,b\n1,2\n", "a", ',', 3},    {"id,word\n1,word\n", "word", ',', 1},
    };
    check_examples(examples, COUNT_OF(examples));
}

#define SALES "id,city,sold\n1,Oslo,2024-03-01\n2,Rome,NA\n3,Bern,2024-03-09\n"
#define NAMES "name,city,role\nAnn,Oslo,cook\nBob,Rome,clerk\n"

SERIAL_TEST(a_title_as_wide_as_the_header_is_dropped_where_two_signs_agree)
{
    static const example_t examples[] = {
        {"Report 2024,,\n" NAMES, "2", ',', 2},
        {",Report,\n" SALES, "2", ',', 2},
        {"Report,March,\n" SALES, "2", ',', 2},
        {"Report, March\n" SALES, "2", ',', 2},
        {"Report,,Page 1\nFrom,1,\n" SALES, "2", ',', 3},
        {"City,Oslo,\n" SALES, "city", ',', 2},
        {"Report,March,final\n" SALES, "city", ',', 2},
        {"Report,March,final\nBy,Ann,Sales\n" SALES, "city", ',', 3},
        {"Report,March,\n" NAMES, "city", ',', 2},
        {"Printed,2024-03-31,Ann\n" NAMES, "city", ',', 2},
        {"Report,March,\nland,2023,2024\nPeru,1,2\n", "land", ',', 2},
        {"Report;\nid;n\n1;2\n3;4\n5;6\n", "1", ';', 2},
    };
    check_examples(examples, COUNT_OF(examples));
}

SERIAL_TEST(a_title_as_wide_as_the_header_is_refused_on_one_sign)
{
    static const example_t examples[] = {
        {"Report,March,final\n" SALES, "2", ',', 2},
        {"City,Oslo,final\n" SALES, "city", ',', 2},
        {"Report,March,\n" NAMES, "2", ',', 2},
        {",,Report\n" NAMES, "2", ',', 2},
        {"Sales, by city, March, final\n" NAMES, "2", ',', 2},
        {"Date,2020\na,b\n1,2\n", "1", ',', 2},
        {"Account,Ann,main\nFrom,1,2\n\n" SALES, "2", ',', 4},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        head_t head;
        char cure[32];
        (void)snprintf(cure, sizeof cure, "--skip %d if so", (int)examples[i].header_line - 1);
        test_note("%s", examples[i].text);
        ASSERT_FAILS(FARO_ERR_INVALID, read_whole(examples[i].text, examples[i].key, &head),
                     "in.csv:1:", cure, "--skip 0");
    }
}

SERIAL_TEST(an_odd_record_is_not_taken_for_the_header)
{
    static const char *const texts[] = {
        NAMES,
        "name,n\nAnn,N/A\nBob,1\nCy,2\nDi,3\n",
        "name,n\nAnn,absent\nBob,1\nAnn,2\nDi,3\n",
        "name,n\nAnn,absent\nBob,1\nCy,2\nDi,3\nEd,ill\n",
        "name,zip\nAnn,1\nBob,SW1A\nCy,2\nDi,3\nEd,4\n",
        "name,n\n,kg\nAnn,1\nBob,2\nCy,3\n",
        "name,n\nname,n\nAnn,1\nBob,2\nCy,3\n",
        "name,city\nname,Oslo\nAnn,Rome\n",
        "name,2023,2024\nAnn,1,2\nBob,3,4\n",
        "name,2023\nAnn,won\nBob,won\n",
        "name,city,\nAnn,Oslo,\nBob,Rome,\n",
        "name,n,\nAnn,1,\nBob,2,a remark\nCy,3,\n",
        ",name,city\nfirst,Ann,Oslo\nsecond,Bob,Rome\n",
        "name,city,note\nAnn,Oslo\nBob,Rome\nCy,Bern,late\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const example_t examples[] = {{texts[i], "name", ',', 1}, {texts[i], "2", ',', 1}};
        check_examples(examples, COUNT_OF(examples));
    }
}

SERIAL_TEST(a_key_that_is_only_a_value_does_not_make_its_row_the_header)
{
    head_t head;
    ASSERT_OK(read_whole("id,city\n1,Rome\n2,Oslo\n3,Bern\n", "Oslo", &head));
    ck_assert_uint_eq(head.header_line, 1);
    ck_assert_uint_eq(head.likelier_line, 3);
    ASSERT_OK(read_whole(NAMES, "Oslo", &head));
    ck_assert_uint_eq(head.header_line, 1);
}

SERIAL_TEST(what_is_ambiguous_names_the_flag_that_settles_it)
{
    head_t head;
    ASSERT_FAILS(FARO_ERR_INVALID, read_whole("1,5;2\n3,5;4\n", NULL, &head), "in.csv:1:", "commas",
                 "semicolons", "-d");
    ASSERT_FAILS(FARO_ERR_INVALID, read_whole("Report, March\na,b,c\n1,2,3\n", "1", &head),
                 "in.csv:1:", "--skip 0", "--skip 1");
    ASSERT_FAILS(FARO_ERR_INVALID, read_whole("Who,,What,\na,b,c,d\n1,2,3,4\n", "2", &head),
                 "--skip 1");
}

SERIAL_TEST(a_title_that_has_the_name_of_the_key_is_not_taken_for_the_header)
{
    head_t head;
    ASSERT_FAILS(FARO_ERR_INVALID, read_whole("Area,North\nid,area,n\n1,x,2\n", "area", &head),
                 "--skip 0", "--skip 1");
    ASSERT_FAILS(FARO_ERR_INVALID,
                 read_whole("Area,North,\nYear,2020,\n,,\nid,area,n\n1,x,2\n", "area", &head),
                 "--skip 3");
}

SERIAL_TEST(a_missing_column_comes_with_the_likely_cure)
{
    format_t format = {.delimiter = ','};
    ASSERT_FAILS(FARO_ERR_INVALID, key_from_header("a, b", faro_text_of("id,\"a, b\""), &format),
                 "-k '\"a, b\"'");
    ASSERT_FAILS(FARO_ERR_INVALID, key_from_header("b", faro_text_of("a:b:c"), &format), "-d");
}

SERIAL_TEST(a_sample_that_ends_too_early_asks_for_more)
{
    const head_hints_t hints = {.key = "a", .has_header = true, .skip = HEAD_DETECT_TITLES};
    head_t head;
    ASSERT_STATUS(FARO_ERR_AGAIN,
                  head_read(&hints, "in", faro_text_of("a,b\r"), SAMPLE_PARTIAL, &head));
    ASSERT_FAILS(FARO_ERR_INVALID,
                 head_read(&hints, "in", faro_text_of("a,\"b\n"), SAMPLE_LARGEST, &head),
                 "--max-record");
}

SERIAL_TEST(an_exact_name_wins_over_one_that_is_alike)
{
    ck_assert_uint_eq(column_of("id", "ID, id ,\"id\""), 3);
    ck_assert_uint_eq(column_of(" City", "id,CITY\xc2\xa0"), 2);
    ck_assert_uint_eq(column_of("\"last, first\"", "id,\"Last, First\""), 2);
    ck_assert_uint_eq(column_of("2024", "id,2024"), 2);
    ck_assert_uint_eq(column_of("+1", "id,1"), 1);
}

SERIAL_TEST(beyond_ascii_letter_case_is_ignored_and_stray_bytes_are_escaped)
{
    if (setlocale(LC_CTYPE, "C.UTF-8") == NULL) {
        SKIP("there is no C.UTF-8 locale");
    }
    ck_assert_uint_eq(column_of("\xc3\xa9t\xc3\xa9", "\xff,\xc3\x89T\xc3\x89"), 2);
    format_t format = {.delimiter = ','};
    ASSERT_FAILS(FARO_ERR_INVALID, key_from_header("x", faro_text_of("\xc3\xb6,\xf6"), &format),
                 "'\xc3\xb6', '\\xf6'");
}

SERIAL_TEST(a_key_that_fits_two_columns_is_refused)
{
    format_t format = {.delimiter = ','};
    ASSERT_FAILS(FARO_ERR_INVALID, key_from_header("id", faro_text_of("ID,x,Id"), &format),
                 "column 1", "column 3");
    ASSERT_FAILS(FARO_ERR_INVALID, key_from_header("1", faro_text_of("id,1"), &format), "+1", "+2");
}

SERIAL_TEST(columns_are_listed_with_control_characters_escaped)
{
    format_t format = {.delimiter = ','};
    ASSERT_FAILS(FARO_ERR_INVALID, key_from_header("x", faro_text_of("\"a\nb\",\033c"), &format),
                 "'a\\x0ab', '\\x1bc'");
}

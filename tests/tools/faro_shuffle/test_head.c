/* Finding the delimiter, the header and the key's columns. */
#include "tests/support/harness.h"
#include "tools/faro_shuffle/csv/head.h"
#include "tools/faro_shuffle/csv/key.h"

#include <locale.h>
#include <stdio.h>

typedef struct example {
    const char *text;
    /* NULL: the file has no header. */
    const char *key;
    char delimiter;
    /* Or the line that is refused. */
    uint64_t header_line;
} example_t;

static names_t header_of(const char *text)
{
    return (names_t){faro_text_of(text), {.delimiter = ',', .quote = '"'}};
}

static head_hints_t hints_for(const char *key)
{
    return (head_hints_t){.format = {.layout.dialect = {.quote = '"', .spaced = true}},
                          .key = key,
                          .header = key != NULL ? HEADER_LIKELY : HEADER_ABSENT,
                          .skip = HEAD_DETECT_TITLES};
}

static faro_status_t read_whole(const char *text, const char *key, head_t *head)
{
    const head_hints_t hints = hints_for(key);
    return head_read(&hints, "in.csv", faro_text_of(text), SAMPLE_WHOLE_FILE, head);
}

static void check_examples(const example_t *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        head_t head;
        test_note("%s", examples[i].text);
        ASSERT_OK(read_whole(examples[i].text, examples[i].key, &head));
        ck_assert_int_eq(head.layout.dialect.delimiter, examples[i].delimiter);
        ck_assert_uint_eq(head.header_line, examples[i].header_line);
    }
}

static size_t column_of(const char *key, const char *header)
{
    format_t format;
    ASSERT_OK(key_from_header(key, header_of(header), &format));
    return format.key[0].at + 1;
}

static void check_refusals(const example_t *examples, size_t count, const char *cure)
{
    for (size_t i = 0; i < count; i++) {
        head_t head;
        char place[32];
        (void)snprintf(place, sizeof place, "in.csv:%d: ", (int)examples[i].header_line);
        test_note("%s", examples[i].text);
        ASSERT_FAILS(FARO_ERR_INVALID, read_whole(examples[i].text, examples[i].key, &head), place,
                     cure);
    }
}

#define SALES "id,city,sold\n1,Oslo,2024-03-01\n2,Rome,NA\n3,Bern,2024-03-09\n"
#define NAMES "name,city,role\nAnn,Oslo,cook\nBob,Rome,clerk\n"

SERIAL_TEST(the_delimiter_is_the_one_that_makes_a_table)
{
    static const example_t examples[] = {
        {"a;b\n1,5;2,5\n3,5;4,5\n", "a", ';', 1},
        {"a;b\n1,5;2,5\n3,5;4,5\n", "1", ';', 1},
        {"a\tb, c\n1\t2, 3\n", "1", '\t', 1},
        {"a|b\n", "b", '|', 1},
        {"a\1b,c\nd\1e,f\n", NULL, '\1', 0},
        {"id,tags\n1,x|y|z\n2,u|v|w\n", "2", ',', 1},
        {"\"a,b\";\"c,d\"\n\"1,2\";\"3,4\"\n", NULL, ';', 0},
        {"name\nAnn\nDoe; Jane\nBob\nCy\n", "1", ',', 1},
        {"name\nAnn\nBob\nDoe; Jane\n", "name", ',', 1},
        {"Price; net\n1\n", "Price; net", ',', 1},
        {"sep=;\na,x;b\n1,2;3\n", "1", ';', 2},
        {"\xef\xbb\xbf\"a\";\"b\"\r\n1;2\r\n", "a", ';', 1},
    };
    check_examples(examples, COUNT_OF(examples));
}

SERIAL_TEST(a_fault_in_a_row_does_not_change_the_delimiter)
{
    static const example_t examples[] = {
        {"a\t\"x\na\tz\nb\ty\n", NULL, '\t', 0},           {"ax\na\tz\nb\ty\n", NULL, '\t', 0},
        {"a\tx,y\nbx,y\nc\tx,y\n", NULL, '\t', 0},         {"a;b\n12\n34\n5;6\n78\n", "1", ';', 1},
        {"a,b\n1,x;y,3\n2,u;v,4\n3,w;z,5\n", "1", ',', 1}, {"id\n\tcity\n1\tOslo\n", "id", '\t', 1},
    };
    check_examples(examples, COUNT_OF(examples));
}

SERIAL_TEST(two_delimiters_that_both_fit_are_refused)
{
    static const example_t examples[] = {{"1,5;2\n3,5;4\n", NULL, .header_line = 1},
                                         {"a;b,c\nd;e,f\ng;h\n", "1", .header_line = 1}};
    check_refusals(examples, COUNT_OF(examples), "by commas or by semicolons; say which with -d");
}

SERIAL_TEST(with_a_key_by_name_the_header_is_the_first_row_that_has_it)
{
    static const example_t examples[] = {
        {"Report\na,b\n1,2\n", "a", ',', 2},
        {"Report, March\n\na;b;c\n1;2;3\n", "c", ';', 3},
        {"Report,March,final\nBy,Ann,Sales\n" SALES, "city", ',', 3},
        {"Report,March,\n,,\n" NAMES, "city", ',', 3},
        {"Report,,\nland,2023,2024\nPeru,1,2\n", "land", ',', 2},
        {"City\n\nCity,People\nOslo,7\n", "City", ',', 3},
        {"# by id, city, sold\n" SALES, "city", ',', 2},
        {"##a,\"b\n#id\tcity\n1\tOslo\n", "city", '\t', 2},
        {"id,,\n1,x,y\n", "id", ',', 1},
        {"id,word\n1,word\n", "word", ',', 1},
        {"name,city\nname,Oslo\n", "name", ',', 1},
        {"\n\r\na,b\n1,2\n", "a", ',', 3},
    };
    check_examples(examples, COUNT_OF(examples));
}

SERIAL_TEST(a_record_that_has_the_name_of_the_key_is_not_taken_for_the_header)
{
    static const example_t examples[] = {
        {SALES, "Rome", .header_line = 1},
        {NAMES "Cy,Bern,cook\nDi,Lima,cook\n", "Lima", .header_line = 1},
        {"City,Oslo,final\n" SALES, "city", .header_line = 1}};
    check_refusals(examples, COUNT_OF(examples), "--skip");
}

SERIAL_TEST(with_a_key_by_number_only_what_cannot_be_the_header_is_dropped)
{
    static const example_t examples[] = {
        {"Report\na,b\n1,2\n", "1", ',', 2},
        {"Report\n# a, b, c\nMarch\n\na,b\n1,2\n", "1", ',', 5},
        {"Report, March\n\na;b;c\n1;2;3\n4;5;6\n", "1", ';', 3},
        {"# Exported: \"today\n# Source: here\na,b\n1,2\n", "2", ',', 3},
        {"##x=<a,b>\n#id\tb\n1\tp;q\n", "2", '\t', 2},
        {"##x=<a,b>\n#id\tb\n", "2", '\t', 2},
        {"#id,b\n#1,x\n#2,y\n", "1", ',', 1},
        {"# x,y\n1,2\n", "1", ',', 1},
        {",a,b\nfirst,x,y\n", "2", ',', 1},
        {",a\r\r\n0,x\r\r\n", "2", ',', 1},
        {"city,,\nOslo,n/a,low\nRome,4,hi\n", "1", ',', 1},
        {"name,city,\nAnn,Oslo,\n", "1", ',', 1},
        {"name\nAnn\nBob,x\n", "1", ',', 1},
        {"a,b\n\n1,2\n\n3,4\n", "1", ',', 1},
        {"Q1,3rd,May,2b,PM10\n1,2,3,4,5\n", "1", ',', 1},
        {"#,city\n1,Oslo,\n2,Rome,\n", "1", ',', 1},
        {"# today, by Ann\ncity,,\nOslo,1,2\n", "1", ',', 2},
        {NAMES, "2", ',', 1},
    };
    check_examples(examples, COUNT_OF(examples));
}

SERIAL_TEST(with_a_key_by_number_a_first_row_with_a_number_or_a_date_is_refused)
{
    static const example_t examples[] = {
        {"1,Oslo\n", "2", .header_line = 1},
        {"Oslo,-1.5e3\n", "1", .header_line = 1},
        {"Oslo,2024-03-01T10:00Z\n", "1", .header_line = 1},
        {"Oslo,01-Sep-2024\n", "1", .header_line = 1},
        {"Oslo,\"March 3, 2024\"\n", "1", .header_line = 1},
        {"Oslo,\u20ac5\n", "1", .header_line = 1},
        {"Oslo\t\u22121\u00a0234,5 \u20ac\n", "1", .header_line = 1},
        {"Oslo,3/1/2024 2:30 PM\n", "1", .header_line = 1},
        {"Oslo,Fri Mar 1 10:00:00 UTC 2024\n", "1", .header_line = 1},
        {"Title\nOslo,$5\nRome,$6\n", "1", .header_line = 2},
    };
    check_refusals(examples, COUNT_OF(examples), "--no-header if it is a record, --header if");
}

SERIAL_TEST(a_line_that_may_be_a_title_or_the_header_is_refused)
{
    static const example_t examples[] = {
        {"Report,,\n" NAMES, "1", .header_line = 1},
        {"Report,,\n\nland,2023,2024\n", "1", .header_line = 1},
        {"#,name\na,Ann,\nb,Bob,\n", "1", .header_line = 1},
        {"# today\nid\n1\n", "1", .header_line = 1},
        {"Who,,What\n" SALES, "2", .header_line = 1},
        {"Report\n,,\n" SALES, "2", .header_line = 2},
        {"# today, by Ann, for Bob\n" SALES, "2", .header_line = 1},
    };
    check_refusals(examples, COUNT_OF(examples), "--skip");
}

SERIAL_TEST(a_file_is_spaced_only_if_a_space_follows_each_delimiter)
{
    static const struct {
        const char *text;
        const char *key;
        bool spaced;
    } examples[] = {{"a, \"b,c\", d\n", "a", true}, {"a, b,\n", "1", true},
                    {"a, b,c\n", "a", false},       {"a,b\n1, 2\n", "a", false},
                    {"1, 2\n3, 4\n", NULL, true},   {"1, 2\n3,4\n", NULL, false}};
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        head_t head;
        test_note("%s", examples[i].text);
        ASSERT_OK(read_whole(examples[i].text, examples[i].key, &head));
        ASSERT(head.layout.dialect.spaced == examples[i].spaced);
    }
}

SERIAL_TEST(a_missing_column_comes_with_the_likely_cure)
{
    format_t format;
    ASSERT_FAILS(FARO_ERR_INVALID, key_from_header("a, b", header_of("id,\"a, b\""), &format),
                 "-k '\"a, b\"'");
    ASSERT_FAILS(FARO_ERR_INVALID, key_from_header("b", header_of("a:b:c"), &format), "-d");
}

SERIAL_TEST(a_sample_that_ends_too_early_asks_for_more)
{
    const head_hints_t hints = hints_for("a");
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
    format_t format;
    ASSERT_FAILS(FARO_ERR_INVALID, key_from_header("x", header_of("\xc3\xb6,\xf6"), &format),
                 "'\xc3\xb6', '\\xf6'");
}

SERIAL_TEST(a_key_that_fits_two_columns_is_refused)
{
    format_t format;
    ASSERT_FAILS(FARO_ERR_INVALID, key_from_header("id", header_of("ID,x,Id"), &format), "column 1",
                 "column 3");
    ASSERT_FAILS(FARO_ERR_INVALID, key_from_header("1", header_of("id,1"), &format), "+1", "+2");
}

SERIAL_TEST(columns_are_listed_with_control_characters_escaped)
{
    format_t format;
    ASSERT_FAILS(FARO_ERR_INVALID, key_from_header("x", header_of("\"a\nb\",\033c"), &format),
                 "'a\\x0ab', '\\x1bc'");
}
